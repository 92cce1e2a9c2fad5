//! One run's instructions and tools, and the endpoint that each tool is bound to.

use std::collections::HashMap;

use cortex_host_proto::agent::v1 as wire;
use jsonschema::Validator;
use serde_json::Value;

use super::delegate::delegate_definition;
use super::overflow::{self, Overflow};
use crate::agents::{Agent, Agents, AvailableEndpoints, Grounding, Manifest, ManifestTool};
use crate::error::{Error, ErrorKind};
use crate::identity::Caller;
use crate::json::Quoted;
use crate::toolbox::definitions::{QUERY_EXAMPLES, QUERY_GUIDE};
use crate::toolbox::{Endpoint, Toolbox, dataset_tools, definitions, schema};

const ORCHESTRATOR: &str = "You are the assistant of this project, in a chat with a signed-in user. Your tools act as \
    that user, and show only what they may see. Take every fact about the project from a tool. Where a delegate_to_ \
    tool suits the task, give it the whole task, since that agent sees nothing of this chat. Answer in plain text.";
const ORCHESTRATOR_MAX_TOOL_CALLS: u32 = 32;

pub(super) struct Toolset {
    /// `None` for the orchestrator.
    pub(super) agent: Option<String>,
    pub(super) version: i64,
    /// The message that starts the run, still without its handle, task and timeout.
    pub(super) start: wire::Start,
    /// The tools that there is no room for in `start`.
    pub(super) overflow: Overflow,
    /// By the tool's name, for those in `start` and those in `overflow`.
    bindings: HashMap<String, ToolBinding>,
}

pub(super) struct ToolBinding {
    pub(super) target: Target,
    /// The manifest's own schema, which an input must fit as well as the endpoint's.
    pub(super) narrowing: Option<(String, Validator)>,
}

pub(super) enum Target {
    Dataset(String),
    /// An application's tool, or one of the three dataset tools.
    Tool(String),
    Agent(String),
    /// One of the two tools through which a model reaches those in `overflow`.
    Overflow,
}

impl Toolset {
    pub(super) async fn of_agent(
        agents: &Agents,
        toolbox: &Toolbox,
        caller: &Caller,
        agent: Agent,
    ) -> Result<Self, Error> {
        if !agent.faults.is_empty() {
            return Err(Error::invalid(format!(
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
        let mut toolset = Self::new(persona_prompt, guardrails);
        toolset.agent = Some(name);
        toolset.version = agent.version;
        toolset.start.model = model.unwrap_or_default();
        let endpoints = agents.endpoints().await?;
        for tool in &tools {
            toolset.add_endpoint(toolbox, caller, &endpoints, tool).await?;
        }
        if toolset.bindings.values().any(|binding| matches!(binding.target, Target::Dataset(_))) {
            toolset.start.persona += &format!("\n\n# Querying a dataset\n\n{QUERY_GUIDE}\n\n{QUERY_EXAMPLES}");
        }
        Ok(toolset)
    }

    /// The project's tools, and a delegate for each agent of the caller's roster.
    pub(super) async fn of_orchestrator(agents: &Agents, toolbox: &Toolbox, caller: &Caller) -> Result<Self, Error> {
        let guardrails = wire::Guardrails { max_tool_calls: ORCHESTRATOR_MAX_TOOL_CALLS, ..Default::default() };
        let mut toolset = Self::new(ORCHESTRATOR.to_owned(), guardrails);
        let roster = agents.roster(caller).await?;
        let delegates = roster
            .iter()
            .map(|agent| (delegate_definition(&agent.manifest), Target::Agent(agent.manifest.name.clone())));
        let own = toolbox.definitions(caller).await.into_iter().map(|tool| {
            let target = Target::Tool(tool.name.clone());
            (tool, target)
        });
        for (tool, target) in delegates.chain(own) {
            if !toolset.bindings.contains_key(&*tool.name) {
                toolset.add(
                    &tool.name,
                    tool.description,
                    &tool.input_schema.into(),
                    ToolBinding { target, narrowing: None },
                );
            }
        }
        toolset.overflow = Overflow::take_from(&mut toolset.start);
        if !toolset.overflow.is_empty() {
            let binding = |name: &str| (name.to_owned(), ToolBinding { target: Target::Overflow, narrowing: None });
            toolset.bindings.extend(overflow::TOOLS.map(binding));
        }
        Ok(toolset)
    }

    /// The name comes from the model, so it may be anything.
    pub(super) fn find(&self, name: &str) -> Result<&ToolBinding, Error> {
        self.bindings.get(name).ok_or_else(|| {
            let names: Vec<_> = self.start.tools.iter().map(|tool| tool.name.as_str()).collect();
            Error::invalid(format!("There is no tool {}. The tools are: {}.", Quoted(name), names.join(", ")))
        })
    }

    fn new(persona: String, guardrails: wire::Guardrails) -> Self {
        let start = wire::Start { persona, guardrails: Some(guardrails), ..Default::default() };
        Self { agent: None, version: 0, start, overflow: Overflow::default(), bindings: HashMap::new() }
    }

    async fn add_endpoint(
        &mut self,
        toolbox: &Toolbox,
        caller: &Caller,
        endpoints: &AvailableEndpoints,
        tool: &ManifestTool,
    ) -> Result<(), Error> {
        let (target, more, own_schema) = match tool.endpoint().ok_or_else(Error::internal)? {
            Endpoint::Dataset(name) => {
                let more = match dataset_tools::described(&toolbox.datasets, caller, name).await {
                    Ok(described) => format!("\n\nIt queries this dataset: {described}"),
                    Err(error) if error.kind == ErrorKind::Forbidden => "\n\nThis user may not use it.".to_owned(),
                    Err(error) => return Err(error),
                };
                (Target::Dataset(name.to_owned()), more, definitions::input_of_one_dataset())
            }
            Endpoint::Tool(name) => {
                let shown = toolbox.visible_in(caller, &endpoints.tools);
                let Some(declared) = shown.into_iter().find(|declared| declared.name == name) else {
                    // The agent runs without a tool that its user may not call, but not without one that is down.
                    return endpoints.has(Endpoint::Tool(name)).map(drop).ok_or_else(Error::unavailable);
                };
                let own_schema = serde_json::from_str(&declared.input_schema_json).unwrap_or_default();
                (Target::Tool(name.to_owned()), String::new(), own_schema)
            }
        };
        let validator = tool.validator().map_err(|_| Error::internal())?;
        let binding =
            ToolBinding { target, narrowing: tool.input_schema.as_ref().map(Value::to_string).zip(validator) };
        let input = schema::for_strict_clients(tool.input_schema.as_ref().unwrap_or(&own_schema));
        self.add(&tool.name, format!("{}{more}", tool.description), &input.into(), binding);
        Ok(())
    }

    fn add(&mut self, name: &str, description: String, input: &Value, binding: ToolBinding) {
        self.start.tools.push(wire::Tool { name: name.to_owned(), description, input_schema_json: input.to_string() });
        self.bindings.insert(name.to_owned(), binding);
    }
}
