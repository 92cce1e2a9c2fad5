//! The audit log: an entry for every query and tool call, and who may read which.

use std::sync::Arc;
use std::time::Instant;

pub use cortex_host_ops::AuditEntry;
use cortex_host_ops::{AuditLog, AuthStore, LogFilter, Person, now};
use cortex_host_telemetry::trace_id;

use crate::error::{Error, ErrorKind};
use crate::identity::{Caller, Tenants};

/// Writes and reads the audit log.
#[derive(Clone)]
pub struct Audit {
    pub(crate) log: AuditLog,
    pub(crate) auth: AuthStore,
    pub(crate) tenants: Arc<Tenants>,
}

/// Which page of the audit log or of the ledger to read.
#[derive(Clone, Copy)]
pub struct LogPage<'p> {
    /// Only this subject's entries. It counts only for an admin, since others always get their own.
    pub subject: Option<&'p str>,
    /// Only entries that are older than the one with this id.
    pub before: Option<i64>,
    /// The most entries to return.
    pub size: i64,
}

/// An entry that is recorded when it is dropped, so that a call whose caller has gone leaves one too.
pub(crate) struct Recording<'r> {
    log: &'r AuditLog,
    pub(crate) entry: AuditEntry<'r>,
    start: Instant,
    /// Its id, if it has been stored already.
    stored: Option<i64>,
}

impl<'p> LogPage<'p> {
    pub(crate) fn filter_for(self, caller: &'p Caller) -> LogFilter<'p> {
        let Person { subject, tenant } = &caller.person;
        match caller.is_admin {
            true => LogFilter { subject: self.subject, tenant: None, before: self.before },
            false => LogFilter { subject: Some(subject), tenant: Some(tenant), before: self.before },
        }
    }
}

impl Audit {
    /// `ops.audit`.
    pub fn is_enabled(&self) -> bool {
        self.log.is_enabled()
    }

    /// The caller's own entries with their ids, newest first. An admin gets everyone's, and alone gets their SQL.
    pub async fn entries(&self, caller: &Caller, page: LogPage<'_>) -> Result<Vec<(i64, AuditEntry<'static>)>, Error> {
        let mut entries = self.log.entries(page.filter_for(caller), page.size).await?;
        if !caller.is_admin {
            entries.iter_mut().for_each(|(_, entry)| entry.statement = "".into());
        }
        Ok(entries)
    }

    /// Whether the caller is an admin, and this subject has entries whose tenant is not known.
    pub async fn can_assign_tenant(&self, caller: &Caller, subject: &str) -> Result<bool, Error> {
        let unassigned = LogFilter { subject: Some(subject), tenant: Some(""), before: None };
        Ok(caller.is_admin && !self.log.entries(unassigned, 1).await?.is_empty())
    }

    /// Gives a person the entries, runs and agents that have their subject and no known tenant.
    pub async fn assign_tenant(&self, caller: &Caller, subject: &str, tenant: &str) -> Result<(), Error> {
        if !caller.is_admin {
            return Err(Error::forbidden("Only an admin may name a user's tenant."));
        }
        let tenant = self.tenants.settled().await?.tenancy.parse(tenant).map_err(Error::invalid)?;
        Ok(self.auth.assign_tenant(&Person { subject: subject.replace('\0', ""), tenant }).await?)
    }

    /// Begins an entry. Its outcome is `cancelled` until it is given another.
    pub(crate) fn begin<'r>(
        &'r self,
        caller: &'r Caller,
        action: &'static str,
        target: &'r str,
        input: impl FnOnce() -> String,
    ) -> Recording<'r> {
        let entry = AuditEntry {
            subject: caller.person.subject.as_str().into(),
            tenant: caller.person.tenant.as_str().into(),
            protocol: caller.route.name().into(),
            client: caller.client.as_deref().unwrap_or_default().into(),
            action: action.into(),
            target: target.into(),
            outcome: "cancelled".into(),
            trace_id: trace_id().unwrap_or_default().into(),
            input: self.is_enabled().then(input).unwrap_or_default().into(),
            ..AuditEntry::default()
        };
        Recording { log: &self.log, entry, start: Instant::now(), stored: None }
    }
}

impl Recording<'_> {
    /// Stores the entry now, so that it is there even if the gateway is killed during the call.
    pub(crate) async fn store_now(&mut self) -> Result<(), Error> {
        let started = AuditEntry { at: now(), outcome: "started".into(), ..self.entry.clone() };
        self.stored = self.log.record_start(&started).await?;
        Ok(())
    }

    /// Leaves the wait for an approval out of the entry's duration.
    pub(crate) fn restart_clock(&mut self) {
        self.start = Instant::now();
    }

    pub(crate) fn set_outcome<T>(&mut self, outcome: &Result<T, Error>) {
        self.entry.outcome = match outcome {
            Ok(_) => "ok",
            Err(error) if error.kind == ErrorKind::Unavailable => "unavailable",
            Err(error) => error.kind.code(),
        }
        .into();
    }
}

impl Drop for Recording<'_> {
    fn drop(&mut self) {
        self.entry.at = now();
        self.entry.milliseconds = self.start.elapsed().as_millis() as i64;
        match self.stored {
            Some(id) => self.log.record_completion(id, &self.entry),
            None => self.log.record(&self.entry),
        }
    }
}
