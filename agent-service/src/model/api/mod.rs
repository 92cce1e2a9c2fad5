//! The providers' wire formats. Each writes a request and reads a reply, and does no I/O.
//!
//! They are written here because a reply must not pass through a library's common form. That form rounds a long number
//! in a tool's input, and drops the reasoning and signatures that a provider refuses to go on without.

mod chat_completions;
mod converse;
mod messages;
mod responses;

use cortex_host_proto::agent::v1 as wire;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Result, Value};

use super::conversation::{Message, Prompt, Response};
use super::dialect::{Api, Dialect};

#[derive(Serialize)]
struct Body {
    #[serde(flatten)]
    parameters: Value,
    #[serde(flatten)]
    conversation: Conversation,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Conversation {
    Messages(Vec<Box<RawValue>>),
    Input(Vec<Box<RawValue>>),
}

impl Api {
    /// The segments that follow the base URL's.
    pub(super) fn path(self, model: &str) -> Vec<&str> {
        match self {
            Self::ChatCompletions => vec!["chat", "completions"],
            Self::Responses => vec!["responses"],
            Self::Messages => vec!["messages"],
            Self::Converse => vec!["model", model, "converse"],
        }
    }

    pub(super) fn read(self, body: &[u8]) -> Result<Response> {
        match self {
            Self::ChatCompletions => chat_completions::read(body),
            Self::Responses => responses::read(body),
            Self::Messages => messages::read(body),
            Self::Converse => converse::read(body),
        }
    }
}

pub(super) fn request(model: &str, dialect: &Dialect, prompt: &Prompt<'_>) -> Result<Vec<u8>> {
    let mut body = match dialect.api {
        Api::ChatCompletions => chat_completions::request(model, dialect, prompt),
        Api::Responses => responses::request(model, dialect, prompt),
        Api::Messages => messages::request(model, dialect, prompt),
        Api::Converse => converse::request(dialect, prompt),
    }?;
    leave_out_nothings(&mut body.parameters);
    serde_json::to_vec(&body)
}

/// The prompt's messages in order. A reply of this run goes back as it came, and `write` writes the others.
fn transcript(prompt: &Prompt<'_>, write: impl Fn(PromptMessage<'_>) -> Vec<Value>) -> Result<Vec<Box<RawValue>>> {
    let mut items = Vec::new();
    for message in &prompt.messages {
        let said = match message {
            Message::User(text) => PromptMessage::Text { role: "user", text },
            Message::Assistant(text) => PromptMessage::Text { role: "assistant", text },
            Message::Results(results) => PromptMessage::Results(results),
            Message::Reply(replay) => {
                items.extend(replay.0.iter().cloned());
                continue;
            }
        };
        for item in write(said) {
            items.push(to_raw_value(&item)?);
        }
    }
    Ok(items)
}

enum PromptMessage<'s> {
    Text { role: &'static str, text: &'s str },
    Results(&'s [(String, String)]),
}

/// An assistant's message of content blocks, as Anthropic and Bedrock take it back.
fn assistant_message(content: Vec<Box<RawValue>>) -> Result<Box<RawValue>> {
    #[derive(Serialize)]
    struct Blocks {
        role: &'static str,
        content: Vec<Box<RawValue>>,
    }
    to_raw_value(&Blocks { role: "assistant", content })
}

/// Providers refuse a null or an empty list where they would take no field at all.
fn leave_out_nothings(object: &mut Value) {
    if let Value::Object(fields) = object {
        fields.retain(|_, value| !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty()));
    }
}

/// Providers refuse a conversation with a name that no tool could have, though their own model made it up.
fn sendable_name(name: &str) -> &str {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    if (1..=64).contains(&name.len()) && name.bytes().all(is_allowed) { name } else { "unknown_tool" }
}

/// They also refuse one with an input that is not an object. The gateway tells the model what was wrong with it.
fn sendable_input(input: &str) -> &str {
    let is_object = serde_json::from_str::<&RawValue>(input).is_ok_and(|json| json.get().starts_with('{'));
    if is_object { input } else { "{}" }
}

/// An input that OpenAI's formats give as text. For a tool that takes nothing, models often write nothing.
fn written_input(arguments: &Value) -> String {
    match arguments {
        Value::Null => "{}".to_owned(),
        Value::String(text) if text.trim().is_empty() => "{}".to_owned(),
        Value::String(text) => text.clone(),
        parsed => parsed.to_string(),
    }
}

fn tokens(usage: &Value, inputs: &[&str], output: &str) -> wire::Usage {
    let count = |key: &str| usage[key].as_u64().and_then(|count| u32::try_from(count).ok()).unwrap_or(0);
    let input_tokens = inputs.iter().map(|key| count(key)).fold(0, u32::saturating_add);
    wire::Usage { input_tokens, output_tokens: count(output) }
}

/// Gateways have many words for a good ending, so one that is not known counts as good.
fn shortfall(stop_reason: &Value) -> Option<&'static str> {
    match stop_reason.as_str()?.to_lowercase().as_str() {
        "length" | "max_tokens" | "max_output_tokens" | "model_length" | "model_context_window_exceeded" => {
            Some("The model's reply was cut off at its limit of tokens.")
        }
        "cancelled"
        | "content_filter"
        | "content_filtered"
        | "error"
        | "failed"
        | "guardrail_intervened"
        | "incomplete"
        | "insufficient_system_resource"
        | "malformed_function_call"
        | "malformed_model_output"
        | "malformed_tool_use"
        | "pause_turn"
        | "recitation"
        | "refusal"
        | "safety" => Some("The model's provider stopped its reply short."),
        _ => None,
    }
}
