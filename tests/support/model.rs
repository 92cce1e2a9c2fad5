//! A model that follows a script, in the wire format of whichever provider it is called as.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

/// Each reply costs 10 tokens in and 3 out.
#[derive(Clone)]
pub(crate) enum Move {
    Say(&'static str),
    Call(&'static str, Value),
    Refuse(u16),
    /// This body, whatever the provider.
    Send(Value),
    Hang,
}

#[derive(Clone)]
pub(crate) struct Heard {
    pub(crate) path: String,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Value,
}

#[derive(Default)]
struct State {
    moves: VecDeque<Move>,
    heard: Vec<Heard>,
}

pub(crate) struct Model {
    pub(crate) url: String,
    state: Arc<Mutex<State>>,
}

impl Model {
    pub(crate) async fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = Arc::clone(&state);
        let serve = async move |uri: Uri, headers: HeaderMap, body: String| {
            let next = {
                let State { moves, heard } = &mut *shared.lock().unwrap();
                heard.push(Heard { path: uri.path().to_owned(), headers, body: serde_json::from_str(&body).unwrap() });
                if moves.len() > 1 { moves.pop_front() } else { moves.front().cloned() }
            };
            respond(uri.path(), next.unwrap()).await
        };
        Self { url: super::mock_server(axum::Router::new().fallback(serve)).await, state }
    }

    /// Forgets what it has heard. The last move is repeated for ever.
    pub(crate) fn will(&self, moves: impl IntoIterator<Item = Move>) {
        *self.state.lock().unwrap() = State { moves: moves.into_iter().collect(), heard: Vec::new() };
    }

    pub(crate) fn heard(&self) -> Vec<Heard> {
        self.state.lock().unwrap().heard.clone()
    }

    /// The text of the last message of a request in OpenAI's format.
    #[track_caller]
    pub(crate) fn last_message(&self, request: usize) -> String {
        self.heard()[request].body["messages"].as_array().unwrap().last().unwrap()["content"]
            .as_str()
            .unwrap()
            .to_owned()
    }
}

async fn respond(path: &str, next: Move) -> Response {
    let (openai, anthropic, bedrock, ending) = match next {
        Move::Say(text) => {
            (json!({ "content": text }), json!({ "type": "text", "text": text }), json!({ "text": text }), "end_turn")
        }
        Move::Call(name, input) => (
            json!({ "tool_calls": [{ "id": "c1", "type": "function", "function": { "name": name, "arguments": input.to_string() } }] }),
            json!({ "type": "tool_use", "id": "c1", "name": name, "input": input }),
            json!({ "toolUse": { "toolUseId": "c1", "name": name, "input": input } }),
            "tool_use",
        ),
        Move::Refuse(status) => {
            let body = r#"{"error": {"type": "some_fault", "message": "a secret"}}"#;
            return (StatusCode::from_u16(status).unwrap(), [("retry-after", "0")], body).into_response();
        }
        Move::Send(body) => return ([("content-type", "application/json")], body.to_string()).into_response(),
        Move::Hang => std::future::pending().await,
    };
    let body = match path.rsplit('/').next().unwrap() {
        "completions" => json!({
            "choices": [{ "message": openai, "finish_reason": if ending == "tool_use" { "tool_calls" } else { "stop" } }],
            "usage": { "prompt_tokens": 10, "completion_tokens": 3 },
        }),
        "messages" => {
            json!({ "content": [anthropic], "stop_reason": ending, "usage": { "input_tokens": 10, "output_tokens": 3 } })
        }
        _ => json!({
            "output": { "message": { "role": "assistant", "content": [bedrock] } },
            "stopReason": ending,
            "usage": { "inputTokens": 10, "outputTokens": 3, "totalTokens": 13 },
        }),
    };
    ([("content-type", "application/json")], body.to_string()).into_response()
}
