//! The trigger protocol's routes and JSON. All of their spellings are assumed.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

pub(crate) const FIRE_ROUTE: &str = "/agents/{agent}/triggers/{name}?wait={seconds}";
pub(crate) const READ_ROUTE: &str = "/agents/{agent}/triggers/{name}/firings/{id}";
pub(crate) const ANSWER_ROUTE: &str = "/agents/{agent}/triggers/{name}/firings/{id}/approvals?wait={seconds}";

/// One firing of a trigger, as it stood when the engine answered.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Firing {
    /// What to read it back or answer it by.
    pub id: String,
    /// Where it stands.
    pub outcome: Outcome,
    /// Once completed: the validated answer, or the run's last text as a JSON string.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Box<RawValue>>,
    /// Why it failed, or was rejected or dropped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The calls that a parked run waits on.
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing_if = "Vec::is_empty")]
    pub approvals: Vec<Approval>,
}

/// Where a firing stands.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// The run is still going.
    Started,
    /// The run is parked until its approvals are answered.
    AwaitingApproval,
    /// The run ended well.
    Completed,
    /// The run ended badly.
    Failed,
    /// The engine did not accept the firing.
    Rejected,
    /// The engine accepted the firing, but started no run.
    Dropped,
}

/// A tool call that waits for a decision.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Approval {
    /// What to answer it by.
    pub tool_call_id: String,
    /// The tool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool_name: Option<String>,
    /// What the tool would be called with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<Box<RawValue>>,
}

impl Firing {
    /// Whether the run has neither ended nor parked.
    pub fn is_running(&self) -> bool {
        self.outcome == Outcome::Started
    }

    /// The output as your own type, or `None` if there is no output.
    pub fn output_as<T: DeserializeOwned>(&self) -> Result<Option<T>, serde_json::Error> {
        self.output.as_ref().map(|output| serde_json::from_str(output.get())).transpose()
    }

    /// The one kind of firing that comes with a 409: an earlier call on its thread still waits for a decision.
    pub(crate) fn is_behind_an_approval(&self) -> bool {
        self.outcome == Outcome::Dropped && self.reason.as_deref() == Some("approval_pending")
    }
}

pub(crate) fn decision(tool_call_id: &str, approved: bool) -> String {
    serde_json::json!({ "toolCallId": tool_call_id, "approved": approved }).to_string()
}

fn null_as_empty<'de, D: Deserializer<'de>>(json: D) -> Result<Vec<Approval>, D::Error> {
    Option::deserialize(json).map(Option::unwrap_or_default)
}
