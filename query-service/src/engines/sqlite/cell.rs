//! A value that SQLite gives to one of our functions, or takes from it.

use std::borrow::Cow;

/// A blob, or text that is not UTF-8, arrives as null.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Cell<'a> {
    Null,
    Integer(i64),
    Real(f64),
    Text(Cow<'a, str>),
    /// As a result, fails the statement. So does a `Real` that is not finite.
    Overflow,
}
