//! The audit log. Most calls only leave their entry in memory, and never wait for the store or fail with it.
//!
//! Entries that find no room are counted, and the count is written in their place once the store takes entries again.

mod entry;
mod presence;
mod writer;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cortex_host_telemetry::Tally;
use tokio::sync::{mpsc, oneshot};

pub use self::entry::Entry;
use self::writer::{Command, Writer};
use crate::store::{Store, in_time};
use crate::{Filter, Ops, Result};

const MAX_WAITING_BYTES: usize = 8 << 20;

static LOST: Tally = Tally::named("cortex.audit.lost");

#[derive(Clone)]
pub(crate) struct Log {
    waiting: Option<Arc<Mutex<Waiting>>>,
    pub(crate) keeps_inputs: bool,
    commands: mpsc::Sender<(Command, oneshot::Sender<()>)>,
}

#[derive(Default)]
struct Waiting {
    /// Each as JSON.
    entries: Vec<String>,
    /// Those of the entries, until they are written.
    bytes: usize,
    lost: i64,
    endings: Vec<Ending>,
}

/// What came of a call whose entry is stored already.
struct Ending {
    id: i64,
    at: i64,
    milliseconds: i64,
    outcome: String,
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

    /// Stores the entry now, and gives its id for [`Self::record_ending`]. With the log turned off there is none.
    pub async fn record_beginning(&self, entry: &Entry<'_>) -> Result<Option<i64>> {
        if !self.audits() {
            return Ok(None);
        }
        in_time(async {
            // Outside a transaction, a statement that is given up on could still be carried out.
            let mut transaction = self.store.begin().await?;
            let ids =
                entry::insert(&mut transaction, &self.store, &[entry.to_json(self.log.keeps_inputs)], true).await?;
            transaction.commit().await?;
            Ok(ids.first().copied())
        })
        .await
    }

    /// Has that entry's time and outcome written soon.
    pub fn record_ending(&self, id: i64, entry: &Entry<'_>) {
        if let Some(waiting) = &self.log.waiting {
            let (at, milliseconds, outcome) = (entry.at, entry.milliseconds, entry.outcome.to_string());
            lock(waiting).endings.push(Ending { id, at, milliseconds, outcome });
        }
    }

    /// Tells the store that this process keeps entries from now on, so that it is marked if it stops without closing.
    pub fn begin_auditing(&self) {
        let _ = self.log.commands.try_send((Command::Begin, oneshot::channel().0));
    }

    /// Writes what is left, and logs how many entries go unwritten.
    pub async fn close(&self) {
        self.log.tell(Command::Close).await;
    }

    /// Entries with their ids, newest first.
    pub async fn entries(&self, filter: Filter<'_>, most: i64) -> Result<Vec<(i64, Entry<'static>)>> {
        self.log.tell(Command::Flush).await;
        self.page("cortex_audit", entry::COLUMNS, filter, most).await?.iter().map(Entry::read).collect()
    }
}

impl Log {
    pub(crate) fn start(store: Arc<Store>, is_on: bool, keeps_inputs: bool) -> Self {
        let (commands, received) = mpsc::channel(1);
        let waiting = is_on.then(Arc::<Mutex<Waiting>>::default);
        if let Some(waiting) = &waiting {
            tokio::spawn(Writer::new(store, Arc::clone(waiting)).run(received));
        }
        Self { waiting, keeps_inputs, commands }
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

fn lock(waiting: &Mutex<Waiting>) -> MutexGuard<'_, Waiting> {
    waiting.lock().unwrap_or_else(PoisonError::into_inner)
}
