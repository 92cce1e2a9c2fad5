//! The audit log. A call only leaves its entry in memory, and never waits for the store or fails with it.
//!
//! Entries that find no room are counted, and the count is written in their place once the store takes entries again.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use cortex_host_telemetry::Tally;
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout};

use crate::store::{Store, in_time};
use crate::upkeep::{self, Limits};
use crate::{Filter, Ops, Result, now};

const WRITE_INTERVAL: Duration = Duration::from_millis(250);
const MAX_WAITING_BYTES: usize = 8 << 20;
/// A statement's entries are copied several times on their way, so this bounds the writer's memory.
const ENTRIES_PER_STATEMENT: usize = 256;
const MAX_NAME_BYTES: usize = 1024;
const MAX_TEXT_BYTES: usize = 8192;

/// In the order of [`Entry::to_json`].
const COLUMNS: &str =
    "at, count, milliseconds, subject, protocol, client, action, target, outcome, trace_id, input, statement";

static LOST: Tally = Tally::named("cortex.audit.lost");

/// One query or one call of a tool.
#[derive(Clone, Debug, Default)]
pub struct Entry<'e> {
    /// When it ended, by [`now`].
    pub at: i64,
    /// Empty when the user is anonymous or has no `sub`.
    pub subject: Cow<'e, str>,
    /// `cortex`, `mcp` or `console`.
    pub protocol: Cow<'e, str>,
    /// The agent, token or OAuth client that made the call.
    pub client: Cow<'e, str>,
    /// `query` or `tool`; or `lost`, which stands for `count` entries that could not be written.
    pub action: Cow<'e, str>,
    /// The dataset or the tool.
    pub target: Cow<'e, str>,
    /// `ok`, or why not.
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

#[derive(Clone)]
pub(crate) struct Log {
    waiting: Option<Arc<Mutex<Waiting>>>,
    pub(crate) keeps_inputs: bool,
    flushes: mpsc::Sender<oneshot::Sender<()>>,
}

#[derive(Default)]
struct Waiting {
    /// Each as JSON.
    entries: Vec<String>,
    bytes: usize,
    lost: i64,
}

impl Entry<'_> {
    fn to_json(&self, keeps_inputs: bool) -> String {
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
        let row = (at, count, milliseconds, subject, protocol, client, action, target, outcome, trace_id, input, sql);
        serde_json::to_string(&row).unwrap_or_default()
    }

    fn read(row: &AnyRow) -> Result<(i64, Self)> {
        let text = |column| row.try_get::<String, _>(column).map(Cow::Owned);
        let entry = Self {
            at: row.try_get("at")?,
            subject: text("subject")?,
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

impl Ops {
    /// Whether [`Self::record`] keeps anything.
    pub fn audits(&self) -> bool {
        self.log.waiting.is_some()
    }

    /// Has the entry written soon.
    pub fn record(&self, entry: &Entry<'_>) {
        let Some(waiting) = &self.log.waiting else { return };
        let entry = entry.to_json(self.log.keeps_inputs);
        let mut waiting = lock(waiting);
        if waiting.bytes + entry.len() > MAX_WAITING_BYTES {
            waiting.lost += 1;
            LOST.add(1);
        } else {
            waiting.bytes += entry.len();
            waiting.entries.push(entry);
        }
    }

    /// Waits until what has been recorded is written, or has failed to be.
    pub async fn flush(&self) {
        let (done, is_done) = oneshot::channel();
        if self.log.flushes.send(done).await.is_ok() {
            let _ = is_done.await;
        }
    }

    /// Flushes for the last time, and logs how many entries go unwritten.
    pub async fn close(&self) {
        self.flush().await;
        self.log.waiting.iter().for_each(|waiting| give_up(waiting));
    }

    /// Entries with their ids, newest first.
    pub async fn entries(&self, filter: Filter<'_>, most: i64) -> Result<Vec<(i64, Entry<'static>)>> {
        self.flush().await;
        self.page("cortex_audit", COLUMNS, filter, most).await?.iter().map(Entry::read).collect()
    }
}

impl Log {
    /// The one task also does the store's upkeep.
    pub(crate) fn start(store: Arc<Store>, is_on: bool, keeps_inputs: bool, limits: Limits) -> Self {
        let (flushes, mut flushes_asked) = mpsc::channel(1);
        let waiting = Arc::<Mutex<Waiting>>::default();
        let log = Self { waiting: is_on.then(|| Arc::clone(&waiting)), keeps_inputs, flushes };
        tokio::spawn(async move {
            let (mut last_fault, mut next_upkeep) = (None, Instant::now());
            loop {
                let asked = timeout(WRITE_INTERVAL, flushes_asked.recv()).await;
                let fault = write(&store, &waiting).await.err().map(|error| error.to_string());
                if let Some(cause) = fault.as_ref().filter(|_| fault != last_fault) {
                    tracing::error!(cause, "the audit log cannot be written; its entries wait while there is room");
                }
                last_fault = fault;
                match asked {
                    Ok(Some(done)) => drop(done.send(())),
                    Ok(None) => return give_up(&waiting),
                    Err(_) if next_upkeep <= Instant::now() && store.exists() => {
                        next_upkeep = Instant::now() + upkeep::run(&store, &limits).await;
                    }
                    Err(_) => {}
                }
            }
        });
        log
    }
}

/// Entries keep their room until they are written, so those that fail are tried again.
async fn write(store: &Store, waiting: &Mutex<Waiting>) -> Result<()> {
    let (mut batch, lost) = {
        let mut waiting = lock(waiting);
        (std::mem::take(&mut waiting.entries), waiting.lost)
    };
    let written = in_time(async {
        while !batch.is_empty() {
            let count = batch.len().min(ENTRIES_PER_STATEMENT);
            insert(store, &batch[..count]).await?;
            let bytes: usize = batch.drain(..count).map(|entry| entry.len()).sum();
            lock(waiting).bytes -= bytes;
        }
        if lost > 0 {
            let gap = Entry { at: now(), action: "lost".into(), count: lost, ..Entry::default() };
            insert(store, &[gap.to_json(false)]).await?;
            lock(waiting).lost -= lost;
            tracing::error!(count = lost, "audit entries were lost");
        }
        Ok(())
    })
    .await;
    if written.is_err() {
        let mut waiting = lock(waiting);
        batch.append(&mut waiting.entries);
        waiting.entries = batch;
    }
    written
}

async fn insert(store: &Store, entries: &[String]) -> Result<()> {
    let pool = store.pool().await?;
    let value =
        |index| if index < 3 { format!("CAST(value ->> {index} AS BIGINT)") } else { format!("value ->> {index}") };
    let values = (0..COLUMNS.split(',').count()).map(value).collect::<Vec<_>>().join(", ");
    let list = store.engine.entries_of_list();
    let insert = format!("INSERT INTO cortex_audit (project, {COLUMNS}) SELECT $2, {values} FROM {list}");
    let insert = sqlx::query(AssertSqlSafe(insert)).bind(format!("[{}]", entries.join(","))).bind(&store.project);
    insert.execute(pool).await?;
    Ok(())
}

fn give_up(waiting: &Mutex<Waiting>) {
    let mut waiting = lock(waiting);
    let unwritten = std::mem::take(&mut waiting.entries).len() as u64;
    LOST.add(unwritten);
    let count = unwritten + waiting.lost as u64;
    if count > 0 {
        tracing::error!(count, "audit entries were lost");
    }
}

fn lock(waiting: &Mutex<Waiting>) -> MutexGuard<'_, Waiting> {
    waiting.lock().unwrap_or_else(PoisonError::into_inner)
}
