//! Bedrock's Converse.

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Result, Value, json};

use super::{Body, Conversation, PromptMessage, sendable_input, sendable_name};
use crate::channel::Call;
use crate::model::conversation::{Prompt, Replay, Response, Tool};
use crate::model::dialect::Dialect;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reply {
    output: Output,
    #[serde(default)]
    stop_reason: Value,
    #[serde(default)]
    usage: Value,
}

#[derive(Deserialize)]
struct Output {
    message: Content,
}

#[derive(Deserialize)]
struct Content {
    content: Vec<Box<RawValue>>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Block {
    #[serde(skip_serializing)]
    text: Option<String>,
    tool_use: Option<ToolUse>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct ToolUse {
    tool_use_id: String,
    name: String,
    input: Option<Box<RawValue>>,
}

pub(super) fn request(dialect: &Dialect, prompt: &Prompt<'_>) -> Result<Body> {
    let messages = super::transcript(prompt, |said| match said {
        PromptMessage::Text { role, text } => vec![json!({ "role": role, "content": [{ "text": text }] })],
        PromptMessage::Results(results) => {
            let result =
                |(id, text): &(_, _)| json!({ "toolResult": { "toolUseId": id, "content": [{ "text": text }] } });
            vec![json!({ "role": "user", "content": results.iter().map(result).collect::<Value>() })]
        }
    })?;
    let tool = |Tool { name, description, input_schema }: &Tool| json!({ "toolSpec": { "name": name, "description": description, "inputSchema": { "json": input_schema } } });
    let tools: Vec<_> = prompt.tools.iter().map(tool).collect();
    let parameters = json!({
        "inferenceConfig": dialect.max_tokens.map(|most| json!({ "maxTokens": most })),
        "system": [{ "text": prompt.instructions }],
        "toolConfig": (!tools.is_empty()).then(|| json!({ "tools": tools })),
    });
    Ok(Body { parameters, conversation: Conversation::Messages(messages) })
}

pub(super) fn read(body: &[u8]) -> Result<Response> {
    let Reply { output, stop_reason, usage } = serde_json::from_slice(body)?;
    let (mut texts, mut calls, mut kept) = (Vec::new(), Vec::new(), Vec::new());
    for block in output.message.content {
        match serde_json::from_str(block.get())? {
            Block { tool_use: Some(ToolUse { tool_use_id, name, input }), .. } => {
                let arguments = input.as_deref().map_or("{}", RawValue::get).to_owned();
                let mended = ToolUse {
                    tool_use_id: tool_use_id.clone(),
                    name: sendable_name(&name).to_owned(),
                    input: serde_json::from_str(sendable_input(&arguments))?,
                };
                kept.push(to_raw_value(&Block { text: None, tool_use: Some(mended) })?);
                calls.push(Call { id: tool_use_id, name, arguments });
            }
            // A blank block is given, but not taken back.
            Block { text: Some(text), .. } if text.trim().is_empty() => {}
            Block { text, .. } => {
                texts.extend(text);
                kept.push(block);
            }
        }
    }
    Ok(Response {
        text: texts.join("\n\n"),
        calls,
        replay: Replay(vec![super::assistant_message(kept)?]),
        usage: super::tokens(&usage, &["inputTokens"], "outputTokens"),
        shortfall: super::shortfall(&stop_reason),
    })
}
