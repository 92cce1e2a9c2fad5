//! Writes the response to a `tools/call` around JSON that is not parsed.

use std::convert::Infallible;

use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use futures_util::{Stream, StreamExt};
use http::StatusCode;
use serde_json::json;
use serde_json::value::RawValue;

use super::elicitation;
use crate::approval::Asked;
use crate::datasets::Unsent;
use crate::refusal::{Refusal, UNBUFFERED, json_response};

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
        match &outcome {
            // Older revisions allow only an object there.
            Ok(output) => self.content(output, Some(output.as_str()).filter(|json| json.starts_with('{')), false),
            Err(refusal) => self.content(&refusal.detail, Some(&refusal.to_json()), true),
        }
    }

    pub(super) fn content(&self, text: &str, structured: Option<&str>, is_error: bool) -> String {
        let kind = if self.is_self_contained { r#""resultType":"complete","# } else { "" };
        let text = serde_json::to_string(text).unwrap_or_default();
        let (key, structured) = structured.map_or(("", ""), |json| (r#","structuredContent":"#, json));
        format!(
            r#"{{"jsonrpc":"2.0","id":{},"result":{{{kind}"content":[{{"type":"text","text":{text}}}]{key}{structured},"isError":{is_error}}}}}"#,
            self.id,
        )
    }

    pub(super) fn input_required(&self, asked: &Asked) -> String {
        let (requests, state) = (elicitation::as_input_requests(asked), &asked.ticket);
        let result = json!({ "resultType": "input_required", "inputRequests": requests, "requestState": state });
        format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, self.id)
    }

    /// A tool that there is not is an error of the protocol, and anything else one of the tool.
    pub(super) fn refuse(&self, refusal: Refusal) -> Response {
        if refusal.status != StatusCode::NOT_FOUND {
            return self.respond(self.result(Err(refusal)));
        }
        let error = json!({ "code": INVALID_PARAMS, "message": refusal.detail });
        self.respond(format!(r#"{{"jsonrpc":"2.0","id":{},"error":{error}}}"#, self.id))
    }

    pub(super) fn respond(&self, message: String) -> Response {
        self.unsent.hold(message.into_bytes()).map(json_response).into_response()
    }
}

pub(super) fn streaming(messages: impl Stream<Item = String> + Send + 'static) -> Response {
    let events = messages.map(|message| Ok::<_, Infallible>(Event::default().data(message)));
    ([UNBUFFERED], Sse::new(events).keep_alive(KeepAlive::default())).into_response()
}
