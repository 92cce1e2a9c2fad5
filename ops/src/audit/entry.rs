//! An entry of the audit log, and how a list of them is inserted.

use std::borrow::Cow;

use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row};

use crate::Result;
use crate::connection::Connection;
use crate::store::Store;

const MAX_NAME_BYTES: usize = 1024;
const MAX_TEXT_BYTES: usize = 8192;

/// In the order of [`AuditEntry::to_json`].
pub(super) const COLUMNS: &str =
    "at, count, milliseconds, subject, tenant, protocol, client, action, target, outcome, trace_id, input, statement";

/// One query or one call of a tool.
#[derive(Clone, Debug, Default)]
pub struct AuditEntry<'e> {
    /// When it ended, by [`now`].
    pub at: i64,
    /// Empty when the user is anonymous or has no `sub`.
    pub subject: Cow<'e, str>,
    /// As a [`Person`](crate::Person) has it.
    pub tenant: Cow<'e, str>,
    /// `cortex`, `mcp` or `console`.
    pub protocol: Cow<'e, str>,
    /// The agent, token or OAuth client that made the call.
    pub client: Cow<'e, str>,
    /// `query` or `tool`, or a marker. `lost` stands for `count` entries that could not be written, and `trimmed` for as
    /// many that were deleted to make room. `unclean_stop` is where a gateway stopped with some perhaps unwritten.
    pub action: Cow<'e, str>,
    /// The dataset or the tool.
    pub target: Cow<'e, str>,
    /// `ok`, or why not. `started` is a tool that is running, or whose gateway stopped.
    pub outcome: Cow<'e, str>,
    /// The rows that a query answered.
    pub count: i64,
    /// How long it took.
    pub milliseconds: i64,
    /// Empty when it was not traced.
    pub trace_id: Cow<'e, str>,
    /// The query, or the tool's input.
    pub input: Cow<'e, str>,
    /// A query's SQL.
    pub statement: Cow<'e, str>,
}

impl AuditEntry<'_> {
    pub(super) fn to_json(&self, keeps_inputs: bool) -> String {
        // PostgreSQL's text cannot hold a NUL.
        fn stored(text: &str, most: usize) -> Cow<'_, str> {
            match &text[..text.floor_char_boundary(most)] {
                kept if kept.len() < text.len() => format!("{}…", kept.replace('\0', "\u{fffd}")).into(),
                kept if kept.contains('\0') => kept.replace('\0', "\u{fffd}").into(),
                kept => kept.into(),
            }
        }
        let names = [&self.subject, &self.protocol, &self.client, &self.action, &self.target, &self.outcome];
        let [subject, protocol, client, action, target, outcome] = names.map(|name| stored(name, MAX_NAME_BYTES));
        let input = stored(if keeps_inputs { &self.input } else { "" }, MAX_TEXT_BYTES);
        let (Self { at, count, milliseconds, trace_id, .. }, sql) = (self, stored(&self.statement, MAX_TEXT_BYTES));
        let row = (
            at,
            count,
            milliseconds,
            subject,
            &self.tenant,
            protocol,
            client,
            action,
            target,
            outcome,
            trace_id,
            input,
            sql,
        );
        serde_json::to_string(&row).unwrap_or_default()
    }

    pub(super) fn read(row: &AnyRow) -> Result<(i64, Self)> {
        let text = |column| row.try_get::<String, _>(column).map(Cow::Owned);
        let entry = Self {
            at: row.try_get("at")?,
            subject: text("subject")?,
            tenant: text("tenant")?,
            protocol: text("protocol")?,
            client: text("client")?,
            action: text("action")?,
            target: text("target")?,
            outcome: text("outcome")?,
            count: row.try_get("count")?,
            milliseconds: row.try_get("milliseconds")?,
            trace_id: text("trace_id")?,
            input: text("input")?,
            statement: text("statement")?,
        };
        Ok((row.try_get("id")?, entry))
    }
}

/// Each is as [`AuditEntry::to_json`] writes it. Gives their ids.
pub(super) async fn insert(
    connection: &mut Connection,
    store: &Store,
    entries: &[String],
    wants_ids: bool,
) -> Result<Vec<i64>> {
    let value =
        |index| if index < 3 { format!("CAST(value ->> {index} AS BIGINT)") } else { format!("value ->> {index}") };
    let values = (0..COLUMNS.split(',').count()).map(value).collect::<Vec<_>>().join(", ");
    let (list, ids) = (store.engine.entries_of_list(), if wants_ids { "RETURNING id" } else { "" });
    let insert = format!("INSERT INTO cortex_audit (project, {COLUMNS}) SELECT $2, {values} FROM {list} {ids}");
    let insert = sqlx::query_scalar(AssertSqlSafe(insert)).bind(format!("[{}]", entries.join(",")));
    Ok(insert.bind(&store.project).fetch_all(connection).await?)
}
