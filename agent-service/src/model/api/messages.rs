//! Anthropic's Messages.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Result, Value, json};

use super::{Body, Conversation, PromptMessage};
use crate::channel::Call;
use crate::model::conversation::{Prompt, Replay, Response, Tool};
use crate::model::dialect::Dialect;

const INPUT_TOKENS: [&str; 3] = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];

#[derive(Deserialize)]
struct Reply {
    content: Vec<Box<RawValue>>,
    #[serde(default)]
    stop_reason: Value,
    #[serde(default)]
    usage: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Block {
    r#type: String,
    text: String,
    id: String,
    name: String,
    input: Option<Box<RawValue>>,
}

pub(super) fn request(model: &str, dialect: &Dialect, prompt: &Prompt<'_>) -> Result<Body> {
    let messages = super::transcript(prompt, |said| match said {
        PromptMessage::Text { role, text } => vec![json!({ "role": role, "content": text })],
        PromptMessage::Results(results) => {
            let result = |(id, text): &(_, _)| json!({ "type": "tool_result", "content": text, "tool_use_id": id });
            vec![json!({ "role": "user", "content": results.iter().map(result).collect::<Value>() })]
        }
    })?;
    // With no type, a tool is the caller's own whatever its name.
    let tool = |Tool { name, description, input_schema }: &Tool| json!({ "name": name, "description": description, "input_schema": input_schema });
    let parameters = json!({
        "model": model,
        "max_tokens": dialect.max_tokens,
        "system": prompt.instructions,
        "tools": prompt.tools.iter().map(tool).collect::<Value>(),
    });
    Ok(Body { parameters, conversation: Conversation::Messages(messages) })
}

pub(super) fn read(body: &[u8]) -> Result<Response> {
    let Reply { content, stop_reason, usage } = serde_json::from_slice(body)?;
    let (mut texts, mut calls, mut kept) = (Vec::new(), Vec::new(), Vec::new());
    for block in content {
        let Block { r#type, text, id, name, input } = serde_json::from_str(block.get())?;
        match r#type.as_str() {
            // A blank block is given, but not taken back.
            "text" if text.trim().is_empty() => continue,
            "text" => texts.push(text),
            "tool_use" => {
                calls.push(Call { id, name, arguments: input.as_deref().map_or("{}", RawValue::get).to_owned() });
            }
            _ => {}
        }
        kept.push(block);
    }
    Ok(Response {
        text: texts.join("\n\n"),
        calls,
        replay: Replay(vec![super::assistant_message(kept)?]),
        usage: super::tokens(&usage, &INPUT_TOKENS, "output_tokens"),
        shortfall: super::shortfall(&stop_reason),
    })
}
