//! OpenAI's Chat Completions.

use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Result, Value, json};

use super::{Body, Conversation, PromptMessage, leave_out_nothings, sendable_input, sendable_name, written_input};
use crate::channel::Call;
use crate::model::conversation::{Prompt, Replay, Response, Tool};
use crate::model::dialect::Dialect;

#[derive(Deserialize)]
struct Completion {
    choices: Vec<Choice>,
    #[serde(default)]
    usage: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Choice {
    message: Map<String, Value>,
    finish_reason: Value,
}

pub(super) fn request(model: &str, dialect: &Dialect, prompt: &Prompt<'_>) -> Result<Body> {
    let mut messages = super::transcript(prompt, |said| match said {
        PromptMessage::Text { role, text } => vec![json!({ "role": role, "content": text })],
        PromptMessage::Results(results) => {
            results.iter().map(|(id, text)| json!({ "role": "tool", "content": text, "tool_call_id": id })).collect()
        }
    })?;
    if dialect.needs_reasoning_content {
        messages = messages.iter().map(|message| with_reasoning_content(message)).collect::<Result<_>>()?;
    }
    messages.insert(0, to_raw_value(&json!({ "role": "system", "content": prompt.instructions }))?);
    let tool = |Tool { name, description, input_schema }: &Tool| {
        let function = json!({ "name": name, "description": description, "parameters": input_schema });
        json!({ "type": "function", "function": function })
    };
    let limit = if dialect.needs_max_completion_tokens { "max_completion_tokens" } else { "max_tokens" };
    let parameters = json!({
        "model": model,
        limit: dialect.max_tokens,
        "reasoning_effort": dialect.reasoning_effort,
        "tools": prompt.tools.iter().map(tool).collect::<Value>(),
    });
    Ok(Body { parameters, conversation: Conversation::Messages(messages) })
}

fn with_reasoning_content(message: &RawValue) -> Result<Box<RawValue>> {
    let mut message: Value = serde_json::from_str(message.get())?;
    if message["role"] == "assistant" && message["reasoning_content"].is_null() {
        message["reasoning_content"] = "".into();
    }
    to_raw_value(&message)
}

/// The message goes back whole, since Gemini, DeepSeek and OpenRouter each need a field of their own in it.
pub(super) fn read(body: &[u8]) -> Result<Response> {
    let Completion { choices, usage } = serde_json::from_slice(body)?;
    let Choice { message, finish_reason } = choices.into_iter().next().unwrap_or_default();
    let mut message = Value::from(message);
    let text: String = match &message["content"] {
        // Mistral gives its thinking as chunks of another type.
        Value::Array(chunks) => chunks.iter().filter_map(|chunk| chunk["text"].as_str()).collect(),
        content => content.as_str().unwrap_or_default().to_owned(),
    };
    let calls = message["tool_calls"].as_array_mut().into_iter().flatten().map(read_and_mend).collect::<Result<_>>()?;
    leave_out_nothings(&mut message);
    message["role"] = "assistant".into();
    if text.trim().is_empty() && !message["content"].is_array() {
        message["content"] = "".into();
    }
    Ok(Response {
        text,
        calls,
        replay: Replay(vec![to_raw_value(&message)?]),
        usage: super::tokens(&usage, &["prompt_tokens"], "completion_tokens"),
        shortfall: super::shortfall(&finish_reason),
    })
}

/// Gives the call as the model wrote it, and leaves it fit to be sent back.
fn read_and_mend(call: &mut Value) -> Result<Call> {
    let mut fields = Map::<String, Value>::deserialize(&*call)?;
    let id = call["id"].as_str().filter(|id| !id.is_empty());
    // Mistral takes only an id of nine letters and digits.
    let id = id.map_or_else(|| format!("{:09x}", fastrand::u32(..)), str::to_owned);
    let name = call["function"]["name"].as_str().unwrap_or_default().to_owned();
    let arguments = written_input(&call["function"]["arguments"]);
    let function = json!({ "name": sendable_name(&name), "arguments": sendable_input(&arguments) });
    let mended = [("id", id.as_str().into()), ("type", "function".into()), ("function", function)];
    fields.extend(mended.map(|(key, value)| (key.to_owned(), value)));
    *call = fields.into();
    Ok(Call { id, name, arguments })
}
