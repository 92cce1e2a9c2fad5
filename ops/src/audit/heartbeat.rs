//! Each writer has a row while it may hold unwritten entries. A row that is left behind shows an unclean stop.

use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use tokio::time::Instant;

use super::{AuditEntry, entry};
use crate::connection::Connection;
use crate::store::Store;
use crate::{Result, now, random};

const BEAT: Duration = Duration::from_secs(5);

/// A writer that has not been seen for this long is taken for dead.
const SILENCE: Duration = Duration::from_secs(20);

/// The set of process ids that ours is one of, ours, and a random name, with spaces between them.
static PROCESS: LazyLock<String> = LazyLock::new(|| format!("{} {} {}", *MACHINE, std::process::id(), random::<8>()));

/// Empty where it cannot be told.
static MACHINE: LazyLock<String> = LazyLock::new(|| {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
    let namespace = std::fs::read_link("/proc/self/ns/pid").ok();
    boot.zip(namespace).map(|(boot, namespace)| format!("{}/{}", boot.trim(), namespace.display())).unwrap_or_default()
});

pub(super) struct Heartbeat {
    id: String,
    /// The first and the last of the beats that have followed each other with no gap.
    beats: Option<(Instant, Instant)>,
}

impl Heartbeat {
    pub(super) fn new() -> Self {
        Self { id: random::<16>(), beats: None }
    }

    /// Says false if the batch of this number is stored already.
    pub(super) async fn take_number(&self, connection: &mut Connection, store: &Store, batch: i64) -> Result<bool> {
        const UPSERT: &str = "INSERT INTO cortex_audit_writers VALUES ($1, $2, $3, $4, $5) ON CONFLICT (id) \
            DO UPDATE SET batch = $4, seen_at = $5 WHERE cortex_audit_writers.batch < $4";
        let upsert = sqlx::query(UPSERT).bind(&self.id).bind(&store.project).bind(&*PROCESS).bind(batch).bind(now());
        Ok(upsert.execute(connection).await?.rows_affected() == 1)
    }

    /// Every few seconds, shows that this writer lives, and marks those that do not.
    pub(super) async fn beat(&mut self, store: &Store) -> Result<()> {
        const SEE: &str = "UPDATE cortex_audit_writers SET seen_at = $1 WHERE id = $2";
        const OTHERS: &str =
            "SELECT id, process, seen_at FROM cortex_audit_writers WHERE project = $1 AND process <> $2";
        if self.beats.is_some_and(|(_, last)| last.elapsed() < BEAT) {
            return Ok(());
        }
        let mut transaction = store.begin().await?;
        self.take_number(&mut transaction, store, 0).await?;
        sqlx::query(SEE).bind(now()).bind(&self.id).execute(&mut *transaction).await?;
        // After an outage of the store, every writer looks dead for a while.
        let first =
            self.beats.filter(|(_, last)| last.elapsed() < BEAT * 2).map_or_else(Instant::now, |(first, _)| first);
        let is_silent = |seen_at: i64| first.elapsed() >= BEAT * 2 && seen_at < now() - SILENCE.as_millis() as i64;
        let others: Vec<(String, String, i64)> =
            sqlx::query_as(OTHERS).bind(&store.project).bind(&*PROCESS).fetch_all(&mut *transaction).await?;
        for (id, _, seen_at) in
            others.into_iter().filter(|(_, process, seen_at)| has_exited(process) || is_silent(*seen_at))
        {
            let delete = sqlx::query("DELETE FROM cortex_audit_writers WHERE id = $1").bind(id);
            if delete.execute(&mut *transaction).await?.rows_affected() == 1 {
                let marker = AuditEntry { at: seen_at, action: "unclean_stop".into(), ..AuditEntry::default() };
                entry::insert(&mut transaction, store, &[marker.to_json(false)], false).await?;
                tracing::warn!("a gateway stopped uncleanly, so the audit log may lack its last entries");
            }
        }
        transaction.commit().await?;
        self.beats = Some((first, Instant::now()));
        Ok(())
    }

    /// The writers of earlier configurations may outlive the last call, though they have nothing left.
    pub(super) async fn leave(&self, store: &Store, is_process_ending: bool) -> Result<()> {
        let delete = sqlx::query("DELETE FROM cortex_audit_writers WHERE id = $1 OR process = $2").bind(&self.id);
        delete.bind(if is_process_ending { PROCESS.as_str() } else { "" }).execute(store.pool().await?).await?;
        Ok(())
    }
}

/// On our own machine there is no need to wait.
fn has_exited(process: &str) -> bool {
    let mut parts = process.split(' ');
    let (Some(machine), Some(id)) = (parts.next(), parts.next()) else { return false };
    !machine.is_empty()
        && machine == *MACHINE
        && (id == std::process::id().to_string() || !Path::new("/proc").join(id).exists())
}
