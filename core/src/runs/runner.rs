//! Starts runs, and reads the ledger.

use std::sync::Arc;
use std::time::Duration;

use cortex_host_ops::{LedgerEntry, RunStore};
use cortex_host_proto::agent::v1::Exchange;
use cortex_host_telemetry::in_current_trace;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::limiter::RunLimiter;
use super::run::{Context, Dependencies, RunEvent};
use crate::agents::{Agent, AgentSettings, Agents};
use crate::audit::LogPage;
use crate::error::Error;
use crate::identity::{Approver, Caller};
use crate::toolbox::Toolbox;
use crate::upstream::AgentServices;

/// Older exchanges of a chat are left out.
const MAX_HISTORY_BYTES: usize = 128 * 1024;

/// Stands for those exchanges, or the model would take the rest for the whole chat.
const LEFT_OUT: [&str; 2] =
    ["[The earlier part of this chat is left out here.]", "If a question needs that part, I will say that I lack it."];

/// Runs agents.
pub struct Runner {
    pub(super) dependencies: Arc<Dependencies>,
    limiter: Arc<RunLimiter>,
}

/// What a person wants done.
pub struct RunRequest {
    /// The user that the run acts as.
    pub caller: Caller,
    /// `None` runs the orchestrator.
    pub agent: Option<Agent>,
    /// What to do.
    pub task: String,
    /// The chat so far, oldest first.
    pub history: Vec<Exchange>,
    /// Whether the client can show the person a request for approval.
    pub can_ask: bool,
}

/// A run in progress. Dropping it ends the run.
pub struct RunHandle {
    events: mpsc::Receiver<RunEvent>,
    _task: JoinSet<()>,
}

impl Runner {
    pub(crate) fn new(
        settings: &AgentSettings,
        agents: Arc<Agents>,
        toolbox: Arc<Toolbox>,
        services: AgentServices,
        store: RunStore,
    ) -> Self {
        Self {
            dependencies: Arc::new(Dependencies { agents, toolbox, services, store, timeout: settings.timeout }),
            limiter: Arc::new(RunLimiter::new(settings.max_runs_per_user)),
        }
    }

    /// The agents that it can run.
    pub fn agents(&self) -> &Agents {
        &self.dependencies.agents
    }

    /// Starts a run. A refusal comes as its only event.
    pub fn start(&self, request: RunRequest) -> RunHandle {
        let approver = request.caller.approver();
        self.start_for(approver, request)
    }

    /// The caller's own runs, newest first. An admin gets everyone's, but none of the text of another's: it may quote rows.
    pub async fn ledger(&self, caller: &Caller, page: LogPage<'_>) -> Result<Vec<LedgerEntry>, Error> {
        let mut entries = self.dependencies.store.ledger(page.filter_for(caller), page.size).await?;
        for LedgerEntry { record, .. } in entries.iter_mut().filter(|entry| !entry.person.is(&caller.person)) {
            let inputs = record.calls.iter_mut().map(|call| &mut call.input);
            inputs.chain([&mut record.task, &mut record.answer, &mut record.review]).for_each(String::clear);
        }
        Ok(entries)
    }

    pub(super) fn timeout(&self) -> Duration {
        self.dependencies.timeout
    }

    pub(super) fn start_for(&self, approver: Option<Approver>, request: RunRequest) -> RunHandle {
        let RunRequest { caller, agent, task, history, can_ask } = request;
        let (sender, events) = mpsc::channel(16);
        let context = Context::new(Arc::clone(&self.dependencies), caller, approver.filter(|_| can_ask), sender);
        let limiter = Arc::clone(&self.limiter);
        let mut tasks = JoinSet::new();
        tasks.spawn(in_current_trace(async move {
            let outcome = async {
                let _permit = limiter.acquire(&context.caller.person)?;
                context.run(agent, task, recent(history)).await
            };
            context.emit(RunEvent::Ended(outcome.await)).await;
        }));
        RunHandle { events, _task: tasks }
    }
}

impl RunHandle {
    /// Waits for the next event. There is none after [`RunEvent::Ended`].
    pub async fn next(&mut self) -> RunEvent {
        self.events.recv().await.unwrap_or_else(|| RunEvent::Ended(Err(Error::internal())))
    }
}

fn recent(mut history: Vec<Exchange>) -> Vec<Exchange> {
    let mut bytes = 0;
    let last_left_out = history.iter().rposition(|exchange| {
        bytes += exchange.question.len() + exchange.answer.len();
        bytes > MAX_HISTORY_BYTES
    });
    if let Some(last) = last_left_out {
        let [question, answer] = LEFT_OUT.map(str::to_owned);
        history.splice(..=last, [Exchange { question, answer }]);
    }
    history
}
