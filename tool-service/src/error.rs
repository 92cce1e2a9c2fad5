//! How a handler refuses a call, and how setting a service up can fail.

use tonic::{Code, Status};

/// Why a handler gives no answer.
///
/// The three constructors refuse the call, and the agent reads their message. Any other error converts with `?` and
/// becomes `internal`: it is logged, and its message never reaches the agent.
#[derive(Debug)]
pub struct Error {
    code: Code,
    message: String,
}

impl Error {
    /// The input is wrong. Say what would work.
    pub fn invalid_request(message: impl Into<String>) -> Self {
        Self { code: Code::InvalidArgument, message: message.into() }
    }

    /// This user may not do this.
    pub fn forbidden(message: impl Into<String>) -> Self {
        Self { code: Code::PermissionDenied, message: message.into() }
    }

    /// The request is understood, but cannot be done.
    pub fn unsupported(message: impl Into<String>) -> Self {
        Self { code: Code::FailedPrecondition, message: message.into() }
    }

    pub(crate) fn into_status(self) -> Status {
        if self.code == Code::Internal {
            tracing::error!(cause = self.message, "a handler failed");
            return Status::internal("A handler failed. The tool service's log says why.");
        }
        // The message travels in a header, which must stay small.
        Status::new(self.code, format!("{:.1000}", self.message))
    }
}

impl<E: Into<Box<dyn std::error::Error + Send + Sync>>> From<E> for Error {
    fn from(error: E) -> Self {
        let error = error.into();
        let causes = std::iter::successors(Some(&*error as &dyn std::error::Error), |error| error.source());
        Self { code: Code::Internal, message: causes.map(ToString::to_string).collect::<Vec<_>>().join(": ") }
    }
}

/// A declaration that the gateway would refuse, or a service that cannot start.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SetupError(pub(crate) String);
