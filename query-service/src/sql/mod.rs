//! Writes a plan as one SQL statement with bound parameters. No I/O happens.

mod claims_query;
mod dialect;
mod expression;
mod mysql;
mod postgres;
mod select;
mod source;
mod sqlite;
mod width;
mod writer;

pub(crate) use self::claims_query::claims_query;
pub(crate) use self::dialect::{Conversion, Dialect, Syntax};
pub(crate) use self::mysql::{MySql, fits_a_decimal};
pub(crate) use self::postgres::Postgres;
pub(crate) use self::select::render;
pub(crate) use self::source::probe;
pub(crate) use self::sqlite::Sqlite;
pub(crate) use self::width::Width;
pub(crate) use self::writer::{Identifier, Policies, Statement, Writer};
