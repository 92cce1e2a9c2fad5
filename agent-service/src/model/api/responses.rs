//! OpenAI's Responses, with nothing stored at OpenAI.

use serde::Deserialize;
use serde_json::value::to_raw_value;
use serde_json::{Result, Value, json};

use super::{Body, Conversation, PromptMessage, sendable_input, sendable_name, written_input};
use crate::channel::Call;
use crate::model::conversation::{Prompt, Replay, Response, Tool};
use crate::model::dialect::Dialect;

#[derive(Deserialize)]
struct Reply {
    output: Vec<Value>,
    #[serde(default)]
    status: Value,
    #[serde(default)]
    incomplete_details: Value,
    #[serde(default)]
    usage: Value,
}

pub(super) fn request(model: &str, dialect: &Dialect, prompt: &Prompt<'_>) -> Result<Body> {
    let input = super::transcript(prompt, |said| match said {
        PromptMessage::Text { role, text } => vec![json!({ "role": role, "content": text })],
        PromptMessage::Results(results) => {
            let output = |(id, text): &(_, _)| json!({ "type": "function_call_output", "call_id": id, "output": text });
            results.iter().map(output).collect()
        }
    })?;
    // Left to itself, this API makes a schema strict, and so every optional field required.
    let tool = |Tool { name, description, input_schema }: &Tool| {
        json!({
            "type": "function",
            "name": name,
            "description": description,
            "parameters": input_schema,
            "strict": false,
        })
    };
    let parameters = json!({
        "model": model,
        "store": false,
        "include": ["reasoning.encrypted_content"],
        "max_output_tokens": dialect.max_tokens,
        "reasoning": dialect.reasoning_effort.map(|effort| json!({ "effort": effort })),
        "instructions": prompt.instructions,
        "tools": prompt.tools.iter().map(tool).collect::<Value>(),
    });
    Ok(Body { parameters, conversation: Conversation::Input(input) })
}

pub(super) fn read(body: &[u8]) -> Result<Response> {
    let Reply { mut output, status, incomplete_details, usage } = serde_json::from_slice(body)?;
    // What a model says on its way to the answer is marked as commentary.
    let messages = output.iter().filter(|item| item["type"] == "message" && item["phase"] != "commentary");
    let parts = messages.filter_map(|message| message["content"].as_array()).flatten();
    let text = parts.filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n\n");
    let mut calls = Vec::new();
    for item in output.iter_mut().filter(|item| item["type"] == "function_call") {
        let (id, name) = (String::deserialize(&item["call_id"])?, String::deserialize(&item["name"])?);
        let arguments = written_input(&item["arguments"]);
        item["name"] = sendable_name(&name).into();
        item["arguments"] = sendable_input(&arguments).into();
        calls.push(Call { id, name, arguments });
    }
    Ok(Response {
        text,
        calls,
        replay: Replay(output.iter().map(to_raw_value).collect::<Result<_>>()?),
        usage: super::tokens(&usage, &["input_tokens"], "output_tokens"),
        shortfall: super::shortfall(&incomplete_details["reason"]).or(super::shortfall(&status)),
    })
}
