//! SQLite.

mod cell;
mod date_encodings;
mod decimal;
mod dialect;
mod driver;
mod functions;
mod register;
mod schema;

pub(super) use self::dialect::Sqlite;
pub(super) use self::driver::SqliteDriver;
