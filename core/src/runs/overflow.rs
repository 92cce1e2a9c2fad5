//! The orchestrator's tools that a provider has no room for. The model is told their names, and reaches them through two
//! tools that stand for them all.

use cortex_host_proto::agent::v1 as wire;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::error::Error;
use crate::json::Quoted;
use crate::toolbox::{dataset_tools, definitions};

/// OpenAI and DeepSeek refuse a request with more.
const MAX_TOOLS: usize = 128;

const DESCRIBE: &str = "describe_other_tool";
const CALL: &str = "call_other_tool";
pub(super) const TOOLS: [&str; 2] = [DESCRIBE, CALL];

#[derive(Default)]
pub(super) struct Overflow(Vec<wire::Tool>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Describe {
    name: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call<'c> {
    name: String,
    #[serde(borrow)]
    input: &'c RawValue,
}

impl Overflow {
    /// Leaves as many tools as every provider takes, those for the datasets among them.
    pub(super) fn take_from(start: &mut wire::Start) -> Self {
        if start.tools.len() <= MAX_TOOLS {
            return Self::default();
        }
        start.tools.retain(|tool| !TOOLS.contains(&&*tool.name));
        start.tools.sort_by_key(|tool| !dataset_tools::NAMES.contains(&&*tool.name));
        let others = start.tools.split_off(MAX_TOOLS - TOOLS.len());
        let names: Vec<_> = others.iter().map(|tool| &*tool.name).collect();
        start.persona += &format!(
            "\n\n# Other tools\n\nYou have these too. Read about one with {DESCRIBE}, then run it with {CALL}: {}",
            names.join(", ")
        );
        start.tools.extend(definitions());
        Self(others)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The name and input of the call that this one stands for, if it does. It is then made and recorded like any other.
    pub(super) fn inner_call(&self, tool: &str, input: &str) -> Option<(String, String)> {
        if tool != CALL || self.is_empty() {
            return None;
        }
        let Call { name, input } = serde_json::from_str(input).ok()?;
        // Models often write a nested object as a string.
        Some((name, serde_json::from_str(input.get()).unwrap_or_else(|_| input.get().to_owned())))
    }

    /// Answers a call of either tool that stands for no other call.
    pub(super) fn answer(&self, tool: &str, input: &str) -> Result<String, Error> {
        if tool == CALL {
            return Err(Error::invalid(r#"The arguments are wrong. Send {"name": "another tool's", "input": {…}}."#));
        }
        let Describe { name } = dataset_tools::read(input, r#"{"name": "text"}"#)?;
        let found = self.0.iter().find(|tool| tool.name == name);
        let found = found.ok_or_else(|| Error::invalid(format!("{} is not among the other tools.", Quoted(&name))))?;
        Ok(format!(r#"{{"description":{},"inputSchema":{}}}"#, json!(found.description), found.input_schema_json))
    }
}

fn definitions() -> [wire::Tool; 2] {
    let tool = |name: &str, description: &str, properties: Value, required: &[&str]| wire::Tool {
        name: name.to_owned(),
        description: description.to_owned(),
        input_schema_json: definitions::closed_object(properties, required).to_string(),
    };
    let name = json!({ "type": "string", "description": "A name from the list of other tools" });
    let input =
        json!({ "type": "object", "description": "As the tool's input schema says", "additionalProperties": true });
    [
        tool(
            DESCRIBE,
            "Give the description and input schema of one of the other tools.",
            json!({ "name": name }),
            &["name"],
        ),
        tool(CALL, "Run one of the other tools.", json!({ "name": name, "input": input }), &["name", "input"]),
    ]
}
