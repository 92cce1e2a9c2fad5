//! An agent's manifest, and the rules that can be checked from it alone.

use jsonschema::Validator;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::json::{Json, Quoted};
use crate::toolbox::Endpoint;

pub(super) const MAX_BYTES: usize = 256 * 1024;
const MAX_LEVELS: usize = 32;

/// With `delegate_to_` before it, it must fit the 64 characters that models allow a tool's name.
const MAX_NAME: usize = 48;
const MAX_TOOL_NAME: usize = 64;
const MAX_TOOLS: usize = 64;
const MAX_LABEL: usize = 200;
const MAX_DESCRIPTION: usize = 4000;
const MAX_TOOL_CALLS: u32 = 100;
const DEFAULT_MAX_TOOL_CALLS: u32 = 16;

/// An agent's manifest.
#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
#[allow(missing_docs, reason = "docs/agents.md describes each")]
pub struct Manifest {
    pub name: String,
    pub display_name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub icon: Option<String>,
    pub persona_prompt: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    pub tools: Vec<ManifestTool>,
    #[serde(default)]
    pub guardrails: Guardrails,
    /// Kept for Cortex's workflows. Nothing here reads it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub actor: Option<Map<String, Value>>,
}

/// One of an agent's tools.
#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
#[allow(missing_docs, reason = "docs/agents.md describes each")]
pub struct ManifestTool {
    pub name: String,
    pub description: String,
    /// Defaults to the endpoint's own schema.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_schema: Option<Value>,
    pub endpoint: String,
}

/// What holds an agent's runs in check.
#[derive(Clone, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "an object")]
#[allow(missing_docs, reason = "docs/agents.md describes each")]
pub struct Guardrails {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub scope: String,
    pub grounding: Grounding,
    pub verify: bool,
    pub max_tool_calls: u32,
}

/// Whether an answer needs a tool's result.
#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase", try_from = "Value")]
#[allow(missing_docs, reason = "docs/agents.md describes each")]
pub enum Grounding {
    None,
    Tools,
}

impl Default for Guardrails {
    fn default() -> Self {
        let max_tool_calls = DEFAULT_MAX_TOOL_CALLS;
        Self { scope: String::new(), grounding: Grounding::None, verify: false, max_tool_calls }
    }
}

impl TryFrom<Value> for Grounding {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value.as_str() {
            Some("none") => Ok(Self::None),
            Some("tools") => Ok(Self::Tools),
            _ => Err(r#"it must be "tools" or "none""#),
        }
    }
}

impl Manifest {
    /// Reads its shape, and checks no other rule.
    pub(crate) fn read(text: &str) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}');
        let json = Json::parse(text.as_bytes(), MAX_LEVELS).map_err(|error| format!("it is not JSON: {error}"))?;
        if let Some(key) = json.repeated_key() {
            return Err(format!("the key {} is repeated", Quoted(key)));
        }
        // serde would take a list for an object, by the order of its fields.
        let tools = if let Some(Json::List(tools)) = json.get("tools") { &tools[..] } else { &[] };
        if let Some(list) =
            [&json].into_iter().chain(json.get("guardrails")).chain(tools).find(|part| matches!(part, Json::List(_)))
        {
            return Err(format!(
                "manifest{}: expected an object, found a list",
                json.path_to(list).unwrap_or_default()
            ));
        }
        let mut reader = serde_json::Deserializer::from_str(text);
        serde_path_to_error::deserialize(&mut reader).map_err(|error| format!("{:.400}", error.to_string()))
    }

    /// Canonical JSON, which does not depend on how the file was laid out.
    pub(crate) fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub(super) fn faults(&self) -> Vec<String> {
        let Self { name, display_name, description, icon, persona_prompt, model, tools, guardrails, actor: _ } = self;
        let text = |key, text: &Option<String>, most| text.as_ref().and_then(|text| length_fault(key, text, most));
        let mut faults = vec![
            name_fault("name", name, MAX_NAME),
            blank_fault("display_name", display_name).or_else(|| length_fault("display_name", display_name, MAX_LABEL)),
            text("description", description, MAX_DESCRIPTION),
            text("icon", icon, MAX_LABEL),
            blank_fault("persona_prompt", persona_prompt),
            model.as_ref().and_then(|model| blank_fault("model", model)).or_else(|| text("model", model, MAX_LABEL)),
            length_fault("guardrails.scope", &guardrails.scope, MAX_DESCRIPTION),
            (!(1..=MAX_TOOL_CALLS).contains(&guardrails.max_tool_calls))
                .then(|| format!("guardrails.max_tool_calls: it must be from 1 to {MAX_TOOL_CALLS}")),
            (!(1..=MAX_TOOLS).contains(&tools.len())).then(|| format!("tools: there must be from 1 to {MAX_TOOLS}")),
            (self.to_json().len() > MAX_BYTES).then(|| format!("it is over {} KiB", MAX_BYTES / 1024)),
        ];
        for (index, tool) in tools.iter().enumerate().take(MAX_TOOLS) {
            let is_repeated = tools[..index].iter().any(|earlier| earlier.name == tool.name);
            let own = [
                name_fault("name", &tool.name, MAX_TOOL_NAME),
                is_repeated.then(|| format!("name: another tool is named {} too", Quoted(&tool.name))),
                blank_fault("description", &tool.description),
                length_fault("description", &tool.description, MAX_DESCRIPTION),
                tool.validator().err().map(|cause| format!("input_schema: {cause:.300}")),
                tool.endpoint().is_none().then(|| "endpoint: it must be dataset.NAME or tool.NAME".to_owned()),
            ];
            faults.extend(own.map(|fault| fault.map(|fault| format!("tools[{index}].{fault}"))));
        }
        faults.into_iter().flatten().collect()
    }
}

impl ManifestTool {
    pub(crate) fn endpoint(&self) -> Option<Endpoint<'_>> {
        match self.endpoint.split_once('.')? {
            ("dataset", name) => Some(Endpoint::Dataset(name)),
            ("tool", name) => Some(Endpoint::Tool(name)),
            _ => None,
        }
    }

    /// jsonschema is built without its fetchers, so a `$ref` to a URL or a file fails here.
    pub(crate) fn validator(&self) -> Result<Option<Validator>, String> {
        let Some(schema) = &self.input_schema else { return Ok(None) };
        if schema["type"] != "object" {
            return Err(r#"its type must be "object""#.to_owned());
        }
        let names = schema["properties"].as_object().into_iter().flat_map(Map::keys).map(String::as_str);
        let is_of_a_query =
            names.clone().all(|name| matches!(name, "query" | "timeZone")) && names.clone().any(|name| name == "query");
        if matches!(self.endpoint(), Some(Endpoint::Dataset(_))) && !is_of_a_query {
            return Err("a dataset takes the properties query and, if wanted, timeZone".to_owned());
        }
        jsonschema::validator_for(schema).map(Some).map_err(|error| error.to_string())
    }
}

pub(super) fn is_agent_name(name: &str) -> bool {
    name_fault("", name, MAX_NAME).is_none()
}

fn name_fault(key: &str, name: &str, most: usize) -> Option<String> {
    let is_fit = (1..=most).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    (!is_fit).then(|| format!("{key}: it takes 1 to {most} letters, digits, _ and -"))
}

fn blank_fault(key: &str, text: &str) -> Option<String> {
    text.trim().is_empty().then(|| format!("{key}: it must not be blank"))
}

fn length_fault(key: &str, text: &str, most: usize) -> Option<String> {
    (text.chars().count() > most).then(|| format!("{key}: it has more than {most} characters"))
}
