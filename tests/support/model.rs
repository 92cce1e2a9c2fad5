//! A model that follows a script, in the wire format of whichever provider it is called as, and under its rules.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::provider_rules::{self, REASONING, SIGNATURE};

/// Each reply costs 10 tokens in and 3 out.
#[derive(Clone)]
pub(crate) enum Move {
    Say(&'static str),
    Call(&'static str, Value),
    Refuse(u16),
    /// This body, whatever the provider.
    Send(Value),
    Hang,
    /// Holds the next move back until [`Model::resume`].
    Pause,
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
            let (path, body): (_, Value) = (uri.path(), serde_json::from_str(&body).unwrap());
            let (verdict, model) = (provider_rules::check(path, &body), body["model"].to_string());
            shared.lock().unwrap().heard.push(Heard { path: path.to_owned(), headers, body });
            while matches!(shared.lock().unwrap().moves.front(), Some(Move::Pause)) {
                tokio::time::sleep(std::time::Duration::from_millis(10)).await;
            }
            let next = {
                let moves = &mut shared.lock().unwrap().moves;
                verdict.map(|()| if moves.len() > 1 { moves.pop_front() } else { moves.front().cloned() })
            };
            match next {
                Ok(next) => respond(path, &model, next.unwrap()).await,
                Err(message) => json_response(400, &json!({ "error": { "message": message } })),
            }
        };
        Self { url: super::mock_server(axum::Router::new().fallback(serve)).await, state }
    }

    /// Forgets what it has heard. The last move is repeated for ever.
    pub(crate) fn will(&self, moves: impl IntoIterator<Item = Move>) {
        *self.state.lock().unwrap() = State { moves: moves.into_iter().collect(), heard: Vec::new() };
    }

    pub(crate) fn resume(&self) {
        assert!(matches!(self.state.lock().unwrap().moves.pop_front(), Some(Move::Pause)));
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

async fn respond(path: &str, model: &str, next: Move) -> Response {
    let (text, call) = match next {
        Move::Say(text) => (text, None),
        // Models do put a blank text before a call.
        Move::Call(name, input) => ("\n\n", Some((name, input))),
        Move::Refuse(status) => {
            return json_response(status, &json!({ "error": { "type": "some_fault", "message": "a secret" } }));
        }
        Move::Send(body) => return json_response(200, &body),
        Move::Hang | Move::Pause => std::future::pending().await,
    };
    let ending = if call.is_some() { "tool_use" } else { "end_turn" };
    let usage = json!({ "input_tokens": 10, "output_tokens": 3 });
    let body = match path.rsplit('/').next().unwrap() {
        "completions" => completion(model, text, call),
        "responses" => {
            let item = call.map_or_else(
                || json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": text }] }),
                |(name, input)| json!({ "type": "function_call", "call_id": "c1", "name": name, "arguments": input.to_string() }),
            );
            let reasoning = json!({ "type": "reasoning", "summary": [], "encrypted_content": SIGNATURE });
            json!({ "status": "completed", "error": null, "output": [reasoning, item], "usage": usage })
        }
        "messages" => {
            let thinking = json!({ "type": "thinking", "thinking": REASONING, "signature": SIGNATURE });
            let mut content = vec![thinking, json!({ "type": "text", "text": text })];
            content.extend(
                call.map(|(name, input)| json!({ "type": "tool_use", "id": "c1", "name": name, "input": input })),
            );
            json!({ "content": content, "stop_reason": ending, "usage": usage })
        }
        _ => {
            let mut content = vec![json!({ "text": text })];
            content.extend(
                call.map(|(name, input)| json!({ "toolUse": { "toolUseId": "c1", "name": name, "input": input } })),
            );
            json!({
                "output": { "message": { "role": "assistant", "content": content } },
                "stopReason": ending,
                "usage": { "inputTokens": 10, "outputTokens": 3, "totalTokens": 13 },
            })
        }
    };
    json_response(200, &body)
}

fn completion(model: &str, text: &str, call: Option<(&str, Value)>) -> Value {
    let (mut message, ending) = (json!({ "content": text }), if call.is_some() { "tool_calls" } else { "stop" });
    if let Some((name, input)) = call {
        let function = json!({ "name": name, "arguments": input.to_string() });
        message = json!({ "content": null, "tool_calls": [{ "id": "c1", "type": "function", "function": function }] });
        if model.contains("gemini") {
            message["tool_calls"][0]["extra_content"] = json!({ "google": { "thought_signature": SIGNATURE } });
        }
    }
    if model.contains("deepseek") {
        message["reasoning_content"] = REASONING.into();
    }
    json!({
        "choices": [{ "message": message, "finish_reason": ending }],
        "usage": { "prompt_tokens": 10, "completion_tokens": 3 },
    })
}

fn json_response(status: u16, body: &Value) -> Response {
    let headers = [("content-type", "application/json"), ("retry-after", "0")];
    (StatusCode::from_u16(status).unwrap(), headers, body.to_string()).into_response()
}
