//! A request for approval, and its answer, as MCP's elicitation carries them.

use cortex_host_core::toolbox::ApprovalRequest;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::handler::Call;

const REQUEST_KEY: &str = "approval";

pub(super) fn as_input_requests(request: &ApprovalRequest) -> Value {
    let mut form = form(request);
    form["mode"] = "form".into();
    json!({ REQUEST_KEY: { "method": "elicitation/create", "params": form } })
}

/// In older revisions the question goes down the response's stream, and the answer comes as a request of its own.
pub(super) fn as_request(request: &ApprovalRequest) -> String {
    json!({ "jsonrpc": "2.0", "id": request.ticket, "method": "elicitation/create", "params": form(request) })
        .to_string()
}

/// It has a field, because some clients accept a form with none unasked.
fn form(ApprovalRequest { tool, input, .. }: &ApprovalRequest) -> Value {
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

/// Whether an older client's response is a yes. An error has no result.
pub(super) fn is_approval(result: Option<&RawValue>) -> bool {
    result.is_some_and(|result| serde_json::from_str(result.get()).is_ok_and(|result| is_yes(&result)))
}

fn is_yes(response: &Value) -> bool {
    response["action"] == "accept" && response["content"]["approve"] == true
}
