//! What can go wrong. No error holds the key.

use serde_json::Value;

/// Why a call gave no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting or an argument cannot be used. Nothing was sent.
    #[error("{0}")]
    InvalidArgument(String),
    /// Cortex refused the call.
    #[error(transparent)]
    Refused(Box<Refusal>),
    /// Something else answered, such as a proxy, with a status that is no success.
    #[error("the server answered {status}: {excerpt}")]
    #[non_exhaustive]
    Status {
        /// The HTTP status.
        status: u16,
        /// The start of the body.
        excerpt: String,
    },
    /// The call succeeded, but its body was cut short, too large, or not of the expected type.
    #[error("Cortex's reply cannot be read: {0}")]
    Body(String),
    /// No whole reply came in time. A mutation may have taken effect all the same.
    #[error("Cortex did not answer in time")]
    Timeout,
    /// The connection failed. A mutation may have taken effect all the same.
    #[error("Cortex cannot be reached: {0}")]
    Connection(String),
}

impl Error {
    /// The HTTP status, if that was the problem.
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Refused(refusal) => Some(refusal.status),
            Self::Status { status, .. } => Some(*status),
            _ => None,
        }
    }
}

/// Cortex's refusal of a call.
#[derive(Debug, thiserror::Error)]
#[error("Cortex refused with {code} ({status}): {}", sentence.as_ref().unwrap_or(message))]
#[non_exhaustive]
pub struct Refusal {
    /// The HTTP status.
    pub status: u16,
    /// tRPC's code, such as `FORBIDDEN`.
    pub code: String,
    /// The refusal's literal, such as `read_only`.
    pub message: String,
    /// What it names, such as the fields at fault.
    pub detail: Option<Value>,
    /// The refusal in words, in the call's language.
    pub sentence: Option<String>,
}
