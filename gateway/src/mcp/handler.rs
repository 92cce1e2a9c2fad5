//! The server as rmcp sees it.

use std::sync::{Arc, Mutex, PoisonError};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ClientCapabilities, Implementation,
    InitializeRequestParams, InitializeResult, InputResponses, ListToolsResult, PaginatedRequestParams,
    ProtocolVersion, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};

use cortex_host_core::identity::Caller;
use cortex_host_core::runs::{Runner, delegate_definition};
use cortex_host_core::toolbox::{Effect, ToolDefinition};
use cortex_host_core::{Error, Host};

const INSTRUCTIONS: &str = "Everything here runs as the signed-in user, and shows only what they may see. To answer from \
                            data, call list_datasets, then describe_dataset, then query_dataset. Let the query filter, \
                            group and sum, since an answer has a limited number of rows.";

const ORCHESTRATOR_INSTRUCTIONS: &str = "Each tool gives a task to one of the project's agents, which acts as the signed-in \
                                         user and answers in text. An agent remembers nothing between tasks.";

/// Each request carries its [`Caller`].
#[derive(Clone)]
pub(super) enum Handler {
    /// The datasets and the application's tools.
    Project(Arc<Host>),
    /// The server with one `delegate_to_` tool for each agent.
    Orchestrator(Arc<Runner>),
}

/// A message that rmcp has checked, and leaves to the gateway to answer.
pub(super) enum AcceptedMessage {
    Call(Call),
    /// The `initialize` of a client that needs a session's id: to be asked questions, or to cancel a run.
    Session {
        can_ask: bool,
    },
}

pub(super) struct Call {
    pub(super) name: String,
    /// Whether it is of revision 2026-07-28 or later, which has neither sessions nor requests from the server.
    pub(super) is_stateless: bool,
    pub(super) can_ask: bool,
    pub(super) state: Option<String>,
    pub(super) responses: InputResponses,
}

/// Travels with the request, and brings back what was accepted.
#[derive(Clone, Default)]
pub(super) struct AcceptedSlot(Arc<Mutex<Option<AcceptedMessage>>>);

impl AcceptedSlot {
    pub(super) fn take(&self) -> Option<AcceptedMessage> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    fn fill(context: &RequestContext<RoleServer>, accepted: AcceptedMessage) {
        if let Some(Self(slot)) = carried(context) {
            *slot.lock().unwrap_or_else(PoisonError::into_inner) = Some(accepted);
        }
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let config = ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("cortex-host", env!("CARGO_PKG_VERSION")));
        match self {
            Self::Project(host) if !host.datasets.exist() => config,
            Self::Project(_) => config.with_instructions(INSTRUCTIONS),
            Self::Orchestrator(_) => config.with_instructions(ORCHESTRATOR_INSTRUCTIONS),
        }
    }

    async fn initialize(
        &self,
        request: InitializeRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<InitializeResult, ErrorData> {
        let can_ask = can_ask(&request.capabilities);
        if can_ask || matches!(self, Self::Orchestrator(_)) {
            AcceptedSlot::fill(&context, AcceptedMessage::Session { can_ask });
        }
        self.negotiate_initialize(&request)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let failed = |error: Error| ErrorData::internal_error(error.detail, None);
        let caller = carried::<Caller>(&context).ok_or_else(|| failed(Error::internal()))?;
        let tools = match self {
            Self::Project(host) => host.toolbox.definitions(caller).await,
            Self::Orchestrator(runner) => {
                let roster = runner.agents().roster(caller).await.map_err(failed)?;
                roster.iter().map(|agent| delegate_definition(&agent.manifest)).collect()
            }
        };
        Ok(ListToolsResult::with_all_items(tools.into_iter().map(encoded).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let version = context.protocol_version();
        let is_stateless = version.is_some_and(|version| version.as_str() >= ProtocolVersion::V_2026_07_28.as_str());
        let call = Call {
            name: request.name.into_owned(),
            is_stateless,
            can_ask: is_stateless && context.client_capabilities().as_ref().is_some_and(can_ask),
            state: request.request_state,
            responses: request.input_responses.unwrap_or_default(),
        };
        AcceptedSlot::fill(&context, AcceptedMessage::Call(call));
        Ok(CallToolResult::default().into())
    }
}

fn carried<T: Send + Sync + 'static>(context: &RequestContext<RoleServer>) -> Option<&T> {
    context.extensions.get::<http::request::Parts>()?.extensions.get()
}

/// A client that names no mode of elicitation has forms.
fn can_ask(client: &ClientCapabilities) -> bool {
    client.elicitation.as_ref().is_some_and(|modes| modes.form.is_some() || modes.url.is_none())
}

fn encoded(definition: ToolDefinition) -> Tool {
    let hints = ToolAnnotations::new().read_only(definition.effect != Effect::Writes);
    let hints = match definition.effect {
        Effect::ReadsDatasets => hints.idempotent(true).open_world(false),
        effect => hints.destructive(effect == Effect::Writes),
    };
    let mut tool = Tool::new(definition.name, definition.description, definition.input_schema).with_annotations(hints);
    tool.title = definition.title;
    tool
}
