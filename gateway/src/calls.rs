//! Every query and every call of a tool passes through here, whatever its protocol, and leaves an audit entry.

use std::sync::Arc;
use std::time::Instant;

use cortex_host_ops::{Entry, Ops, Person};
use cortex_host_proto::query::v1 as wire;
use cortex_host_proto::tool::v1::Run;
use cortex_host_telemetry::trace_id;
use serde_json::value::RawValue;

use crate::datasets::{DatasetCall, Unsent};
use crate::json::Json;
use crate::observe::record_id;
use crate::people::{Basis, Current, People};
use crate::refusal::Refusal;
use crate::tools::{Prepared, ToolServices};
use crate::workers::Workers;

#[derive(Clone)]
pub(crate) struct Calls {
    pub(crate) workers: Option<Workers>,
    pub(crate) tools: Arc<ToolServices>,
    pub(crate) people: Arc<People>,
    pub(crate) ops: Ops,
    pub(crate) unsent: Unsent,
}

#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) protocol: Protocol,
    pub(crate) person: Person,
    /// A JSON object, or empty for none.
    pub(crate) claims: String,
    /// What the audit log names as the means of the call.
    pub(crate) client: String,
    /// Cortex's calls have none, since each brings its own token.
    pub(crate) basis: Option<Arc<Basis>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Protocol {
    Cortex,
    Mcp,
    Console,
}

/// An entry that is recorded when it is dropped, so that a call whose caller has gone leaves one too.
struct Recording<'r> {
    ops: &'r Ops,
    entry: Entry<'r>,
    start: Instant,
    /// Its id, if it has been stored already.
    stored: Option<i64>,
}

impl Calls {
    pub(crate) fn workers(&self) -> Result<&Workers, Refusal> {
        self.workers.as_ref().ok_or_else(|| Refusal::invalid("This host has no datasets."))
    }

    /// The caller as they are by now, for work that has waited or gone on. It fails if their access has ended.
    pub(crate) async fn still(&self, caller: &Caller) -> Result<Caller, Refusal> {
        let Some(basis) = &caller.basis else { return Ok(caller.clone()) };
        let Current { person, claims } = self.people.still_current(basis).await?;
        Ok(Caller { person, claims, ..caller.clone() })
    }

    /// What the caller may read of one dataset, or of all.
    pub(crate) async fn datasets(&self, caller: &Caller, only: Option<&str>) -> Result<Vec<wire::Dataset>, Refusal> {
        if self.workers.is_none() && only.is_none() {
            return Ok(Vec::new());
        }
        let request =
            wire::ListDatasetsRequest { claims_json: Some(caller.claims.clone()), dataset: only.map(str::to_owned) };
        Ok(self.workers()?.list_datasets(request).await?.datasets)
    }

    /// The answer may hold the SQL, which is for admins alone.
    pub(crate) async fn query(
        &self,
        caller: &Caller,
        dataset: &str,
        call: &DatasetCall,
    ) -> Result<wire::RunQueryResponse, Refusal> {
        record_id("cortex.dataset", Some(dataset));
        let mut recording = self.recording(caller, "query", dataset, || call.query_text());
        let run = async {
            let request = wire::RunQueryRequest {
                historical_offsets: caller.protocol != Protocol::Cortex,
                whole_days: caller.protocol != Protocol::Cortex,
                include_sql: self.ops.audits() || caller.protocol == Protocol::Console,
                ..call.request(dataset, caller.claims.clone())?
            };
            self.workers()?.run_query(request).await.map_err(|status| call.refusal(status))
        };
        let answer = recording.ending(run.await)?;
        tracing::Span::current().record("cortex.row_count", i64::from(answer.row_count));
        (recording.entry.count, recording.entry.statement) = (answer.row_count.into(), answer.sql.clone().into());
        Ok(answer)
    }

    /// Refuses early what [`Self::run_tool`] would, so that nobody is asked to approve it or told of its schema.
    pub(crate) async fn prepare_tool(&self, caller: &Caller, name: &str, input: &Json) -> Result<Prepared, Refusal> {
        let record = |refusal: &Refusal| self.note_tool(caller, name, &input.to_string(), refusal.kind);
        self.tools.prepare(caller, name, input).await.inspect_err(record)
    }

    /// The only way to run a tool, so its rule holds on every route, against the claims that the caller has by now.
    pub(crate) async fn run_tool(&self, caller: &Caller, call: &Prepared, run: Run) -> Result<Box<RawValue>, Refusal> {
        let mut recording = self.recording(caller, "tool", &call.name, || call.input_json.clone());
        let outcome = async {
            self.tools.admit(caller, call.service, &call.name)?;
            if !call.read_only {
                recording.store().await?;
            }
            self.tools.run(caller, call, run).await
        };
        let outcome = outcome.await;
        recording.ending(outcome)
    }

    /// Records a call that did not reach its tool.
    pub(crate) fn note_tool(&self, caller: &Caller, name: &str, input: &str, outcome: &'static str) {
        self.recording(caller, "tool", name, || input.to_owned()).entry.outcome = outcome.into();
    }

    fn recording<'r>(
        &'r self,
        caller: &'r Caller,
        action: &'static str,
        target: &'r str,
        input: impl FnOnce() -> String,
    ) -> Recording<'r> {
        let protocol = match caller.protocol {
            Protocol::Cortex => "cortex",
            Protocol::Mcp => "mcp",
            Protocol::Console => "console",
        };
        let entry = Entry {
            subject: caller.person.subject.as_str().into(),
            tenant: caller.person.tenant.as_str().into(),
            protocol: protocol.into(),
            client: caller.client.as_str().into(),
            action: action.into(),
            target: target.into(),
            outcome: "cancelled".into(),
            trace_id: trace_id().unwrap_or_default().into(),
            input: self.ops.audits().then(input).unwrap_or_default().into(),
            ..Entry::default()
        };
        Recording { ops: &self.ops, entry, start: Instant::now(), stored: None }
    }
}

impl Recording<'_> {
    /// What changes something must leave a trace even if the gateway is killed.
    async fn store(&mut self) -> Result<(), Refusal> {
        let begun = Entry { at: cortex_host_ops::now(), outcome: "started".into(), ..self.entry.clone() };
        let stored = self.ops.record_beginning(&begun).await;
        self.stored = stored.map_err(|error| Refusal::from(error).adding("The tool has not run."))?;
        Ok(())
    }

    fn ending<T>(&mut self, outcome: Result<T, Refusal>) -> Result<T, Refusal> {
        self.entry.outcome = match &outcome {
            Ok(_) => "ok",
            Err(refusal) if refusal.is_unavailable() => "unavailable",
            Err(refusal) => refusal.kind,
        }
        .into();
        outcome
    }
}

impl Drop for Recording<'_> {
    fn drop(&mut self) {
        (self.entry.at, self.entry.milliseconds) = (cortex_host_ops::now(), self.start.elapsed().as_millis() as i64);
        match self.stored {
            Some(id) => self.ops.record_ending(id, &self.entry),
            None => self.ops.record(&self.entry),
        }
    }
}
