//! The guardrail ledger: an entry for each run of an agent, written when it begins, before each tool call and when it ends.

use serde::{Deserialize, Serialize};
use sqlx::FromRow;

use super::RunStore;
use crate::store::with_timeout;
use crate::{Error, LogFilter, Person, Result, now};

const MAX_TEXT_BYTES: usize = 16 * 1024;
const MAX_INPUT_BYTES: usize = 2048;

/// An entry of the ledger.
pub struct LedgerEntry {
    /// Rises with time.
    pub id: i64,
    /// When the run began, by [`now`].
    pub at: i64,
    /// Whom it ran for.
    pub person: Person,
    /// Empty for the chat's orchestrator.
    pub agent: String,
    /// What came of it.
    pub record: RunRecord,
}

/// What a run did. It is stored as JSON, so a field keeps its name.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct RunRecord {
    /// Of the agent's manifest.
    pub version: i64,
    /// The token or OAuth client that asked.
    pub client: String,
    /// Empty when it was not traced.
    pub trace_id: String,
    /// Empty until it has ended. `trimmed` marks where the person's older entries were deleted to make room.
    pub verdict: String,
    /// Why no answer was given.
    pub reason: String,
    /// Over all calls of the model.
    pub input_tokens: u64,
    /// Over all calls of the model.
    pub output_tokens: u64,
    /// How long it took.
    pub milliseconds: u64,
    /// In their order.
    pub calls: Vec<ToolUse>,
    /// What was asked.
    pub task: String,
    /// Kept even if it was withheld.
    pub answer: String,
    /// What the verifier said.
    pub review: String,
}

/// One tool call of a run.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct ToolUse {
    /// The tool's name for the model. Empty if it has no tool of the name that it wrote.
    pub name: String,
    /// As the model wrote it.
    pub input: String,
    /// `ok`, or why not.
    pub outcome: String,
}

impl RunStore {
    /// Gives the new entry's id.
    pub async fn begin_run(&self, person: &Person, agent: &str, record: &RunRecord) -> Result<i64> {
        const INSERT: &str = "INSERT INTO cortex_ledger (project, at, subject, tenant, agent, record) VALUES ($1, $2, $3, $4, $5, $6) RETURNING id";
        let insert = sqlx::query_scalar(INSERT).bind(&self.store.project).bind(now());
        let insert = insert
            .bind(person.subject.replace('\0', "\u{fffd}"))
            .bind(&person.tenant)
            .bind(agent)
            .bind(self.stored(record));
        // SQLite commits only once the statement has been read to its end.
        let ids: Vec<i64> = with_timeout(async { Ok(insert.fetch_all(self.store.pool().await?).await?) }).await?;
        ids.first().copied().ok_or_else(|| Error::Unavailable("it gave an entry no id".to_owned()))
    }

    /// Replaces the record of an entry, unless it has a verdict: an earlier write may arrive late.
    pub async fn update_run(&self, id: i64, record: &RunRecord) -> Result<()> {
        let update =
            sqlx::query(r#"UPDATE cortex_ledger SET record = $1 WHERE id = $2 AND record LIKE '%"verdict":""%'"#);
        let update = update.bind(self.stored(record)).bind(id);
        with_timeout(async { Ok(update.execute(self.store.pool().await?).await.map(drop)?) }).await
    }

    /// Newest first.
    pub async fn ledger(&self, filter: LogFilter<'_>, most: i64) -> Result<Vec<LedgerEntry>> {
        let rows = self.store.page("cortex_ledger", "at, subject, tenant, agent, record", filter, most).await?;
        let entry = |row| {
            let (id, at, subject, tenant, agent, record): (_, _, _, _, _, String) = FromRow::from_row(row)?;
            let damaged = |error| Error::Unavailable(format!("entry {id} of the ledger is damaged: {error}"));
            Ok(LedgerEntry {
                id,
                at,
                person: Person { subject, tenant },
                agent,
                record: serde_json::from_str(&record).map_err(damaged)?,
            })
        };
        rows.iter().map(entry).collect()
    }

    fn stored(&self, record: &RunRecord) -> String {
        let mut record = record.clone();
        let if_kept = |most| if self.keeps_inputs { most } else { 0 };
        for text in [&mut record.task, &mut record.answer, &mut record.review] {
            shorten(text, if_kept(MAX_TEXT_BYTES));
        }
        for call in &mut record.calls {
            shorten(&mut call.input, if_kept(MAX_INPUT_BYTES));
        }
        serde_json::to_string(&record).unwrap_or_default()
    }
}

fn shorten(text: &mut String, most: usize) {
    if text.len() > most {
        text.truncate(text.floor_char_boundary(most));
        text.extend((most > 0).then_some('…'));
    }
}
