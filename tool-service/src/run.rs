//! What a handler knows about its call.

use cortex_host_proto::tool::v1 as wire;
use serde_json::{Map, Value};

/// Facts about a user, shaped like a token's payload.
pub type Claims = Map<String, Value>;

/// A user and their claims.
#[derive(Clone, Debug, Default)]
pub struct User {
    /// At most 255 characters.
    pub id: String,
    /// Empty when there are none.
    pub claims: Claims,
}

/// The agent's run that a call belongs to. It has no `Debug`, which would print the token.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Run {
    /// The agent's name.
    pub agent: String,
    /// The conversation's id.
    pub thread_id: Option<String>,
    /// The user as Cortex knows them. A run that a trigger started may have none.
    pub user: Option<User>,
    /// The id of this call of a tool, fit for an idempotency key. Every call of a tool has one.
    pub tool_call_id: Option<String>,
    /// The trigger that started the run.
    pub trigger: Option<Value>,
    /// The object that the fields above came from, with any other keys. For an event, the whole event.
    pub context: Value,
    /// The end user's token as it came, valid or not.
    pub token: Option<String>,
    /// The token's claims, if the gateway verified it. Decide access by these.
    pub claims: Option<Claims>,
}

impl Run {
    pub(crate) fn from_wire(run: Option<wire::Run>) -> Self {
        let run = run.unwrap_or_default();
        let present = |text: String| Some(text).filter(|text| !text.is_empty());
        let user_claims = serde_json::from_str(&run.user_claims_json).unwrap_or_default();
        Self {
            agent: run.agent_name,
            thread_id: present(run.thread_id),
            user: present(run.user_id).map(|id| User { id, claims: user_claims }),
            tool_call_id: present(run.tool_call_id),
            trigger: serde_json::from_str(&run.trigger_json).ok(),
            context: serde_json::from_str(&run.context_json).unwrap_or_default(),
            token: present(run.token),
            claims: serde_json::from_str(&run.claims_json).ok(),
        }
    }
}
