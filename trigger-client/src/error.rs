//! What can go wrong. No error holds a secret.

/// Why a call gave no firing.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no URL, or no secret for this trigger. Nothing was sent.
    #[error("the trigger {0:?} cannot be fired: it has no URL or no secret")]
    NotConfigured(String),
    /// A name, an id, a wait or a payload cannot be sent. Nothing was.
    #[error("{0}")]
    InvalidArgument(String),
    /// The engine answered with a status that is not a firing's.
    #[error("the engine answered {status}: {excerpt}")]
    #[non_exhaustive]
    Status {
        /// The HTTP status.
        status: u16,
        /// The start of the body.
        excerpt: String,
    },
    /// The status was a firing's, but the body was cut short, too large, or not a firing.
    #[error("the engine's reply cannot be read: {0}")]
    Body(String),
    /// No whole reply came in time. A fire may have started a run all the same.
    #[error("the engine did not answer in time")]
    Timeout,
    /// The connection failed. A fire may have started a run all the same.
    #[error("the engine cannot be reached: {0}")]
    Connection(String),
}

impl Error {
    /// The HTTP status, if that was the problem.
    pub fn status(&self) -> Option<u16> {
        if let Self::Status { status, .. } = self { Some(*status) } else { None }
    }
}

/// A setting that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{key}: {cause}")]
#[non_exhaustive]
pub struct InvalidSetting {
    /// Its name, as in a configuration file.
    pub key: &'static str,
    /// What is wrong with it.
    pub cause: String,
}
