//! How an agent's run ended.

use cortex_host_proto::agent::v1 as wire;
use serde::{Deserialize, Serialize};

/// How a run ended. The ledger stores its [`name`](Self::name).
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum Verdict {
    /// The answer was given with no check.
    Answered,
    /// The answer was given, and a tool call had succeeded.
    Grounded,
    /// The answer was given, and the verifier agreed with it.
    Verified,
    /// The answer was withheld, because no tool call had succeeded.
    Ungrounded,
    /// The answer was withheld by the verifier.
    Unsupported,
    /// The model made too many tool calls.
    ToolLimit,
    /// The run passed its timeout.
    TimedOut,
    /// The model, the sandbox or the agent service failed.
    Failed,
    /// The caller's access ended.
    Revoked,
    /// The caller left.
    Cancelled,
}

impl Verdict {
    /// Its spelling in the ledger and in an error's `kind`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Answered => "answered",
            Self::Grounded => "grounded",
            Self::Verified => "verified",
            Self::Ungrounded => "ungrounded",
            Self::Unsupported => "unsupported",
            Self::ToolLimit => "tool_limit",
            Self::TimedOut => "timed_out",
            Self::Failed => "failed",
            Self::Revoked => "revoked",
            Self::Cancelled => "cancelled",
        }
    }

    pub(crate) fn gives_answer(self) -> bool {
        matches!(self, Self::Answered | Self::Grounded | Self::Verified)
    }
}

impl From<wire::Verdict> for Verdict {
    fn from(verdict: wire::Verdict) -> Self {
        match verdict {
            wire::Verdict::Answered => Self::Answered,
            wire::Verdict::Grounded => Self::Grounded,
            wire::Verdict::Verified => Self::Verified,
            wire::Verdict::Ungrounded => Self::Ungrounded,
            wire::Verdict::Unsupported => Self::Unsupported,
            wire::Verdict::ToolLimit => Self::ToolLimit,
            wire::Verdict::TimedOut => Self::TimedOut,
            wire::Verdict::Failed | wire::Verdict::Unspecified => Self::Failed,
        }
    }
}
