//! The gateway's side of a run: it follows the agent service, makes each tool call as the caller, and keeps the ledger.

mod ledger;
mod places;
mod tools;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use cortex_host_ops::random;
use cortex_host_proto::agent::v1::run_response::Event as Said;
use cortex_host_proto::agent::v1::{self as wire, Verdict};
use cortex_host_telemetry::in_current_trace;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::StatusCode;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tracing::Instrument;
use tracing::field::Empty;

use self::ledger::Ledger;
pub(super) use self::places::Places;
use super::kit::Kit;
use super::services::Line;
use super::{Agent, Agents};
use crate::approval::Asked;
use crate::calls::Caller;
use crate::refusal::Refusal;

const ORCHESTRATOR: &str = "orchestrator";
const REVOKED: &str = "revoked";
const MAX_TASK_BYTES: usize = 64 * 1024;

/// How long after its timeout a run is given up, if the service has not ended it.
const GRACE: Duration = Duration::from_secs(5);

/// What a person wants done.
pub(crate) struct Errand {
    pub(crate) caller: Caller,
    /// Without one, the orchestrator.
    pub(crate) agent: Option<Agent>,
    pub(crate) task: String,
    pub(crate) history: Vec<wire::Exchange>,
    /// Who may answer a question about a tool, if the person can be asked at all.
    pub(crate) approver: Option<String>,
}

pub(crate) enum Event {
    /// A delegate's calls begin and end within the call that delegated to it.
    CallBegan {
        name: String,
        input: String,
    },
    CallEnded {
        is_error: bool,
    },
    Asks(Asked),
    /// The last.
    Ended(Result<String, Refusal>),
}

/// A run in progress. Dropping it ends the run.
pub(crate) struct Running {
    events: mpsc::Receiver<Event>,
    _task: JoinSet<()>,
}

/// What a run shares with its delegates.
struct Context {
    agents: Arc<Agents>,
    caller: Caller,
    approver: Option<String>,
    events: mpsc::Sender<Event>,
    /// The tool of each call that was made and does more than read.
    changers: Mutex<Vec<String>>,
}

/// All that a run's handle stands for. The process that holds the handle has none of it.
struct Run<'r> {
    context: &'r Context,
    handle: String,
    kit: Kit,
    /// The context's, with the agent named as the means.
    caller: Caller,
    ledger: Ledger,
    /// Why the caller may not go on.
    cut_off: Option<Refusal>,
}

impl Agents {
    pub(crate) fn run(self: &Arc<Self>, errand: Errand) -> Running {
        let Errand { caller, agent, task, history, approver } = errand;
        let ((events, received), mut tasks) = (mpsc::channel(16), JoinSet::new());
        let context = Context { agents: Arc::clone(self), caller, approver, events, changers: Mutex::default() };
        tasks.spawn(in_current_trace(async move {
            let outcome = async {
                let _place = context.agents.places.take(&context.caller.person)?;
                context.conduct(agent, task, history).await
            };
            context.tell(Event::Ended(outcome.await)).await;
        }));
        Running { events: received, _task: tasks }
    }
}

impl Running {
    pub(crate) async fn next(&mut self) -> Event {
        self.events.recv().await.unwrap_or_else(|| Event::Ended(Err(Refusal::internal())))
    }
}

impl Context {
    fn changers(&self) -> MutexGuard<'_, Vec<String>> {
        self.changers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn tell(&self, event: Event) {
        // With no listener, this task is about to be dropped.
        let _ = self.events.send(event).await;
    }

    fn conduct(
        &self,
        agent: Option<Agent>,
        task: String,
        history: Vec<wire::Exchange>,
    ) -> BoxFuture<'_, Result<String, Refusal>> {
        let name = agent.as_ref().map_or(ORCHESTRATOR, |agent| &agent.manifest.name).to_owned();
        let span = tracing::info_span!(
            "agent",
            otel.name = format!("invoke_agent {name}"),
            otel.status_code = Empty,
            gen_ai.operation.name = "invoke_agent",
            gen_ai.agent.name = name,
            cortex.verdict = Empty,
        );
        let conduct = async move {
            if task.trim().is_empty() || task.len() > MAX_TASK_BYTES {
                return Err(Refusal::invalid(format!("Say what to do, in at most {} KiB.", MAX_TASK_BYTES / 1024)));
            }
            let Self { agents, caller, .. } = self;
            let kit = match agent {
                Some(agent) => Kit::of_agent(agents, caller, agent).await?,
                None => Kit::of_orchestrator(agents, caller).await?,
            };
            let (handle, timeout_ms) = (random::<24>(), agents.timeout.as_millis().max(1) as u32);
            let start =
                wire::Start { handle: handle.clone(), task: task.clone(), history, timeout_ms, ..kit.start.clone() };
            let line = agents.services.start(start).await.map_err(|status| match status.code() {
                tonic::Code::ResourceExhausted => Refusal::unavailable().adding("Too many agents are at work."),
                _ => status.into(),
            })?;
            let ledger = Ledger::open(&agents.calls.ops, caller, &kit, task).await?;
            let client =
                format!("agent {name}{}{}", if caller.client.is_empty() { "" } else { " for " }, caller.client);
            let caller = Caller { client, ..caller.clone() };
            Run { context: self, handle, kit, caller, ledger, cut_off: None }.finish(line).await
        };
        let noted = conduct.inspect(|outcome| {
            _ = tracing::Span::current().record("otel.status_code", outcome.is_err().then_some("error"))
        });
        noted.instrument(span).boxed()
    }
}

impl Run<'_> {
    async fn finish(mut self, line: Line) -> Result<String, Refusal> {
        let earlier_changers = self.context.changers().len();
        let followed = tokio::time::timeout(self.context.agents.timeout + GRACE, self.follow(line)).await;
        let failed = |reason: &str| wire::Outcome {
            verdict: Verdict::Failed.into(),
            reason: reason.to_owned(),
            ..Default::default()
        };
        let outcome =
            followed.unwrap_or_else(|_| Err("it did not end the run in time".to_owned())).unwrap_or_else(|cause| {
                tracing::error!(cause, "the agent service failed in a run");
                failed("The agent service was lost during the run.")
            });
        // The answer may quote rows, so it is neither given nor kept for someone who has lost their access meanwhile.
        self.check_caller().await;
        let (verdict, outcome) = match &self.cut_off {
            Some(refusal) if refusal.status == StatusCode::FORBIDDEN => (REVOKED, failed(&refusal.detail)),
            Some(refusal) => (ledger::spelling(Verdict::Failed), failed(&refusal.detail)),
            None => (ledger::spelling(outcome.verdict()), outcome),
        };
        tracing::Span::current().record("cortex.verdict", verdict);
        self.ledger.close(verdict, &outcome).await;
        if matches!(outcome.verdict(), Verdict::Answered | Verdict::Grounded | Verdict::Verified) {
            return Ok(outcome.answer);
        }
        let refusal = Refusal { status: StatusCode::UNPROCESSABLE_ENTITY, kind: verdict, detail: outcome.reason };
        let changers: BTreeSet<_> = self.context.changers().iter().skip(earlier_changers).cloned().collect();
        Err(match Vec::from_iter(changers).join(", ") {
            none if none.is_empty() => refusal,
            tools => refusal.adding(&format!("It had called {tools}, which may have taken effect.")),
        })
    }

    /// Brings the caller's claims up to date. Says false once their access has ended, or cannot be confirmed.
    async fn check_caller(&mut self) -> bool {
        if self.cut_off.is_none() {
            match self.context.agents.calls.still(&self.caller).await {
                Ok(caller) => self.caller = caller,
                Err(refusal) => self.cut_off = Some(refusal),
            }
        }
        self.cut_off.is_none()
    }

    /// Fails with a cause for the log.
    async fn follow(&mut self, Line { results, mut events }: Line) -> Result<wire::Outcome, String> {
        let mut heard = events.message().await;
        loop {
            match heard.map_err(|status| status.message().to_owned())?.and_then(|response| response.event) {
                Some(Said::Usage(usage)) => self.ledger.count(usage),
                Some(Said::ToolCall(_)) if !self.check_caller().await => return Ok(wire::Outcome::default()),
                Some(Said::ToolCall(call)) if call.handle == self.handle => tokio::select! {
                    result = self.call(call) => drop(results.send(result).await),
                    // The run has ended, so the call must not go on, least of all wait for an approval.
                    interruption = events.message() => {
                        heard = interruption;
                        continue;
                    }
                },
                Some(Said::Outcome(outcome)) => return Ok(outcome),
                _ => return Err("it broke off, or gave a handle that is not the run's".to_owned()),
            }
            heard = events.message().await;
        }
    }
}
