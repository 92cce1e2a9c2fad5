//! Runs compiled queries on the database, and turns its errors into what the caller is told.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use cortex_host_proto::query::v1 as wire;
use cortex_host_telemetry::{Durations, KeyValue, Throttle};
use serde_json::Value as Json;
use tokio::sync::Semaphore;
use tracing::field::Empty;
use tracing::{Instrument, info_span};

use crate::answer::Answer;
use crate::bind::describe;
use crate::claims;
use crate::claims_query::{self, ClaimsQuery};
use crate::compiler::Compiler;
use crate::database::{Database, RunError};
use crate::failure::{Failure, Kind, Outcome};
use crate::sql::{Statement, Width};
use crate::value::Type;
use crate::zone::Zone;

const READINESS_TIMEOUT: Duration = Duration::from_secs(2);

const MAX_SHOWN_SQL: usize = 8192;

static STATEMENTS: Durations = Durations::named("db.client.operation.duration");

static OUTAGES: Throttle = Throttle::new();

pub(crate) struct Executor {
    pub(crate) compiler: Compiler,
    pub(crate) database: Database,
    pub(crate) claims_query: Option<ClaimsQuery>,
    pub(crate) query_timeout: Duration,
    pub(crate) large_answers: Arc<Semaphore>,
    /// Since the last ping.
    pub(crate) has_answered: AtomicBool,
}

/// The statement that a query becomes, and how the database would run it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// The SQL text.
    pub sql: String,
    /// Its parameters in order, as text for people to read.
    pub parameters: Vec<String>,
    /// The lines of the database's own plan.
    pub plan: Vec<String>,
}

impl Executor {
    pub(crate) async fn run(&self, request: &wire::RunQueryRequest, payload: &Json) -> Outcome<wire::RunQueryResponse> {
        let start = Instant::now();
        for width in [Width::Narrow, Width::wide(self.compiler.max_answer_bytes)] {
            let (statement, answer) = self.compiler.compile(request, payload, width)?;
            let sql = if request.include_sql { shown(&statement).to_owned() } else { String::new() };
            let mut answer = answer.bounded(width, &self.large_answers);
            let time_left = || self.query_timeout.saturating_sub(start.elapsed());
            if width != Width::Narrow {
                let waiting = tokio::time::timeout(time_left(), answer.acquire_large_permit());
                waiting.await.map_err(|_| self.failure(RunError::Timeout))?;
            }
            let answer = self.execute(&request.dataset, statement, answer, time_left()).await?;
            if !answer.has_wide_row() {
                return Ok(wire::RunQueryResponse { sql, ..answer.finish() });
            }
        }
        Err(self.failure(RunError::TooLarge))
    }

    pub(crate) fn list(&self, request: &wire::ListDatasetsRequest) -> Outcome<Vec<wire::Dataset>> {
        let Some(claims_json) = &request.claims_json else { return Ok(self.compiler.catalog.manifest()) };
        let claims = self.compiler.catalog.claims.read(&claims::payload(claims_json)?).map_err(Failure::forbidden)?;
        describe(&self.compiler.catalog, request.dataset.as_deref(), &claims)
    }

    /// `None` ends the user's access.
    pub(crate) async fn resolve_claims(&self, payload: &Json) -> Outcome<Option<Json>> {
        let none = || Failure::new(Kind::Unsupported, "This worker has no database.claims_query that works.");
        let query = self.claims_query.as_ref().ok_or_else(none)?;
        let claims = self.compiler.catalog.claims.read(payload).ok();
        let Some(claims) = claims.filter(|claims| claims.first_missing(query.template.claims()).is_none()) else {
            return Ok(None);
        };
        let (statement, answer) = query.statement(&self.compiler.catalog, &claims, &*self.database.dialect);
        if statement.unconvertible.is_some() {
            return Ok(None);
        }
        let rows = self.execute("", statement, answer, self.query_timeout).await?.finish().rows_json;
        Ok(claims_query::updated(payload.clone(), &rows, &self.compiler.catalog))
    }

    pub(crate) async fn explain(&self, request: &wire::RunQueryRequest) -> Outcome<Explanation> {
        let (statement, ..) = self.compiler.compile(request, &claims::payload(&request.claims_json)?, Width::Narrow)?;
        let (sql, parameters) =
            (statement.text.clone(), statement.parameters.iter().map(ToString::to_string).collect());
        let (prefix, columns) = self.database.dialect.explain();
        let keys = (1..=columns).map(|column| (if column == columns { "line" } else { "" }, Type::Text));
        let answer = Answer::new(keys, Zone::default(), u32::MAX, usize::MAX);
        let statement = Statement { text: prefix.to_owned() + &statement.text, ..statement };
        let rows = self.execute(&request.dataset, statement, answer, self.query_timeout).await?.finish().rows_json;
        let rows: Vec<Json> = serde_json::from_slice(&rows).unwrap_or_default();
        let plan = rows.iter().filter_map(|row| row["line"].as_str()).flat_map(str::lines).map(str::to_owned).collect();
        Ok(Explanation { sql, parameters, plan })
    }

    /// A query that has just been answered is proof enough. Behind a busy pooler, a ping would wait like any other.
    pub(crate) async fn ping(&self) -> Result<(), String> {
        if self.has_answered.swap(false, Ordering::Relaxed) && self.database.is_fully_busy() {
            return Ok(());
        }
        self.database.ping(READINESS_TIMEOUT).await.map_err(|error| error.to_string())
    }

    /// Rows are encoded as they arrive, so one span covers both stages.
    async fn execute(&self, dataset: &str, statement: Statement, answer: Answer, timeout: Duration) -> Outcome<Answer> {
        let table = self.compiler.catalog.datasets.get(dataset).map(|dataset| &dataset.rows.table);
        let (start, system) = (Instant::now(), self.database.system());
        let span = info_span!(
            "SELECT",
            otel.name = table.map(|table| format!("SELECT {}", table.name)),
            otel.kind = "client",
            otel.status_code = Empty,
            db.system.name = system,
            db.operation.name = "SELECT",
            db.collection.name = table.map(|table| table.name.as_str()),
            db.query.text = shown(&statement),
            db.response.returned_rows = Empty,
            "error.type" = Empty,
            cortex.dataset = dataset,
        );
        let outcome = self.database.run(statement, answer, timeout).instrument(span.clone()).await;
        match &outcome {
            Ok(answer) => span.record("db.response.returned_rows", i64::from(answer.row_count())),
            Err(error) => span.record("otel.status_code", "error").record("error.type", error.name()),
        };
        self.has_answered.fetch_or(outcome.is_ok(), Ordering::Relaxed);
        STATEMENTS.record(start, || {
            let error = outcome.as_ref().err().map(|error| KeyValue::new("error.type", error.name()));
            [
                Some(KeyValue::new("db.system.name", system)),
                Some(KeyValue::new("cortex.dataset", dataset.to_owned())),
                error,
            ]
        });
        outcome.map_err(|error| self.failure(error))
    }

    fn failure(&self, error: RunError) -> Failure {
        let timeout = self.query_timeout;
        let (kind, message) = match error {
            RunError::Timeout => (
                Kind::Timeout,
                format!("The query ran past {timeout:?} and was stopped. Filter it more, or join less."),
            ),
            RunError::TooLarge => (
                Kind::Unsupported,
                format!(
                    "The answer is over {} bytes. Select fewer columns, or lower the limit.",
                    self.compiler.max_answer_bytes
                ),
            ),
            RunError::Overflow => {
                (Kind::Unsupported, "A number overflowed. Scale the values down, or filter the largest out.".to_owned())
            }
            RunError::BadData(_) => (
                Kind::Unsupported,
                "The database could not work out a value for some row. Try without the derived columns.".to_owned(),
            ),
            RunError::TooComplex(_) => (
                Kind::Invalid,
                "query: The query is past one of the database's own limits. Ask for less at once.".to_owned(),
            ),
            RunError::Unreachable(cause) => {
                if let Some(left_out) = OUTAGES.pass() {
                    tracing::warn!(cause, left_out, "the database is unavailable");
                }
                (Kind::Unavailable, "The database is unavailable.".to_owned())
            }
            RunError::Other(cause) => {
                tracing::error!(cause, "the database refused a statement");
                (Kind::Internal, "The database refused the statement. The worker's log says why.".to_owned())
            }
        };
        Failure::new(kind, message)
    }
}

fn shown(statement: &Statement) -> &str {
    &statement.text[..statement.text.floor_char_boundary(MAX_SHOWN_SQL)]
}
