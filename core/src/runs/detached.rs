//! Runs for a client that ends its request at each question, as MCP 2026-07-28 does.
//!
//! Its next request may reach another gateway. So the run goes on by itself, and leaves each update in the ops store.

use std::time::Duration;

use cortex_host_ops::RunStore;
use cortex_host_telemetry::in_current_trace;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::delegate::Delegation;
use super::run::RunEvent;
use super::runner::{RunHandle, RunRequest, Runner};
use crate::error::Error;
use crate::identity::{Approver, Caller};
use crate::toolbox::{APPROVAL_TIMEOUT, ApprovalRequest, POLL_INTERVAL};

/// Added to the run's timeout, for its gateway to store the last update.
const HANDOVER_GRACE: Duration = Duration::from_secs(15);

/// A run looks for its answer five times a second, so one that has not taken it by then has lost its gateway.
const TAKEN_WITHIN: Duration = Duration::from_secs(5);

/// The events of a run that a client has to act on.
#[derive(Deserialize, Serialize)]
pub enum RunUpdate {
    /// The run waits until the person has answered this.
    NeedsApproval(ApprovalRequest),
    /// The answer, or why there is none.
    Ended(Result<String, Error>),
}

impl RunHandle {
    /// Waits for the next update, and skips the progress in between.
    pub async fn next_update(&mut self) -> RunUpdate {
        loop {
            match self.next().await {
                RunEvent::NeedsApproval(request) => return RunUpdate::NeedsApproval(request),
                RunEvent::Ended(outcome) => return RunUpdate::Ended(outcome),
                RunEvent::CallBegan { .. } | RunEvent::CallEnded { .. } => {}
            }
        }
    }
}

impl Runner {
    /// Starts a run, and returns its first update. From a request for approval on, it goes on without its caller.
    pub async fn start_detachable(
        &self,
        caller: Caller,
        delegation: Delegation,
        can_ask: bool,
    ) -> Result<BoxFuture<'static, RunUpdate>, Error> {
        let agent = Some(self.agents().find(&caller, &delegation.agent).await?);
        let approver = approver_of(&caller, &delegation)?;
        let request = RunRequest { caller, agent, task: delegation.task, history: Vec::new(), can_ask };
        let mut run = self.start_for(Some(approver.clone()), request);
        let store = self.dependencies.store.clone();
        let first = in_current_trace(async move {
            let update = run.next_update().await;
            if let RunUpdate::NeedsApproval(request) = &update {
                tokio::spawn(in_current_trace(hand_over(run, store, approver, request.ticket.clone())));
            }
            update
        });
        Ok(first.boxed())
    }

    /// Gives such a run the person's answer, and returns its next update.
    pub async fn resume(
        &self,
        caller: &Caller,
        delegation: &Delegation,
        ticket: &str,
        is_yes: bool,
    ) -> Result<BoxFuture<'static, RunUpdate>, Error> {
        self.agents().find(caller, &delegation.agent).await?;
        let approver = approver_of(caller, delegation)?;
        let store = self.dependencies.store.clone();
        let is_awaited = store.answer_approval(&approver.0, ticket, is_yes).await?;
        let timeout = if is_awaited { self.timeout() + HANDOVER_GRACE } else { Duration::ZERO };
        let update = take_over(store, approver, ticket.to_owned(), timeout);
        Ok(update.map(|taken| taken.unwrap_or_else(|error| RunUpdate::Ended(Err(error)))).boxed())
    }
}

/// The ticket comes back with a repeat of the whole call, and must count for no other call.
fn approver_of(caller: &Caller, Delegation { agent, task }: &Delegation) -> Result<Approver, Error> {
    let Approver(own) = caller.approver().ok_or_else(Error::internal)?;
    Ok(Approver(format!("{own} {agent} {task}")))
}

async fn hand_over(mut run: RunHandle, store: RunStore, approver: Approver, mut ticket: String) {
    loop {
        let update = run.next_update().await;
        let message = serde_json::to_string(&update).unwrap_or_default();
        if let Err(error) = store.hand_over(&handover_key(&approver, &ticket), &message, APPROVAL_TIMEOUT).await {
            return tracing::error!(%error, "a run's update cannot be left for its client, so it ends");
        }
        let RunUpdate::NeedsApproval(next) = update else { return };
        ticket = next.ticket;
    }
}

async fn take_over(store: RunStore, approver: Approver, ticket: String, timeout: Duration) -> Result<RunUpdate, Error> {
    const GONE: &str = "No run is waiting for this answer. The ledger in the console shows what the last one did.";
    let key = handover_key(&approver, &ticket);
    let start = Instant::now();
    let mut is_taken = false;
    loop {
        if let Some(update) = store.take_over(&key).await? {
            return serde_json::from_str(&update).map_err(|_| Error::internal());
        }
        let is_due = !is_taken && start.elapsed() > TAKEN_WITHIN;
        if start.elapsed() >= timeout || is_due && store.withdraw_approval(&approver.0, &ticket).await? {
            return Err(Error::not_found(GONE));
        }
        is_taken |= is_due;
        sleep(POLL_INTERVAL).await;
    }
}

fn handover_key(Approver(approver): &Approver, ticket: &str) -> String {
    serde_json::json!([approver, ticket]).to_string()
}
