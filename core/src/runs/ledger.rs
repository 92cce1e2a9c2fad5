//! One run's entry in the ledger. A run that is dropped is recorded as cancelled.

use std::time::Instant;

use cortex_host_ops::{RunRecord, RunStore, ToolUse};
use cortex_host_proto::agent::v1::{Outcome, Usage};
use cortex_host_telemetry::trace_id;

use super::toolset::Toolset;
use crate::error::Error;
use crate::identity::Caller;
use crate::verdict::Verdict;

const UNFINISHED: &str = "unfinished";

pub(super) struct LedgerWriter {
    store: RunStore,
    /// Taken when the entry is written for the last time.
    id: Option<i64>,
    record: RunRecord,
    start: Instant,
}

impl LedgerWriter {
    pub(super) async fn open(
        store: &RunStore,
        caller: &Caller,
        toolset: &Toolset,
        task: String,
    ) -> Result<Self, Error> {
        let start = Instant::now();
        let record = RunRecord {
            version: toolset.version,
            client: caller.client.clone().unwrap_or_default(),
            trace_id: trace_id().unwrap_or_default(),
            task,
            ..RunRecord::default()
        };
        let id = store.begin_run(&caller.person, toolset.agent.as_deref().unwrap_or_default(), &record).await?;
        Ok(Self { store: store.clone(), id: Some(id), record, start })
    }

    pub(super) fn count(&mut self, usage: Usage) {
        self.record.input_tokens += u64::from(usage.input_tokens);
        self.record.output_tokens += u64::from(usage.output_tokens);
    }

    /// It is written before the call is made, so that the entry has it even if the gateway stops.
    pub(super) async fn begin_call(&mut self, name: &str, input: &str) -> Result<(), Error> {
        self.record.calls.push(ToolUse {
            name: name.to_owned(),
            input: input.to_owned(),
            outcome: UNFINISHED.to_owned(),
        });
        self.record.milliseconds = self.start.elapsed().as_millis() as u64;
        Ok(self.store.update_run(self.id.ok_or_else(Error::internal)?, &self.record).await?)
    }

    pub(super) fn end_call(&mut self, outcome: &str) {
        if let Some(call) = self.record.calls.last_mut() {
            outcome.clone_into(&mut call.outcome);
        }
    }

    pub(super) async fn close(&mut self, verdict: Verdict, outcome: &Outcome) {
        let Outcome { answer, reason, review, .. } = outcome.clone();
        (self.record.answer, self.record.reason, self.record.review) = (answer, reason, review);
        if let Some(write) = self.last_write(verdict) {
            // As a task, it is finished even if the caller leaves now.
            let _ = tokio::spawn(write).await;
        }
    }

    fn last_write(&mut self, verdict: Verdict) -> Option<impl Future<Output = ()> + use<>> {
        let id = self.id.take()?;
        let store = self.store.clone();
        let milliseconds = self.start.elapsed().as_millis() as u64;
        let record = RunRecord { verdict: verdict.name().to_owned(), milliseconds, ..std::mem::take(&mut self.record) };
        Some(async move {
            if let Err(error) = store.update_run(id, &record).await {
                tracing::error!(%error, entry = id, record.verdict, "the end of a run is missing from the ledger");
            }
        })
    }
}

impl Drop for LedgerWriter {
    fn drop(&mut self) {
        if let (Some(write), Ok(runtime)) = (self.last_write(Verdict::Cancelled), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(write);
        }
    }
}
