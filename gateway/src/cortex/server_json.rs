//! The JSON of Cortex's server protocol. Its shapes are assumed, so unknown keys are tolerated and passed on.

use cortex_host_core::Error;
use cortex_host_core::json::Json;
use cortex_host_core::upstream::tools::{MAX_USER_ID, ToolCatalog, VariableValues};
use cortex_host_proto::tool::v1::{self as wire, VariableType};
use serde_json::{Value, json};

const MAX_AGENT_NAME: usize = 64;

/// A tool's input as JSON, and its run.
pub(super) fn tool_call(body: &Json) -> Result<(String, wire::Run), Error> {
    let part = |key| body.get(key).ok_or_else(|| Error::invalid(format!("body: The key '{key}' is missing.")));
    Ok((part("input")?.to_string(), run_with_agent(part("context")?, "context.")?))
}

pub(super) fn variables_call(body: &Json) -> Result<wire::Run, Error> {
    run_with_agent(body, "")
}

/// Nothing is published about an event's keys, so none is required.
pub(super) fn event(body: &Json) -> Result<wire::Run, Error> {
    run(body, "")
}

pub(super) fn token(body: &Json) -> Result<String, Error> {
    match body.get("token") {
        Some(Json::Text(token)) => Ok(token.clone()),
        _ => Err(Error::invalid("token: Expected a string.")),
    }
}

fn run_with_agent(context: &Json, path: &str) -> Result<wire::Run, Error> {
    let run = run(context, path)?;
    if run.agent_name.is_empty() {
        return Err(Error::invalid(format!("{path}agent: It is missing. Give {{\"name\": …}}.")));
    }
    Ok(run)
}

fn run(context: &Json, path: &str) -> Result<wire::Run, Error> {
    let present = |json: &'_ Json| !matches!(json, Json::Null);
    // The text itself, or an object that holds it under `inner`.
    let text = |key: &str, inner: &str, longest: Option<usize>| {
        let Some(value) = context.get(key).filter(|value| present(value)) else { return Ok(String::new()) };
        match (value.get(inner).unwrap_or(value), longest) {
            (Json::Text(text), Some(longest)) if !(1..=longest).contains(&text.chars().count()) => {
                Err(Error::invalid(format!("{path}{key}: Its {inner} must have 1 to {longest} characters.")))
            }
            (Json::Text(text), _) => Ok(text.clone()),
            _ => Err(Error::invalid(format!("{path}{key}: Its {inner} must be a string."))),
        }
    };
    let json = |value: Option<&Json>| value.filter(|value| present(value)).map(Json::to_string).unwrap_or_default();
    let user_claims = context.get("user").and_then(|user| user.get("claims"));
    if user_claims.is_some_and(|claims| !matches!(claims, Json::Object(_) | Json::Null)) {
        return Err(Error::invalid(format!("{path}user.claims: Expected an object.")));
    }
    Ok(wire::Run {
        agent_name: text("agent", "name", Some(MAX_AGENT_NAME))?,
        thread_id: text("thread", "id", None)?,
        user_id: text("user", "id", Some(MAX_USER_ID))?,
        user_claims_json: json(user_claims),
        tool_call_id: text("toolCallId", "value", None)?,
        trigger_json: json(context.get("trigger")),
        context_json: context.to_string(),
        ..Default::default()
    })
}

pub(super) fn manifest(catalog: &ToolCatalog) -> String {
    // Each has been checked to be JSON.
    let parsed = |json: &str| serde_json::from_str::<Value>(json).unwrap_or_default();
    let variable = |variable: &wire::Variable| {
        let ty = match variable.r#type() {
            VariableType::String | VariableType::Unspecified => "string",
            VariableType::Number => "number",
            VariableType::Boolean => "boolean",
        };
        json!({ "name": variable.name, "description": variable.description, "type": ty, "example": parsed(&variable.example_json) })
    };
    let tool = |tool: &wire::Tool| {
        let mut described = json!({ "name": tool.name, "description": tool.description, "inputSchema": parsed(&tool.input_schema_json) });
        if !tool.output_schema_json.is_empty() {
            described["outputSchema"] = parsed(&tool.output_schema_json);
        }
        described["readOnly"] = tool.read_only.into();
        described["requiresApproval"] = tool.requires_approval.into();
        described
    };
    let has_listener = catalog.manifests().any(|manifest| manifest.receives_approval_requests);
    json!({
        "version": 1,
        "variables": catalog.manifests().flat_map(|manifest| &manifest.variables).map(variable).collect::<Value>(),
        "tools": catalog.manifests().flat_map(|manifest| &manifest.tools).map(tool).collect::<Value>(),
        "verify": catalog.manifests().any(|manifest| manifest.verifies_tokens),
        "events": has_listener.then_some("approval_requested").as_slice(),
    })
    .to_string()
}

pub(super) fn values(values: &VariableValues) -> String {
    format!(r#"{{"values":{}}}"#, serde_json::to_string(values).unwrap_or_default())
}

pub(super) fn output(output: &str) -> String {
    format!(r#"{{"output":{output}}}"#)
}

pub(super) fn verification(user: Option<(String, String)>) -> String {
    match user {
        Some((subject, claims)) => format!(r#"{{"sub":{},"claims":{claims}}}"#, Value::String(subject)),
        None => r#"{"sub":null}"#.to_owned(),
    }
}
