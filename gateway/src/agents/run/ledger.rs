//! One run's entry in the ledger. A run that is dropped is recorded as cancelled.

use std::time::Instant;

use cortex_host_ops::{Ops, RunRecord, ToolUse};
use cortex_host_proto::agent::v1::{Outcome, Usage, Verdict};
use cortex_host_telemetry::trace_id;

use crate::agents::kit::Kit;
use crate::calls::Caller;
use crate::refusal::Refusal;

const CANCELLED: &str = "cancelled";
const UNFINISHED: &str = "unfinished";

pub(super) struct Ledger {
    ops: Ops,
    /// Taken when the entry is written for the last time.
    id: Option<i64>,
    record: RunRecord,
    start: Instant,
}

impl Ledger {
    pub(super) async fn open(ops: &Ops, caller: &Caller, kit: &Kit, task: String) -> Result<Self, Refusal> {
        let (client, trace_id, start) = (caller.client.clone(), trace_id().unwrap_or_default(), Instant::now());
        let record = RunRecord { version: kit.version, client, trace_id, task, ..RunRecord::default() };
        let id = ops.begin_run(&caller.person, &kit.agent, &record).await?;
        Ok(Self { ops: ops.clone(), id: Some(id), record, start })
    }

    pub(super) fn count(&mut self, usage: Usage) {
        self.record.input_tokens += u64::from(usage.input_tokens);
        self.record.output_tokens += u64::from(usage.output_tokens);
    }

    /// It is written before the call is made, so that the entry has it even if the gateway stops.
    pub(super) async fn begin_call(&mut self, name: &str, input: &str) -> Result<(), Refusal> {
        self.record.calls.push(ToolUse {
            name: name.to_owned(),
            input: input.to_owned(),
            outcome: UNFINISHED.to_owned(),
        });
        self.record.milliseconds = self.start.elapsed().as_millis() as u64;
        Ok(self.ops.update_run(self.id.ok_or_else(Refusal::internal)?, &self.record).await?)
    }

    pub(super) fn end_call(&mut self, outcome: &str) {
        if let Some(call) = self.record.calls.last_mut() {
            outcome.clone_into(&mut call.outcome);
        }
    }

    pub(super) async fn close(&mut self, verdict: &str, outcome: &Outcome) {
        let Outcome { answer, reason, review, .. } = outcome.clone();
        (self.record.answer, self.record.reason, self.record.review) = (answer, reason, review);
        if let Some(write) = self.last_write(verdict) {
            // As a task, it is finished even if the caller leaves now.
            let _ = tokio::spawn(write).await;
        }
    }

    fn last_write(&mut self, verdict: &str) -> Option<impl Future<Output = ()> + use<>> {
        let (id, ops, milliseconds) = (self.id.take()?, self.ops.clone(), self.start.elapsed().as_millis() as u64);
        let record = RunRecord { verdict: verdict.to_owned(), milliseconds, ..std::mem::take(&mut self.record) };
        Some(async move {
            if let Err(error) = ops.update_run(id, &record).await {
                tracing::error!(%error, entry = id, record.verdict, "the end of a run is missing from the ledger");
            }
        })
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        if let (Some(write), Ok(runtime)) = (self.last_write(CANCELLED), tokio::runtime::Handle::try_current()) {
            runtime.spawn(write);
        }
    }
}

pub(super) fn spelling(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Answered => "answered",
        Verdict::Grounded => "grounded",
        Verdict::Verified => "verified",
        Verdict::Ungrounded => "ungrounded",
        Verdict::Unsupported => "unsupported",
        Verdict::ToolLimit => "tool_limit",
        Verdict::TimedOut => "timed_out",
        Verdict::Failed | Verdict::Unspecified => "failed",
    }
}
