//! What each provider refuses, by its published rules. The stand-in model applies them to every request.
//!
//! The path tells the API. On Chat Completions, the model's id tells whose server it is.

use serde_json::Value;

type Verdict = Result<(), String>;

pub(super) const SIGNATURE: &str = "c2lnbmVk";
pub(super) const REASONING: &str = "Let me look.";

pub(super) fn check(path: &str, body: &Value) -> Verdict {
    match path.rsplit('/').next().unwrap() {
        "completions" => chat_completions(body),
        "responses" => responses(body),
        "messages" => anthropic(body),
        _ => bedrock(body),
    }
}

fn chat_completions(body: &Value) -> Verdict {
    let (model, messages) = (body["model"].as_str().unwrap(), list(&body["messages"]));
    openai_tools(&body["tools"], "/function")?;
    let calls: Vec<_> = messages.iter().flat_map(|message| list(&message["tool_calls"])).collect();
    let results = messages.iter().filter(|message| message["role"] == "tool");
    paired(calls.iter().map(|call| &call["id"]), results.map(|result| &result["tool_call_id"]))?;
    calls.iter().try_for_each(|call| tool_name(&call["function"]["name"]))?;

    let is_reasoning_model = model.contains("gpt5") || model.starts_with("gpt-5");
    refuse_if(
        is_reasoning_model && body.get("max_tokens").is_some(),
        "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
    )?;
    refuse_if(
        model.contains("5.6") && body.get("tools").is_some() && body["reasoning_effort"] != "none",
        "Function tools with reasoning_effort are not supported in /v1/chat/completions. Use /v1/responses instead.",
    )?;
    if model.starts_with("gemini") {
        let is_signed = |call: &&Value| call["extra_content"]["google"]["thought_signature"] == SIGNATURE;
        refuse_if(!calls.iter().all(is_signed), "Function call is missing a thought_signature.")?;
        refuse_if(
            anywhere(&body["tools"], &|schema| schema.contains_key("anyOf") && schema.len() > 1),
            "When using any_of, it must be the only field set.",
        )?;
    }
    let lacks_reasoning =
        |message: &Value| message.get("tool_calls").is_some() && message["reasoning_content"] != REASONING;
    refuse_if(
        model.starts_with("deepseek") && messages.iter().any(lacks_reasoning),
        "The `reasoning_content` in the thinking mode must be passed back to the API.",
    )
}

fn responses(body: &Value) -> Verdict {
    openai_tools(&body["tools"], "")?;
    let of_type = |ty: &'static str| list(&body["input"]).iter().filter(move |item| item["type"] == ty);
    let ids = |ty| of_type(ty).map(|item| &item["call_id"]);
    paired(ids("function_call"), ids("function_call_output"))?;
    refuse_if(body.get("max_tokens").is_some(), "Unknown parameter: 'max_tokens'.")?;
    let reasonings = of_type("reasoning").filter(|item| item["encrypted_content"] == SIGNATURE);
    refuse_if(
        reasonings.count() < of_type("function_call").count(),
        "An item of type 'function_call' was provided without its required 'reasoning' item.",
    )
}

fn openai_tools(tools: &Value, function: &str) -> Verdict {
    refuse_if(tools.as_array().is_some_and(Vec::is_empty), "Invalid 'tools': empty array.")?;
    refuse_if(list(tools).len() > 128, "Invalid 'tools': array too long. Expected at most 128.")?;
    refuse_if(
        anywhere(tools, &|schema| schema.get("type").is_some_and(|ty| ty == "array") && !schema.contains_key("items")),
        "Invalid schema: array schema missing items.",
    )?;
    list(tools).iter().filter_map(|tool| tool.pointer(function)).try_for_each(|function| {
        tool_name(&function["name"])?;
        object_schema(&function["parameters"])
    })
}

fn anthropic(body: &Value) -> Verdict {
    refuse_if(!body["max_tokens"].is_u64(), "max_tokens: Field required")?;
    refuse_if(
        body["model"].as_str().unwrap().starts_with("claude-3") && body["max_tokens"].as_u64() > Some(4096),
        "max_tokens: it is greater than 4096, the maximum allowed number of output tokens",
    )?;
    for tool in list(&body["tools"]) {
        refuse_if(tool.get("type").is_some(), "A tool with a type is the provider's own, which this stand-in lacks.")?;
        tool_name(&tool["name"])?;
        object_schema(&tool["input_schema"])?;
    }
    let messages = list(&body["messages"]);
    let of_type = |ty: &'static str| blocks(messages).filter(move |block| block["type"] == ty);
    paired(of_type("tool_use").map(|call| &call["id"]), of_type("tool_result").map(|result| &result["tool_use_id"]))?;
    refuse_if(
        of_type("thinking").filter(|block| block["signature"] == SIGNATURE).count() < of_type("tool_use").count(),
        "An assistant message with a tool_use must start with its thinking block.",
    )?;
    let mut texts =
        of_type("text").map(|block| &block["text"]).chain(messages.iter().map(|message| &message["content"]));
    refuse_if(texts.any(is_blank), "messages: text content blocks must contain non-whitespace text")
}

fn bedrock(body: &Value) -> Verdict {
    let (tools, messages) = (list(&body["toolConfig"]["tools"]), list(&body["messages"]));
    for tool in tools.iter().map(|tool| &tool["toolSpec"]) {
        tool_name(&tool["name"])?;
        object_schema(&tool["inputSchema"]["json"])?;
        refuse_if(tool["description"] == "", "toolSpec.description must have length greater than or equal to 1")?;
    }
    let ids = |kind: &'static str| blocks(messages).filter_map(move |block| block.get(kind)?.get("toolUseId"));
    paired(ids("toolUse"), ids("toolResult"))?;
    refuse_if(tools.is_empty() && ids("toolUse").next().is_some(), "The toolConfig field must be defined.")?;
    refuse_if(
        anywhere(&body["messages"], &|block| block.get("text").is_some_and(is_blank)),
        "The text field in the ContentBlock object is blank.",
    )
}

fn tool_name(name: &Value) -> Verdict {
    let name = name.as_str().unwrap_or_default();
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "_-".contains(letter);
    refuse_if(name.is_empty() || name.len() > 64 || !name.chars().all(is_allowed), "A name does not match its pattern.")
}

fn object_schema(schema: &Value) -> Verdict {
    let has_union = ["anyOf", "oneOf", "allOf"].iter().any(|keyword| schema.get(keyword).is_some());
    refuse_if(schema["type"] != "object" || has_union, "A schema must be an object, with no union at the top level.")
}

fn paired<'v>(calls: impl Iterator<Item = &'v Value>, results: impl Iterator<Item = &'v Value>) -> Verdict {
    refuse_if(!calls.eq(results), "Each tool call must be followed by its result.")
}

fn anywhere(value: &Value, holds: &dyn Fn(&serde_json::Map<String, Value>) -> bool) -> bool {
    match value {
        Value::Object(fields) => holds(fields) || fields.values().any(|value| anywhere(value, holds)),
        value => list(value).iter().any(|value| anywhere(value, holds)),
    }
}

fn blocks(messages: &[Value]) -> impl Iterator<Item = &Value> {
    messages.iter().flat_map(|message| list(&message["content"]))
}

fn is_blank(text: &Value) -> bool {
    text.as_str().is_some_and(|text| text.trim().is_empty())
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn refuse_if(is_broken: bool, message: &str) -> Verdict {
    if is_broken { Err(message.to_owned()) } else { Ok(()) }
}
