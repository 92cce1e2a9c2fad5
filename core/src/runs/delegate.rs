//! `delegate_to_<name>`: the tool through which a model gives an agent a task.

use serde::Deserialize;
use serde_json::json;

use crate::agents::Manifest;
use crate::error::Error;
use crate::json::Quoted;
use crate::toolbox::{Effect, Endpoint, ToolDefinition, dataset_tools, definitions, schema};

const PREFIX: &str = "delegate_to_";

/// A call of such a tool.
pub struct Delegation {
    /// The agent's name.
    pub agent: String,
    /// What it is to do.
    pub task: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    task: String,
}

impl Delegation {
    /// Reads the tool's name and its arguments.
    pub fn read(tool: &str, arguments: &str) -> Result<Self, Error> {
        let agent =
            tool.strip_prefix(PREFIX).ok_or_else(|| Error::not_found(format!("There is no tool {}.", Quoted(tool))))?;
        let Arguments { task } = dataset_tools::read(arguments, r#"{"task": "text"}"#)?;
        Ok(Self { agent: agent.to_owned(), task })
    }
}

/// The tool for one agent.
pub fn delegate_definition(manifest: &Manifest) -> ToolDefinition {
    let Manifest { name, display_name, description, tools, .. } = manifest;
    let task = json!({ "type": "string", "description": "The whole task in words. The agent sees nothing else" });
    let description =
        format!("Give a task to the agent {display_name}. {}", description.as_deref().unwrap_or_default());
    let only_reads = tools.iter().all(|tool| matches!(tool.endpoint(), Some(Endpoint::Dataset(_))));
    ToolDefinition {
        name: format!("{PREFIX}{name}"),
        title: Some(display_name.clone()),
        description: description.trim_end().to_owned(),
        input_schema: schema::into_object(definitions::closed_object(json!({ "task": task }), &["task"])),
        effect: if only_reads { Effect::Reads } else { Effect::Writes },
    }
}
