//! Sorts PostgreSQL's errors by what the caller is told.

use crate::database::{RunError, driver_error};

/// <https://www.postgresql.org/docs/current/errcodes-appendix.html>
pub(super) fn classify(error: sqlx::Error) -> RunError {
    let sqlx::Error::Database(reported) = &error else { return driver_error(error) };
    let (code, message) = (reported.code().unwrap_or_default(), reported.message().to_owned());
    match (&*code, code.get(..2).unwrap_or_default()) {
        ("57014", _) => RunError::Timeout,
        ("22003" | "22008", _) => RunError::Overflow,
        // P0 is an error raised by a function in a rule or a view, with whatever text it likes.
        (_, "22" | "21" | "P0") | ("42P21" | "42P22", _) => RunError::BadData(message),
        (_, "54") => RunError::TooComplex(message),
        // A replica cancels a statement that conflicts with recovery with 40001.
        (_, "08" | "53" | "57") | ("40001", _) => RunError::Unreachable(message),
        _ => RunError::Other(message),
    }
}
