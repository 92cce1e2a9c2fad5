//! What a model replied.
//!
//! Chat Completions gives a tool's input as the text that the model wrote. genai parses it, which drops a repeated key,
//! rounds a long number, and fails the whole reply for a missing brace. So there the calls are read from the body, and
//! the gateway tells the model what is wrong with one.

use cortex_host_proto::agent::v1 as wire;
use genai::Error;
use genai::chat::{ChatResponse, MessageContent, StopReason, ToolCall};
use serde_json::{Value, json};

use super::failure::Failure;
use crate::channel::Call;

/// Reasons for stopping early that genai has no kind for.
const OTHER_EARLY_STOPS: [&str; 6] =
    ["content_filtered", "error", "guardrail_intervened", "pause_turn", "malformed_model_output", "malformed_tool_use"];

pub(crate) struct Response {
    /// To be sent back with the next request.
    pub(crate) content: MessageContent,
    pub(crate) calls: Vec<Call>,
    pub(crate) usage: wire::Usage,
    /// A sentence for the end user, if the reply is not whole.
    pub(crate) shortfall: Option<&'static str>,
}

impl Response {
    pub(super) fn read(outcome: genai::Result<ChatResponse>) -> Result<Self, Failure> {
        match outcome {
            Ok(response) => Self::of(response),
            Err(Error::ChatResponseGeneration { response_body, .. }) if !written_calls(&response_body).is_empty() => {
                Ok(Self::of_malformed_calls(&response_body))
            }
            Err(error) => Err(Failure::of(&error)),
        }
    }

    fn of(ChatResponse { content, usage, stop_reason, captured_raw_body, .. }: ChatResponse) -> Result<Self, Failure> {
        let body = captured_raw_body.unwrap_or_default();
        if !body["error"].is_null() {
            return Err(Failure::reported_in(&body));
        }
        let mut calls = written_calls(&body);
        if calls.is_empty() {
            calls.extend(content.tool_calls().into_iter().map(|call| Call {
                id: call.call_id.clone(),
                name: call.fn_name.clone(),
                arguments: written(&call.fn_arguments),
            }));
        }
        let usage = tokens([usage.prompt_tokens, usage.completion_tokens].map(|count| count.map(i64::from)));
        Ok(Self { content, calls, usage, shortfall: stop_reason.and_then(shortfall) })
    }

    fn of_malformed_calls(body: &Value) -> Self {
        let calls = written_calls(body);
        // Servers refuse a conversation that holds an input which is not an object.
        let to_send_back = calls.iter().map(|call| ToolCall {
            call_id: call.id.clone(),
            fn_name: call.name.clone(),
            fn_arguments: serde_json::from_str(&call.arguments).ok().filter(Value::is_object).unwrap_or(json!({})),
            thought_signatures: None,
        });
        let content = MessageContent::from_tool_calls(to_send_back.collect());
        let usage = tokens(["prompt_tokens", "completion_tokens"].map(|key| body["usage"][key].as_i64()));
        let stop_reason = body["choices"][0]["finish_reason"].as_str().map(|reason| reason.to_owned().into());
        Self { content, calls, usage, shortfall: stop_reason.and_then(shortfall) }
    }
}

/// None in another format than Chat Completions.
fn written_calls(body: &Value) -> Vec<Call> {
    let calls = body["choices"][0]["message"]["tool_calls"].as_array().into_iter().flatten();
    let read = |call: &Value| Call {
        id: call["id"].as_str().map_or_else(|| format!("{:09x}", fastrand::u32(..)), str::to_owned),
        name: call["function"]["name"].as_str().unwrap_or_default().to_owned(),
        arguments: written(&call["function"]["arguments"]),
    };
    calls.map(read).collect()
}

/// For a tool that takes nothing, models often write nothing.
fn written(arguments: &Value) -> String {
    match arguments {
        Value::Null => "{}".to_owned(),
        Value::String(text) if text.trim().is_empty() => "{}".to_owned(),
        Value::String(text) => text.clone(),
        parsed => parsed.to_string(),
    }
}

fn tokens(counts: [Option<i64>; 2]) -> wire::Usage {
    let [input_tokens, output_tokens] = counts.map(|count| count.and_then(|count| count.try_into().ok()).unwrap_or(0));
    wire::Usage { input_tokens, output_tokens }
}

/// Gateways have many words for a good ending, so one that is not known counts as good.
fn shortfall(reason: StopReason) -> Option<&'static str> {
    const STOPPED: &str = "The model's provider stopped its reply short.";
    match reason {
        StopReason::MaxTokens(_) => Some("The model's reply was cut off at its limit of tokens."),
        StopReason::ContentFilter(_) => Some(STOPPED),
        StopReason::Other(reason) => OTHER_EARLY_STOPS.contains(&reason.as_str()).then_some(STOPPED),
        _ => None,
    }
}
