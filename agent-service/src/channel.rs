//! What a child and its parent say to each other: a line of JSON each, in turns, the child first.
//!
//! The child never names a model, an instruction or a list of tools. The parent adds those.

use serde::{Deserialize, Serialize};

/// Room for a conversation with as many tool results as a run may have.
pub(crate) const MAX_LINE_BYTES: usize = 16 << 20;

/// The child's first line, which it writes before it reads any.
#[derive(Deserialize, Serialize)]
pub(crate) struct ReadyMessage {
    /// Why it is in no sandbox.
    pub(crate) unconfined: Option<String>,
}

/// The parent's first line.
#[derive(Deserialize, Serialize)]
pub(crate) struct StartMessage {
    pub(crate) handle: String,
    pub(crate) turns: Vec<Turn>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Turn {
    User(String),
    /// An answer of an earlier run.
    Assistant(String),
    /// One of this run's replies, by its number. The parent keeps it, with whatever the provider wants back unchanged.
    Reply(usize),
    /// The text for each call's id.
    Results(Vec<(String, String)>),
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Request {
    pub(crate) handle: String,
    #[serde(flatten)]
    pub(crate) kind: ChildRequest,
}

#[derive(Deserialize, Serialize)]
#[serde(tag = "method", content = "params")]
pub(crate) enum ChildRequest {
    /// Answered with a [`Reply`].
    #[serde(rename = "model/reply")]
    Reply { turns: Vec<Turn> },
    /// Answered with a [`CallResult`].
    #[serde(rename = "tools/call")]
    Call { name: String, arguments: String },
    /// Answered with an objection, as a string, unless it ends the run.
    #[serde(rename = "run/answer")]
    Answer { text: String },
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Reply {
    pub(crate) number: usize,
    pub(crate) text: String,
    pub(crate) calls: Vec<Call>,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Call {
    pub(crate) id: String,
    pub(crate) name: String,
    /// As the model wrote them, so they may not be JSON.
    pub(crate) arguments: String,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct CallResult {
    pub(crate) text: String,
    pub(crate) is_error: bool,
}
