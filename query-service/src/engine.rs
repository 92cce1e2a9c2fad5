//! The compiler from end to end: bind, plan, render, execute, encode.

use std::time::Duration;

use cortex_host_proto::query::v1 as wire;
use jiff::Timestamp;
use tracing::field::Empty;
use tracing::{Instrument, info_span};

use crate::answer::Answer;
use crate::bind::bind;
use crate::catalog::Catalog;
use crate::database::{Database, RunError};
use crate::failure::{Failure, Kind, Locate, Outcome};
use crate::plan::plan;
use crate::settings::ZoneOffsets;
use crate::sql::{Statement, render};
use crate::value::Type;
use crate::zone::Zone;

const READINESS_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Engine {
    pub(crate) catalog: Catalog,
    pub(crate) database: Database,
    pub(crate) zone_offsets: ZoneOffsets,
    pub(crate) query_timeout: Duration,
    pub(crate) max_answer_bytes: usize,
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

impl Engine {
    pub(crate) async fn run(&self, request: &wire::RunQueryRequest) -> Outcome<wire::RunQueryResponse> {
        let (statement, answer) = self.compile(request)?;
        self.execute(statement, answer, self.query_timeout).await
    }

    pub(crate) async fn explain(&self, request: &wire::RunQueryRequest) -> Outcome<Explanation> {
        let (statement, _) = self.compile(request)?;
        let (sql, parameters) =
            (statement.text.clone(), statement.parameters.iter().map(ToString::to_string).collect());
        let (prefix, columns) = self.database.dialect.explain();
        let keys = (1..=columns).map(|column| (if column == columns { "line" } else { "" }, Type::Text));
        let answer = Answer::new(keys, Zone::default(), u32::MAX, usize::MAX);
        let statement = Statement { text: prefix.to_owned() + &statement.text, ..statement };
        let rows = self.execute(statement, answer, self.query_timeout).await?.rows_json;
        let rows: Vec<serde_json::Value> = serde_json::from_slice(&rows).unwrap_or_default();
        let plan = rows.iter().filter_map(|row| row["line"].as_str()).flat_map(str::lines).map(str::to_owned).collect();
        Ok(Explanation { sql, parameters, plan })
    }

    /// A pool that is all in use is not tried: waiting in its queue would report a busy worker as a broken one.
    pub(crate) async fn ping(&self) -> Outcome<()> {
        if !self.database.is_fully_busy() {
            self.execute(Statement::of("SELECT 1"), Answer::without_rows(), READINESS_TIMEOUT).await?;
        }
        Ok(())
    }

    fn compile(&self, request: &wire::RunQueryRequest) -> Outcome<(Statement, Answer)> {
        let claims = self.catalog.claims.read(&payload(&request.claims_json)?)?;
        let zone = request.time_zone.as_deref().map(|name| Zone::named(name, self.zone_offsets, Timestamp::now()));
        let zone = zone.transpose().at("timeZone").at("context")?.unwrap_or_default();
        let empty = wire::Query::default();
        let query = request.query.as_ref().unwrap_or(&empty);

        let bound = info_span!("bind").in_scope(|| bind(&self.catalog, &request.dataset, query, &claims, zone))?;
        let plan = info_span!("plan", cortex.dataset = request.dataset).in_scope(|| plan(bound));
        let mut statement = info_span!("render").in_scope(|| render(&plan, &claims, &*self.database.dialect))?;
        statement.policies = self.catalog.policies(plan.sources.iter().map(|source| source.rows), &claims);

        let keys = plan.answer.row.iter().map(|(key, expr)| (key.as_str(), expr.ty));
        Ok((statement, Answer::new(keys, zone, plan.answer.limit, self.max_answer_bytes)))
    }

    /// Rows are encoded as they arrive, so one span covers both stages.
    async fn execute(
        &self,
        statement: Statement,
        answer: Answer,
        timeout: Duration,
    ) -> Outcome<wire::RunQueryResponse> {
        let span = info_span!(
            "SELECT",
            otel.kind = "client",
            otel.status_code = Empty,
            db.system.name = self.database.system(),
            db.query.text = statement.text,
            db.response.returned_rows = Empty,
        );
        match self.database.run(statement, answer, timeout).instrument(span.clone()).await {
            Ok(answer) => {
                let response = answer.finish();
                span.record("db.response.returned_rows", i64::from(response.row_count));
                Ok(response)
            }
            Err(error) => {
                span.record("otel.status_code", "error");
                Err(self.failure(error, timeout))
            }
        }
    }

    fn failure(&self, error: RunError, timeout: Duration) -> Failure {
        let (kind, message) = match error {
            RunError::Timeout => (
                Kind::Timeout,
                format!("The query ran past {timeout:?} and was stopped. Filter it more, or join less."),
            ),
            RunError::TooLarge => (
                Kind::Unsupported,
                format!(
                    "The answer is over {} bytes. Select fewer columns, or lower the limit.",
                    self.max_answer_bytes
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
                tracing::warn!(cause, "the database is unavailable");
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

fn payload(claims_json: &str) -> Outcome<serde_json::Value> {
    match serde_json::from_str(if claims_json.is_empty() { "{}" } else { claims_json }) {
        Ok(payload @ serde_json::Value::Object(_)) => Ok(payload),
        _ => Err(Failure::forbidden("The user's claims are not a JSON object.")),
    }
}
