//! What one run is given: its instructions, and its tools with what each of them leads to.

use std::collections::HashMap;

use cortex_host_proto::agent::v1 as wire;
use http::StatusCode;
use jsonschema::Validator;
use rmcp::model::{Tool, ToolAnnotations};
use serde::Deserialize;
use serde_json::{Value, json};

use super::manifest::Endpoint;
use super::overflow::{self, Overflow};
use super::{Agent, Agents, Grounding, Manifest, ManifestTool, Stock};
use crate::calls::Caller;
use crate::for_models::definitions::{QUERY_EXAMPLES, QUERY_GUIDE};
use crate::for_models::{datasets, definitions, schema};
use crate::json::Quoted;
use crate::refusal::Refusal;

const DELEGATE_PREFIX: &str = "delegate_to_";

const ORCHESTRATOR: &str = "You are the assistant of this project, in a chat with a signed-in user. Your tools act as \
    that user, and show only what they may see. Take every fact about the project from a tool. Where a delegate_to_ \
    tool suits the task, give it the whole task, since that agent sees nothing of this chat. Answer in plain text.";
const ORCHESTRATOR_MAX_TOOL_CALLS: u32 = 32;

pub(super) struct Kit {
    /// Empty for the orchestrator.
    pub(super) agent: String,
    pub(super) version: i64,
    /// It lacks the handle, the task and the timeout.
    pub(super) start: wire::Start,
    /// The tools that there is no room for in `start`.
    pub(super) overflow: Overflow,
    /// By the name of each tool, in either.
    means: HashMap<String, Means>,
}

pub(super) struct Means {
    pub(super) target: Target,
    /// The manifest's own schema, which an input must fit as well as the endpoint's.
    pub(super) narrowing: Option<(String, Validator)>,
}

pub(super) enum Target {
    Dataset(String),
    /// One of the application's, or of the three for all datasets.
    Tool(String),
    Agent(String),
    /// One of the two that stand for the overflow.
    Overflow,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Delegation {
    task: String,
}

impl Kit {
    pub(super) async fn of_agent(agents: &Agents, caller: &Caller, agent: Agent) -> Result<Self, Refusal> {
        if !agent.faults.is_empty() {
            return Err(Refusal::invalid(format!(
                "This agent cannot run until it is mended: {}.",
                agent.faults.join("; ")
            )));
        }
        let Manifest { name, persona_prompt, model, tools, guardrails, .. } = agent.manifest;
        let guardrails = wire::Guardrails {
            scope: guardrails.scope,
            grounded_in_tools: guardrails.grounding == Grounding::Tools,
            verify: guardrails.verify,
            max_tool_calls: guardrails.max_tool_calls,
        };
        let mut kit = Self::new(persona_prompt, guardrails);
        (kit.agent, kit.version, kit.start.model) = (name, agent.version, model.unwrap_or_default());
        let stock = agents.stock().await?;
        for tool in &tools {
            kit.add_endpoint(agents, caller, &stock, tool).await?;
        }
        if kit.means.values().any(|means| matches!(means.target, Target::Dataset(_))) {
            kit.start.persona += &format!("\n\n# Querying a dataset\n\n{QUERY_GUIDE}\n\n{QUERY_EXAMPLES}");
        }
        Ok(kit)
    }

    /// The project's tools, and a delegate for each agent of the caller's roster.
    pub(super) async fn of_orchestrator(agents: &Agents, caller: &Caller) -> Result<Self, Refusal> {
        let guardrails = wire::Guardrails { max_tool_calls: ORCHESTRATOR_MAX_TOOL_CALLS, ..Default::default() };
        let mut kit = Self::new(ORCHESTRATOR.to_owned(), guardrails);
        let roster = agents.roster(caller).await?;
        let delegates = roster
            .iter()
            .map(|agent| (delegate_definition(&agent.manifest), Target::Agent(agent.manifest.name.clone())));
        let own = definitions::all(&agents.calls, caller).await.into_iter().map(|tool| {
            let target = Target::Tool(tool.name.to_string());
            (tool, target)
        });
        for (tool, target) in delegates.chain(own) {
            if !kit.means.contains_key(&*tool.name) {
                let (description, input) = (tool.description.unwrap_or_default(), json!(*tool.input_schema));
                kit.add(&tool.name, description.into_owned(), &input, Means { target, narrowing: None });
            }
        }
        kit.overflow = Overflow::take_from(&mut kit.start);
        if !kit.overflow.is_empty() {
            let means = |name: &str| (name.to_owned(), Means { target: Target::Overflow, narrowing: None });
            kit.means.extend(overflow::TOOLS.map(means));
        }
        Ok(kit)
    }

    /// The name is the model's word, and may be anything.
    pub(super) fn find(&self, name: &str) -> Result<&Means, Refusal> {
        self.means.get(name).ok_or_else(|| {
            let names: Vec<_> = self.start.tools.iter().map(|tool| tool.name.as_str()).collect();
            Refusal::invalid(format!("There is no tool {}. The tools are: {}.", Quoted(name), names.join(", ")))
        })
    }

    fn new(persona: String, guardrails: wire::Guardrails) -> Self {
        let start = wire::Start { persona, guardrails: Some(guardrails), ..Default::default() };
        Self { agent: String::new(), version: 0, start, overflow: Overflow::default(), means: HashMap::new() }
    }

    async fn add_endpoint(
        &mut self,
        agents: &Agents,
        caller: &Caller,
        stock: &Stock,
        tool: &ManifestTool,
    ) -> Result<(), Refusal> {
        let (target, more, own_schema) = match tool.endpoint().ok_or_else(Refusal::internal)? {
            Endpoint::Dataset(name) => {
                let more = match datasets::described(&agents.calls, caller, name).await {
                    Ok(described) => format!("\n\nIt queries this dataset: {described}"),
                    Err(refusal) if refusal.status == StatusCode::FORBIDDEN => {
                        "\n\nThis user may not use it.".to_owned()
                    }
                    Err(refusal) => return Err(refusal),
                };
                (Target::Dataset(name.to_owned()), more, definitions::input_of_one_dataset())
            }
            Endpoint::Tool(name) => {
                let shown = agents.calls.tools.shown_to(caller, &stock.tools);
                let Some(declared) = shown.into_iter().find(|declared| declared.name == name) else {
                    // The agent runs without a tool that its user may not call, but not without one that is down.
                    return stock.has(Endpoint::Tool(name)).map(drop).ok_or_else(Refusal::unavailable);
                };
                let own_schema = serde_json::from_str(&declared.input_schema_json).unwrap_or_default();
                (Target::Tool(name.to_owned()), String::new(), own_schema)
            }
        };
        let validator = tool.validator().map_err(|_| Refusal::internal())?;
        let means = Means { target, narrowing: tool.input_schema.as_ref().map(Value::to_string).zip(validator) };
        let input = schema::for_strict_clients(tool.input_schema.as_ref().unwrap_or(&own_schema));
        self.add(&tool.name, format!("{}{more}", tool.description), &input.into(), means);
        Ok(())
    }

    fn add(&mut self, name: &str, description: String, input: &Value, means: Means) {
        self.start.tools.push(wire::Tool { name: name.to_owned(), description, input_schema_json: input.to_string() });
        self.means.insert(name.to_owned(), means);
    }
}

pub(crate) fn delegate_definition(manifest: &Manifest) -> Tool {
    let task = json!({ "type": "string", "description": "The whole task in words. The agent sees nothing else" });
    let input = definitions::closed_object(json!({ "task": task }), &["task"]);
    let description = format!(
        "Give a task to the agent {}. {}",
        manifest.display_name,
        manifest.description.as_deref().unwrap_or_default()
    );
    let only_reads = manifest.tools.iter().all(|tool| matches!(tool.endpoint(), Some(Endpoint::Dataset(_))));
    Tool::new(
        format!("{DELEGATE_PREFIX}{}", manifest.name),
        description.trim_end().to_owned(),
        schema::into_object(input),
    )
    .with_title(&manifest.display_name)
    .with_annotations(ToolAnnotations::new().read_only(only_reads).destructive(!only_reads))
}

/// The agent's name and the task, from a call of a delegate.
pub(crate) fn delegated_task<'t>(tool: &'t str, arguments: &str) -> Result<(&'t str, String), Refusal> {
    let unknown = || Refusal::invalid(format!("There is no tool {}.", Quoted(tool))).with_status(StatusCode::NOT_FOUND);
    let name = tool.strip_prefix(DELEGATE_PREFIX).ok_or_else(unknown)?;
    Ok((name, datasets::read::<Delegation>(arguments, r#"{"task": "text"}"#)?.task))
}
