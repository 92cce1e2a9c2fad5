//! Writes a plan as one SQL statement with bound parameters. No I/O happens, and no engine is named.

mod claims_query;
pub(crate) mod dialect;
mod expression;
mod select;
mod source;
mod statement;
mod width;

pub(crate) use self::claims_query::claims_query;
pub(crate) use self::dialect::{Dialect, Identifier, Writer};
pub(crate) use self::select::render;
pub(crate) use self::source::probe;
pub(crate) use self::statement::{Statement, Width};
