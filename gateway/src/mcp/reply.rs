//! Writes the response to a `tools/call` around JSON that is not parsed.

use std::convert::Infallible;

use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use futures_util::{Stream, StreamExt};
use serde_json::json;
use serde_json::value::RawValue;

use super::elicitation;
use crate::http::response::{HttpError, UNBUFFERED, json_response};
use crate::http::response_budget::ResponseBudget;
use cortex_host_core::toolbox::ApprovalRequest;
use cortex_host_core::{Error, ErrorKind};

const INVALID_PARAMS: i32 = -32602;

pub(super) struct Reply {
    id: Box<RawValue>,
    is_stateless: bool,
    budget: ResponseBudget,
}

impl Reply {
    pub(super) fn new(id: &RawValue, is_stateless: bool, budget: ResponseBudget) -> Self {
        Self { id: id.to_owned(), is_stateless, budget }
    }

    /// A tool's JSON as a result, or a refusal as an error for the model to read.
    pub(super) fn result(&self, outcome: Result<String, Error>) -> String {
        match &outcome {
            // Older revisions allow only an object there.
            Ok(output) => self.content(output, Some(output.as_str()).filter(|json| json.starts_with('{')), false),
            Err(error) => self.content(&error.detail, Some(&error.to_json()), true),
        }
    }

    pub(super) fn content(&self, text: &str, structured: Option<&str>, is_error: bool) -> String {
        let kind = if self.is_stateless { r#""resultType":"complete","# } else { "" };
        let text = serde_json::to_string(text).unwrap_or_default();
        let (key, structured) = structured.map_or(("", ""), |json| (r#","structuredContent":"#, json));
        format!(
            r#"{{"jsonrpc":"2.0","id":{},"result":{{{kind}"content":[{{"type":"text","text":{text}}}]{key}{structured},"isError":{is_error}}}}}"#,
            self.id,
        )
    }

    pub(super) fn input_required(&self, request: &ApprovalRequest) -> String {
        let (requests, state) = (elicitation::as_input_requests(request), &request.ticket);
        let result = json!({ "resultType": "input_required", "inputRequests": requests, "requestState": state });
        format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, self.id)
    }

    /// An unknown tool is a protocol error. Anything else is a tool error, which the model reads.
    pub(super) fn refuse(&self, error: Error) -> Response {
        if error.kind != ErrorKind::NotFound {
            return self.respond(self.result(Err(error)));
        }
        let error = json!({ "code": INVALID_PARAMS, "message": error.detail });
        self.respond(format!(r#"{{"jsonrpc":"2.0","id":{},"error":{error}}}"#, self.id))
    }

    pub(super) fn respond(&self, message: String) -> Response {
        self.budget.hold(message.into_bytes()).map(json_response).map_err(HttpError::from).into_response()
    }
}

pub(super) fn streaming(messages: impl Stream<Item = String> + Send + 'static) -> Response {
    let events = messages.map(|message| Ok::<_, Infallible>(Event::default().data(message)));
    ([UNBUFFERED], Sse::new(events).keep_alive(KeepAlive::default())).into_response()
}
