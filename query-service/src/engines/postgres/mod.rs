//! PostgreSQL.

mod dialect;
mod driver;
mod errors;
mod policies;
mod schema;
mod values;

pub(super) use self::dialect::Postgres;
pub(super) use self::driver::PostgresDriver;
