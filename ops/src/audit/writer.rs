//! The task that writes the waiting entries, each exactly once.
//!
//! A write that seems to have failed may have been committed. So each batch has a number, which is stored with it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::heartbeat::Heartbeat;
use super::{AuditEntry, Buffer, Completion, LOST, entry, lock};
use crate::store::{Store, with_timeout};
use crate::{Result, now};

const WRITE_INTERVAL: Duration = Duration::from_millis(250);

/// A statement's entries are copied several times on their way, so this bounds the writer's memory.
const ENTRIES_PER_BATCH: usize = 256;

pub(super) enum Command {
    Begin,
    Flush,
    Close,
}

pub(super) struct Writer {
    store: Arc<Store>,
    waiting: Arc<Mutex<Buffer>>,
    heartbeat: Heartbeat,
    has_begun: bool,
    batches: i64,
    /// The batch that is being tried. It stays the same until it is known to be stored.
    batch: Option<Batch>,
}

struct Batch {
    entries: Vec<String>,
    completions: Vec<Completion>,
    lost: i64,
}

impl Writer {
    pub(super) fn new(store: Arc<Store>, waiting: Arc<Mutex<Buffer>>) -> Self {
        Self { store, waiting, heartbeat: Heartbeat::new(), has_begun: false, batches: 0, batch: None }
    }

    pub(super) async fn run(mut self, mut commands: mpsc::Receiver<(Command, oneshot::Sender<()>)>) {
        let mut last_fault = None;
        loop {
            let heard = timeout(WRITE_INTERVAL, commands.recv()).await;
            self.has_begun |= matches!(heard, Ok(Some((Command::Begin, _))));
            let fault = with_timeout(self.write()).await.err().map(|error| error.to_string());
            if let Some(cause) = fault.as_ref().filter(|_| fault != last_fault) {
                tracing::error!(cause, "the audit log cannot be written; its entries wait while there is room");
            }
            match heard {
                Ok(None) => return self.leave(fault.is_none(), false).await,
                Ok(Some((Command::Close, _done))) => return self.leave(fault.is_none(), true).await,
                _ => last_fault = fault,
            }
        }
    }

    async fn write(&mut self) -> Result<()> {
        if self.has_begun {
            self.heartbeat.beat(&self.store).await?;
        }
        // What arrives meanwhile waits for the next time, so that this ends.
        let rounds = lock(&self.waiting).entries.len() / ENTRIES_PER_BATCH + 1 + usize::from(self.batch.is_some());
        for round in 1..=rounds {
            self.batch = self.batch.take().or_else(|| self.next_batch(round == rounds));
            let Some(batch) = &self.batch else { break };
            self.store_batch(batch).await?;
            lock(&self.waiting).bytes -= batch.entries.iter().map(String::len).sum::<usize>();
            if batch.lost > 0 {
                tracing::error!(count = batch.lost, "audit entries were lost");
            }
            (self.batch, self.batches) = (None, self.batches + 1);
        }
        Ok(())
    }

    /// The count of lost entries goes after those that found room, since that is where the gap is.
    fn next_batch(&self, is_last: bool) -> Option<Batch> {
        let mut waiting = lock(&self.waiting);
        let count = waiting.entries.len().min(ENTRIES_PER_BATCH);
        let entries: Vec<_> = waiting.entries.drain(..count).collect();
        let completions = std::mem::take(&mut waiting.completions);
        let lost = if is_last || waiting.entries.is_empty() { std::mem::take(&mut waiting.lost) } else { 0 };
        (count > 0 || !completions.is_empty() || lost > 0).then_some(Batch { entries, completions, lost })
    }

    async fn store_batch(&self, batch: &Batch) -> Result<()> {
        const END: &str =
            "UPDATE cortex_audit SET at = $1, milliseconds = $2, outcome = $3 WHERE id = $4 AND outcome = 'started'";
        let mut transaction = self.store.begin().await?;
        if self.heartbeat.take_number(&mut transaction, &self.store, self.batches + 1).await? {
            entry::insert(&mut transaction, &self.store, &batch.entries, false).await?;
            if batch.lost > 0 {
                let gap = AuditEntry { at: now(), action: "lost".into(), count: batch.lost, ..AuditEntry::default() };
                entry::insert(&mut transaction, &self.store, &[gap.to_json(false)], false).await?;
            }
            for Completion { id, at, milliseconds, outcome } in &batch.completions {
                sqlx::query(END).bind(at).bind(milliseconds).bind(outcome).bind(id).execute(&mut *transaction).await?;
            }
        }
        Ok(transaction.commit().await?)
    }

    /// With entries left, the store is not told, and so marks the gap.
    async fn leave(self, is_all_written: bool, is_process_ending: bool) {
        if is_all_written && (self.has_begun || self.batches > 0) {
            let _ = with_timeout(self.heartbeat.leave(&self.store, is_process_ending)).await;
        }
        let waiting = lock(&self.waiting);
        let unwritten = waiting.entries.len() + self.batch.as_ref().map_or(0, |batch| batch.entries.len());
        LOST.add(unwritten as u64);
        let count = unwritten as i64 + waiting.lost + self.batch.as_ref().map_or(0, |batch| batch.lost);
        if count > 0 {
            tracing::error!(count, "audit entries were lost");
        }
    }
}
