//! A question about a tool, and its answer, as MCP carries them.

use axum::response::{IntoResponse, Response};
use cortex_host_ops::random;
use http::{HeaderMap, HeaderValue, StatusCode};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::SESSION_HEADER;
use super::bearer::Bearer;
use super::handler::Call;
use crate::approval::Asked;
use crate::portal::Portal;
use crate::refusal::Refusal;

const REQUEST_KEY: &str = "approval";

/// An older client declares its capabilities only once. Its session id remembers this one.
const CAN_ASK: &str = "can-ask-";

pub(super) fn as_input_requests(asked: &Asked) -> Value {
    let mut form = form(asked);
    form["mode"] = "form".into();
    json!({ REQUEST_KEY: { "method": "elicitation/create", "params": form } })
}

/// In older revisions the question goes down the response's stream, and the answer comes as a request of its own.
pub(super) fn as_request(asked: &Asked) -> String {
    json!({ "jsonrpc": "2.0", "id": asked.ticket, "method": "elicitation/create", "params": form(asked) }).to_string()
}

/// It has a field, because some clients accept a form with none unasked.
fn form(Asked { tool, input, .. }: &Asked) -> Value {
    let approve = json!({ "type": "boolean", "title": format!("Run {tool}") });
    json!({
        "message": format!("Run the tool {tool} with this input?\n\n{input}"),
        "requestedSchema": { "type": "object", "properties": { "approve": approve }, "required": ["approve"] },
    })
}

/// The ticket that a repeated call answers, and whether with a yes.
pub(super) fn answer_in(call: &Call) -> Option<(&str, bool)> {
    Some((call.state.as_ref()?, is_yes(call.responses.get(REQUEST_KEY)?)))
}

/// Takes an older client's answer.
pub(super) async fn take_response(
    portal: &Portal,
    bearer: &Bearer,
    ticket: &str,
    result: Option<&RawValue>,
) -> Result<Response, Refusal> {
    let is_yes = result.is_some_and(|result| serde_json::from_str(result.get()).is_ok_and(|result| is_yes(&result)));
    match portal.calls.ops.answer(&bearer.owner, ticket, is_yes).await? {
        true => Ok(StatusCode::ACCEPTED.into_response()),
        false => Err(Refusal::invalid("No question with this id is waiting for an answer.")),
    }
}

pub(super) fn new_session(can_ask: bool) -> Option<HeaderValue> {
    format!("{}{}", if can_ask { CAN_ASK } else { "" }, random::<16>()).try_into().ok()
}

pub(super) fn session_can_ask(headers: &HeaderMap) -> bool {
    headers.get(SESSION_HEADER).is_some_and(|id| id.as_bytes().starts_with(CAN_ASK.as_bytes()))
}

fn is_yes(response: &Value) -> bool {
    response["action"] == "accept" && response["content"]["approve"] == true
}
