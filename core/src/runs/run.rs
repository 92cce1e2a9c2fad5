//! One run: follows the agent service, makes each tool call as the caller, and keeps the ledger.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use cortex_host_ops::{RunStore, random};
use cortex_host_proto::agent::v1 as wire;
use cortex_host_proto::agent::v1::run_response::Event;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::mpsc;
use tracing::field::Empty;
use tracing::{Instrument, Span};

use super::delegate::Delegation;
use super::ledger::LedgerWriter;
use super::toolset::{Target, Toolset};
use crate::agents::{Agent, Agents};
use crate::error::{Error, ErrorKind};
use crate::identity::{Approver, Caller};
use crate::json::Json;
use crate::toolbox::{Approval, ApprovalRequest, Endpoint, Origin, Outcome, ToolCall, Toolbox, input};
use crate::upstream::{AgentServices, RunStream};
use crate::verdict::Verdict;

const ORCHESTRATOR: &str = "orchestrator";
const MAX_TASK_BYTES: usize = 64 * 1024;

/// More than the service gives the model, so that the service still tells the model that a result was cut.
const MAX_RESULT_BYTES: usize = 128 * 1024;

/// How long after its timeout a run is given up, if the service has not ended it.
const GRACE: Duration = Duration::from_secs(5);

/// What happens in a run.
#[derive(Debug)]
pub enum RunEvent {
    /// A delegate's calls begin and end within the call that delegated to it.
    CallBegan {
        /// The tool's name for the model.
        name: String,
        /// As the model wrote it.
        input: String,
    },
    /// The innermost call that has begun has ended.
    CallEnded {
        /// Whether it was refused or failed.
        is_error: bool,
    },
    /// The run waits until the person has answered this.
    NeedsApproval(ApprovalRequest),
    /// The answer, or why there is none.
    Ended(Result<String, Error>),
}

/// What all runs use.
pub(super) struct Dependencies {
    pub(super) agents: Arc<Agents>,
    pub(super) toolbox: Arc<Toolbox>,
    pub(super) services: AgentServices,
    pub(super) store: RunStore,
    /// The time limit of one run.
    pub(super) timeout: Duration,
}

/// What a run shares with its delegates.
pub(super) struct Context {
    dependencies: Arc<Dependencies>,
    pub(super) caller: Caller,
    /// `None` if the person cannot be asked.
    approver: Option<Approver>,
    events: mpsc::Sender<RunEvent>,
    /// The tool of each call that was sent and is not read-only.
    writes: Mutex<Vec<String>>,
}

struct Run<'r> {
    context: &'r Context,
    /// The random id by which the sandboxed process refers to this run. It holds nothing else.
    handle: String,
    toolset: Toolset,
    /// The context's caller with current claims, and with the agent named as their client.
    caller: Caller,
    ledger: LedgerWriter,
    /// Set once the caller's access has ended, or cannot be confirmed.
    access_error: Option<Error>,
}

impl Context {
    pub(super) fn new(
        dependencies: Arc<Dependencies>,
        caller: Caller,
        approver: Option<Approver>,
        events: mpsc::Sender<RunEvent>,
    ) -> Self {
        Self { dependencies, caller, approver, events, writes: Mutex::default() }
    }

    pub(super) async fn emit(&self, event: RunEvent) {
        // With no listener, this task is about to be dropped.
        let _ = self.events.send(event).await;
    }

    /// Runs an agent, or without one the orchestrator. It is boxed because a delegate's run recurs to here.
    pub(super) fn run(
        &self,
        agent: Option<Agent>,
        task: String,
        history: Vec<wire::Exchange>,
    ) -> BoxFuture<'_, Result<String, Error>> {
        let name = agent.as_ref().map_or(ORCHESTRATOR, |agent| &agent.manifest.name).to_owned();
        let span = tracing::info_span!(
            "agent",
            otel.name = format!("invoke_agent {name}"),
            otel.status_code = Empty,
            gen_ai.operation.name = "invoke_agent",
            gen_ai.agent.name = name,
            cortex.verdict = Empty,
        );
        let run = async move {
            let outcome = self.start_and_finish(&name, agent, task, history).await;
            Span::current().record("otel.status_code", outcome.is_err().then_some("error"));
            outcome
        };
        run.instrument(span).boxed()
    }

    async fn start_and_finish(
        &self,
        name: &str,
        agent: Option<Agent>,
        task: String,
        history: Vec<wire::Exchange>,
    ) -> Result<String, Error> {
        if task.trim().is_empty() || task.len() > MAX_TASK_BYTES {
            return Err(Error::invalid(format!("Say what to do, in at most {} KiB.", MAX_TASK_BYTES / 1024)));
        }
        let Dependencies { agents, toolbox, services, store, timeout } = &*self.dependencies;
        let toolset = match agent {
            Some(agent) => Toolset::of_agent(agents, toolbox, &self.caller, agent).await?,
            None => Toolset::of_orchestrator(agents, toolbox, &self.caller).await?,
        };
        let handle = random::<24>();
        let timeout_ms = timeout.as_millis().max(1) as u32;
        let start =
            wire::Start { handle: handle.clone(), task: task.clone(), history, timeout_ms, ..toolset.start.clone() };
        let stream = services.start(start).await.map_err(|status| match status.code() {
            tonic::Code::ResourceExhausted => Error::unavailable().adding("Too many agents are at work."),
            _ => status.into(),
        })?;
        let ledger = LedgerWriter::open(store, &self.caller, &toolset, task).await?;
        let on_behalf = self.caller.client.as_ref().map(|client| format!(" for {client}")).unwrap_or_default();
        let caller = self.caller.clone().through(format!("agent {name}{on_behalf}"));
        Run { context: self, handle, toolset, caller, ledger, access_error: None }.finish(stream).await
    }

    fn writes(&self) -> MutexGuard<'_, Vec<String>> {
        self.writes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Run<'_> {
    async fn finish(mut self, stream: RunStream) -> Result<String, Error> {
        let earlier_writes = self.context.writes().len();
        let followed = tokio::time::timeout(self.context.dependencies.timeout + GRACE, self.follow(stream)).await;
        let failed = |reason: &str| wire::Outcome { reason: reason.to_owned(), ..Default::default() };
        let followed = followed.unwrap_or_else(|_| Err("it did not end the run in time".to_owned()));
        let outcome = followed.unwrap_or_else(|cause| {
            tracing::error!(cause, "the agent service failed in a run");
            failed("The agent service was lost during the run.")
        });
        // The answer may quote rows, so it is neither given nor kept for someone who has lost their access meanwhile.
        self.recheck_caller().await;
        let (verdict, outcome) = match &self.access_error {
            Some(error) if error.kind == ErrorKind::Forbidden => (Verdict::Revoked, failed(&error.detail)),
            Some(error) => (Verdict::Failed, failed(&error.detail)),
            None => (outcome.verdict().into(), outcome),
        };
        Span::current().record("cortex.verdict", verdict.name());
        self.ledger.close(verdict, &outcome).await;
        if verdict.gives_answer() {
            return Ok(outcome.answer);
        }
        let error = Error::new(ErrorKind::NoAnswer(verdict), outcome.reason);
        let writes: BTreeSet<_> = self.context.writes().iter().skip(earlier_writes).cloned().collect();
        Err(match Vec::from_iter(writes).join(", ") {
            none if none.is_empty() => error,
            tools => error.adding(&format!("It had called {tools}, which may have taken effect.")),
        })
    }

    /// Brings the caller's claims up to date. Returns false once their access has ended, or cannot be confirmed.
    async fn recheck_caller(&mut self) -> bool {
        if self.access_error.is_none() {
            match self.context.dependencies.toolbox.authenticator.recheck(&self.caller).await {
                Ok(caller) => self.caller = caller,
                Err(error) => self.access_error = Some(error),
            }
        }
        self.access_error.is_none()
    }

    /// Fails with a cause for the log.
    async fn follow(&mut self, RunStream { results, mut events }: RunStream) -> Result<wire::Outcome, String> {
        let mut received = events.message().await;
        loop {
            match received.map_err(|status| status.message().to_owned())?.and_then(|response| response.event) {
                Some(Event::Usage(usage)) => self.ledger.count(usage),
                Some(Event::ToolCall(_)) if !self.recheck_caller().await => return Ok(wire::Outcome::default()),
                Some(Event::ToolCall(call)) if call.handle == self.handle => tokio::select! {
                    result = self.record_call(call) => drop(results.send(result).await),
                    // The run has ended, so the call must not go on, least of all wait for an approval.
                    interruption = events.message() => {
                        received = interruption;
                        continue;
                    }
                },
                Some(Event::Outcome(outcome)) => return Ok(outcome),
                _ => return Err("it broke off, or gave a handle that is not the run's".to_owned()),
            }
            received = events.message().await;
        }
    }

    /// Makes a call, with its span, its events and its place in the ledger.
    async fn record_call(&mut self, wire::ToolCall { name, input_json, .. }: wire::ToolCall) -> wire::ToolResult {
        let (name, input_json) = self.toolset.overflow.inner_call(&name, &input_json).unwrap_or((name, input_json));
        // A name that the model has made up could quote a user's rows.
        let known_name = self.toolset.find(&name).map_or("", |_| name.as_str());
        let span = tracing::info_span!(
            "tool",
            otel.name = format!("execute_tool {known_name}").trim_end(),
            gen_ai.operation.name = "execute_tool",
            gen_ai.tool.name = known_name,
            "error.type" = Empty,
            cortex.dataset = Empty,
            cortex.row_count = Empty,
        );
        let recorded = self.ledger.begin_call(known_name, &input_json).await;
        self.context.emit(RunEvent::CallBegan { name: format!("{name:.100}"), input: input_json.clone() }).await;
        let outcome = match recorded {
            Ok(()) => self.call(&name, &input_json).instrument(span.clone()).await,
            Err(error) => Err(error),
        };
        let error_code = outcome.as_ref().err().map(|error| error.kind.code());
        span.record("error.type", error_code);
        self.ledger.end_call(error_code.unwrap_or("ok"));
        self.context.emit(RunEvent::CallEnded { is_error: outcome.is_err() }).await;
        let mut text = outcome.unwrap_or_else(|error| error.detail);
        text.truncate(text.floor_char_boundary(MAX_RESULT_BYTES));
        wire::ToolResult { text, is_error: error_code.is_some() }
    }

    async fn call(&self, name: &str, input_json: &str) -> Result<String, Error> {
        let binding = self.toolset.find(name)?;
        let parsed = Json::parse_body(input_json.as_bytes())?;
        parsed.expect_object("body")?;
        if let Some((schema, validator)) = &binding.narrowing {
            input::check(input_json, &parsed, schema, validator)?;
            // The schema would see nothing of a query that is written as a string.
            if matches!((&binding.target, parsed.get("query")), (Target::Dataset(_), Some(Json::Text(_)))) {
                return Err(Error::invalid("Send the query as an object, not as a string."));
            }
        }
        match &binding.target {
            Target::Dataset(dataset) => self.invoke(name, Endpoint::Dataset(dataset), input_json).await,
            Target::Tool(tool) => self.invoke(name, Endpoint::Tool(tool), input_json).await,
            Target::Agent(agent) => {
                let Delegation { task, .. } = Delegation::read(name, input_json)?;
                let agent = self.context.dependencies.agents.find(&self.caller, agent).await?;
                self.context.run(Some(agent), task, Vec::new()).await
            }
            Target::Overflow => self.toolset.overflow.answer(name, input_json),
        }
    }

    async fn invoke(&self, name: &str, endpoint: Endpoint<'_>, input_json: &str) -> Result<String, Error> {
        let Context { dependencies, approver, .. } = self.context;
        let note_write = || self.context.writes().push(name.to_owned());
        let origin = Origin::Agent(self.toolset.agent.as_deref().unwrap_or(ORCHESTRATOR));
        let mut call = ToolCall::new(endpoint, input_json, origin);
        call.approver = approver.as_ref();
        call.on_write = Some(&note_write);
        let approval = if approver.is_some() { Approval::Request } else { Approval::Unavailable };
        let request = match dependencies.toolbox.invoke(&self.caller, call, approval).await? {
            Outcome::Done(output) => return Ok(output),
            Outcome::NeedsApproval(request) => request,
        };
        let ticket = request.ticket.clone();
        self.context.emit(RunEvent::NeedsApproval(request)).await;
        dependencies.toolbox.invoke(&self.caller, call, Approval::Await(&ticket)).await?.into_output()
    }
}
