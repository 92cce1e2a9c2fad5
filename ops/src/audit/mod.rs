//! The audit log. Most calls only leave their entry in memory, and never wait for the store or fail with it.
//!
//! Entries that find no room are counted, and the count is written in their place once the store takes entries again.

mod entry;
mod heartbeat;
mod writer;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cortex_host_telemetry::Counter;
use tokio::sync::{mpsc, oneshot};

pub use self::entry::AuditEntry;
use self::writer::{Command, Writer};
use crate::store::{Store, with_timeout};
use crate::{LogFilter, Result};

const MAX_WAITING_BYTES: usize = 8 << 20;

static LOST: Counter = Counter::named("cortex.audit.lost");

/// The audit log's part of the store.
#[derive(Clone)]
pub struct AuditLog {
    store: Arc<Store>,
    waiting: Option<Arc<Mutex<Buffer>>>,
    keeps_inputs: bool,
    commands: mpsc::Sender<(Command, oneshot::Sender<()>)>,
}

#[derive(Default)]
struct Buffer {
    /// Each as JSON.
    entries: Vec<String>,
    /// The size of the entries that are not yet written.
    bytes: usize,
    lost: i64,
    completions: Vec<Completion>,
}

/// What came of a call whose entry is stored already.
struct Completion {
    id: i64,
    at: i64,
    milliseconds: i64,
    outcome: String,
}

impl AuditLog {
    /// Whether [`Self::record`] keeps anything.
    pub fn is_enabled(&self) -> bool {
        self.waiting.is_some()
    }

    /// Has the entry written soon.
    pub fn record(&self, entry: &AuditEntry<'_>) {
        let Some(waiting) = &self.waiting else { return };
        let entry = entry.to_json(self.keeps_inputs);
        let mut waiting = lock(waiting);
        if waiting.bytes + entry.len() > MAX_WAITING_BYTES {
            waiting.lost += 1;
            LOST.add(1);
        } else {
            waiting.bytes += entry.len();
            waiting.entries.push(entry);
        }
    }

    /// Stores the entry now, and gives its id for [`Self::record_completion`]. With the log turned off there is none.
    pub async fn record_start(&self, entry: &AuditEntry<'_>) -> Result<Option<i64>> {
        if !self.is_enabled() {
            return Ok(None);
        }
        with_timeout(async {
            // Outside a transaction, a statement that is given up on could still be carried out.
            let mut transaction = self.store.begin().await?;
            let ids = entry::insert(&mut transaction, &self.store, &[entry.to_json(self.keeps_inputs)], true).await?;
            transaction.commit().await?;
            Ok(ids.first().copied())
        })
        .await
    }

    /// Has that entry's time and outcome written soon.
    pub fn record_completion(&self, id: i64, entry: &AuditEntry<'_>) {
        if let Some(waiting) = &self.waiting {
            let (at, milliseconds, outcome) = (entry.at, entry.milliseconds, entry.outcome.to_string());
            lock(waiting).completions.push(Completion { id, at, milliseconds, outcome });
        }
    }

    /// Tells the store that this process keeps entries from now on, so that it is marked if it stops without closing.
    pub fn begin(&self) {
        let _ = self.commands.try_send((Command::Begin, oneshot::channel().0));
    }

    /// Writes what is left, and logs how many entries go unwritten.
    pub async fn close(&self) {
        self.tell(Command::Close).await;
    }

    /// Entries with their ids, newest first.
    pub async fn entries(&self, filter: LogFilter<'_>, most: i64) -> Result<Vec<(i64, AuditEntry<'static>)>> {
        self.tell(Command::Flush).await;
        self.store.page("cortex_audit", entry::COLUMNS, filter, most).await?.iter().map(AuditEntry::read).collect()
    }

    pub(crate) fn start(store: Arc<Store>, is_on: bool, keeps_inputs: bool) -> Self {
        let (commands, received) = mpsc::channel(1);
        let waiting = is_on.then(Arc::<Mutex<Buffer>>::default);
        if let Some(waiting) = &waiting {
            tokio::spawn(Writer::new(Arc::clone(&store), Arc::clone(waiting)).run(received));
        }
        Self { store, waiting, keeps_inputs, commands }
    }

    /// Returns once it is done, or has failed.
    async fn tell(&self, command: Command) {
        // The sender is dropped when it is done.
        let (done, is_done) = oneshot::channel();
        if self.commands.send((command, done)).await.is_ok() {
            let _ = is_done.await;
        }
    }
}

fn lock(waiting: &Mutex<Buffer>) -> MutexGuard<'_, Buffer> {
    waiting.lock().unwrap_or_else(PoisonError::into_inner)
}
