//! Why a query gets no answer, and the one mapping of that to a gRPC status.

use std::fmt::Write;

use tonic::{Code, Status};

pub(crate) type Outcome<T> = Result<T, Failure>;

/// The message is for a language model that will try again. It never holds SQL or a value from the database.
#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) kind: Kind,
    message: String,
    /// The path to the fault, innermost step first, because it grows as the failure travels outwards.
    path: Vec<(&'static str, Option<usize>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Invalid,
    Forbidden,
    Unsupported,
    Timeout,
    Overloaded,
    Unavailable,
    Internal,
}

impl Failure {
    pub(crate) fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), path: Vec::new() }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(Kind::Invalid, message)
    }

    pub(crate) fn forbidden(message: impl Into<String>) -> Self {
        Self::new(Kind::Forbidden, message)
    }

    pub(crate) fn detail(&self) -> String {
        let mut detail = String::new();
        for (key, index) in self.path.iter().rev() {
            detail.push_str(if detail.is_empty() { "" } else { "." });
            detail.push_str(key);
            if let Some(index) = index {
                let _ = write!(detail, "[{index}]");
            }
        }
        detail.push_str(if detail.is_empty() { "" } else { ": " });
        detail + &self.message
    }
}

/// Refuses the query as wrong.
pub(crate) fn refuse<T>(message: impl Into<String>) -> Outcome<T> {
    Err(Failure::invalid(message))
}

/// Says which part of the enclosing message a failure came from, in the JSON spelling.
pub(crate) trait Locate {
    fn at(self, key: &'static str) -> Self;
    fn at_entry(self, key: &'static str, index: usize) -> Self;
}

impl<T> Locate for Outcome<T> {
    fn at(mut self, key: &'static str) -> Self {
        if let Err(failure) = &mut self {
            failure.path.push((key, None));
        }
        self
    }

    fn at_entry(mut self, key: &'static str, index: usize) -> Self {
        if let Err(failure) = &mut self {
            failure.path.push((key, Some(index)));
        }
        self
    }
}

/// Converts each entry of the list under `key`.
pub(crate) fn each<'a, T, U>(
    key: &'static str,
    entries: &'a [T],
    mut convert: impl FnMut(&'a T) -> Outcome<U>,
) -> Outcome<Vec<U>> {
    entries.iter().enumerate().map(|(index, entry)| convert(entry).at_entry(key, index)).collect()
}

impl From<Failure> for Status {
    fn from(failure: Failure) -> Self {
        let code = match failure.kind {
            Kind::Invalid => Code::InvalidArgument,
            Kind::Forbidden => Code::PermissionDenied,
            Kind::Unsupported => Code::FailedPrecondition,
            Kind::Timeout => Code::DeadlineExceeded,
            Kind::Overloaded => Code::ResourceExhausted,
            Kind::Unavailable => Code::Unavailable,
            Kind::Internal => Code::Internal,
        };
        Status::new(code, failure.detail())
    }
}
