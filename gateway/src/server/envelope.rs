//! The JSON of Cortex's server protocol. Its shapes are assumed, so unknown keys are tolerated and passed on.

use cortex_host_proto::tool::v1::{self as wire, VariableType};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::json::{Json, ParseError, Quoted};
use crate::refusal::Refusal;
use crate::tools::{MAX_USER_ID, Offer, Values, new_call_id};

pub(crate) const MAX_BODY_BYTES: usize = 4 << 20;
pub(super) const TOKEN_HEADER: &str = "x-end-user-token";

const MAX_LEVELS: usize = 64;
const MAX_AGENT_NAME: usize = 64;

pub(crate) fn parse(body: &[u8]) -> Result<Json, Refusal> {
    let body = Json::parse(body, MAX_LEVELS).map_err(|error| match error {
        ParseError::Syntax(error) => Refusal::invalid(format!("The body is not valid JSON: {error}.")),
        ParseError::TooDeep => Refusal::invalid(format!("The body is nested more than {MAX_LEVELS} levels deep.")),
    })?;
    // The validator and the tool could each read a different one of them.
    if let Some(key) = body.repeated_key() {
        return Err(Refusal::invalid(format!("The key {} is repeated.", Quoted(key))));
    }
    match body {
        Json::Object(_) => Ok(body),
        other => Err(Refusal::invalid(format!("body: Expected an object, found {}.", other.described()))),
    }
}

/// A tool's input and its run.
pub(super) fn tool_call(body: &Json) -> Result<(&Json, wire::Run), Refusal> {
    let part = |key| body.get(key).ok_or_else(|| Refusal::invalid(format!("body: The key '{key}' is missing.")));
    let (input, mut run) = (part("input")?, run_with_agent(part("context")?, "context.")?);
    // A handler that takes it for an idempotency key would see all calls without one as the same.
    if run.tool_call_id.is_empty() {
        run.tool_call_id = new_call_id();
    }
    Ok((input, run))
}

pub(super) fn variables_call(body: &Json) -> Result<wire::Run, Refusal> {
    run_with_agent(body, "")
}

/// Nothing is published about an event's keys, so none is required.
pub(super) fn event(body: &Json) -> Result<wire::Run, Refusal> {
    run(body, "")
}

pub(super) fn token(body: &Json) -> Result<String, Refusal> {
    match body.get("token") {
        Some(Json::Text(token)) => Ok(token.clone()),
        _ => Err(Refusal::invalid("token: Expected a string.")),
    }
}

fn run_with_agent(context: &Json, path: &str) -> Result<wire::Run, Refusal> {
    let run = run(context, path)?;
    if run.agent_name.is_empty() {
        return Err(Refusal::invalid(format!("{path}agent: It is missing. Give {{\"name\": …}}.")));
    }
    Ok(run)
}

fn run(context: &Json, path: &str) -> Result<wire::Run, Refusal> {
    let present = |json: &'_ Json| !matches!(json, Json::Null);
    // The text itself, or an object that holds it under `inner`.
    let text = |key: &str, inner: &str, longest: Option<usize>| {
        let Some(value) = context.get(key).filter(|value| present(value)) else { return Ok(String::new()) };
        match (value.get(inner).unwrap_or(value), longest) {
            (Json::Text(text), Some(longest)) if !(1..=longest).contains(&text.chars().count()) => {
                Err(Refusal::invalid(format!("{path}{key}: Its {inner} must have 1 to {longest} characters.")))
            }
            (Json::Text(text), _) => Ok(text.clone()),
            _ => Err(Refusal::invalid(format!("{path}{key}: Its {inner} must be a string."))),
        }
    };
    let json = |value: Option<&Json>| value.filter(|value| present(value)).map(Json::to_string).unwrap_or_default();
    let user_claims = context.get("user").and_then(|user| user.get("claims"));
    if user_claims.is_some_and(|claims| !matches!(claims, Json::Object(_) | Json::Null)) {
        return Err(Refusal::invalid(format!("{path}user.claims: Expected an object.")));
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

pub(super) fn manifest(offer: &Offer) -> String {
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
    let has_listener = offer.manifests().any(|manifest| manifest.receives_approval_requests);
    json!({
        "version": 1,
        "variables": offer.manifests().flat_map(|manifest| &manifest.variables).map(variable).collect::<Value>(),
        "tools": offer.manifests().flat_map(|manifest| &manifest.tools).map(tool).collect::<Value>(),
        "verify": offer.manifests().any(|manifest| manifest.verifies_tokens),
        "events": has_listener.then_some("approval_requested").as_slice(),
    })
    .to_string()
}

pub(super) fn values(values: &Values) -> String {
    format!(r#"{{"values":{}}}"#, serde_json::to_string(values).unwrap_or_default())
}

pub(super) fn output(output: &RawValue) -> String {
    format!(r#"{{"output":{output}}}"#)
}

pub(super) fn verification(user: Option<(String, Box<RawValue>)>) -> String {
    match user {
        Some((subject, claims)) => format!(r#"{{"sub":{},"claims":{claims}}}"#, Value::String(subject)),
        None => r#"{"sub":null}"#.to_owned(),
    }
}
