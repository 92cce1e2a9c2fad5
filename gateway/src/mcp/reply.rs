//! Writes the response to a `tools/call` around JSON that is not parsed.

use axum::response::{IntoResponse, Response};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::datasets::Unsent;
use crate::refusal::{Refusal, json_response};

const INVALID_PARAMS: i32 = -32602;

pub(super) struct Reply {
    id: Box<RawValue>,
    is_self_contained: bool,
    unsent: Unsent,
}

impl Reply {
    pub(super) fn new(id: &RawValue, is_self_contained: bool, unsent: Unsent) -> Self {
        Self { id: id.to_owned(), is_self_contained, unsent }
    }

    /// A tool's JSON as a result, or a refusal as an error for the model to read.
    pub(super) fn result(&self, outcome: Result<String, Refusal>) -> String {
        let envelope = outcome.as_ref().err().map(Refusal::to_json);
        let (text, structured, is_error) = match &outcome {
            // Older revisions allow only an object there.
            Ok(output) => (output.as_str(), Some(output.as_str()).filter(|json| json.starts_with('{')), false),
            Err(refusal) => (refusal.detail.as_str(), envelope.as_deref(), true),
        };
        let kind = if self.is_self_contained { r#""resultType":"complete","# } else { "" };
        let text = serde_json::to_string(text).unwrap_or_default();
        let (key, structured) = structured.map_or(("", ""), |json| (r#","structuredContent":"#, json));
        format!(
            r#"{{"jsonrpc":"2.0","id":{},"result":{{{kind}"content":[{{"type":"text","text":{text}}}]{key}{structured},"isError":{is_error}}}}}"#,
            self.id,
        )
    }

    pub(super) fn input_required(&self, requests: Value, state: &str) -> String {
        let result = json!({ "resultType": "input_required", "inputRequests": requests, "requestState": state });
        format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, self.id)
    }

    pub(super) fn invalid_parameters(&self, message: &str) -> String {
        let error = json!({ "code": INVALID_PARAMS, "message": message });
        format!(r#"{{"jsonrpc":"2.0","id":{},"error":{error}}}"#, self.id)
    }

    pub(super) fn respond(&self, message: String) -> Response {
        self.unsent.hold(message.into_bytes()).map(json_response).into_response()
    }
}
