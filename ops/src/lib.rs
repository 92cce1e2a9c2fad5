//! What gateways share and keep: tokens, OAuth grants and clients, approvals, the audit log, agents and their ledger.
//!
//! The store is SQLite or PostgreSQL. It is opened, created and migrated on first use, so a gateway starts without it.
//! Each project sees its own rows alone.

mod agents;
mod audit;
mod auth;
mod connection;
mod engine;
mod migrate;
mod paging;
mod person;
mod runs;
mod secret;
mod store;
mod upkeep;

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use cortex_host_config::{Document, Interval, Location, Problems};
use serde::Deserialize;

pub use self::agents::{AgentAccess, AgentStore, AgentVersion, StoredAgent};
pub use self::audit::{AuditEntry, AuditLog};
pub use self::auth::{
    AuthStore, Client, Grant, GrantKind, GrantTerms, MAX_LIFETIME_HOURS, ProviderSession, Purpose, SignIn, SignInState,
    TokenPair, ValidSecret,
};
pub use self::paging::LogFilter;
pub use self::person::{Person, Tenancy, TenantClaim};
pub use self::runs::{ApprovalState, LedgerEntry, RunRecord, RunStore, ToolUse};
pub use self::secret::{digest, random};
use self::store::Store;

const DEFAULT_URL: &str = "sqlite://cortex-ops.db";

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    url: String,
    audit: bool,
    audit_inputs: bool,
    audit_retention: Interval,
    audit_max_entries: NonZeroU32,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            url: DEFAULT_URL.to_owned(),
            audit: true,
            audit_inputs: true,
            audit_retention: Interval(Duration::from_hours(30 * 24)),
            audit_max_entries: const { NonZeroU32::new(500_000).unwrap() },
        }
    }
}

/// Why the store did not do what it was asked.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request is at fault. The message is fit for whoever made it.
    #[error("{0}")]
    Refused(String),
    /// The message is for the operator.
    #[error("the ops store cannot be used: {0}")]
    Unavailable(String),
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

type Result<T> = std::result::Result<T, Error>;

/// One project's view of the store, with a handle for each part. Background work ends when the last handle is dropped.
#[derive(Clone)]
pub struct Ops {
    /// Tokens, sessions, OAuth and tenants.
    pub auth: AuthStore,
    /// The audit log.
    pub audit: AuditLog,
    /// The agents' versions and access.
    pub agents: AgentStore,
    /// The ledger and approvals.
    pub runs: RunStore,
    store: Arc<Store>,
}

impl Ops {
    /// Reads `[ops]`, and opens nothing yet. It needs a Tokio runtime.
    pub fn configure(document: &Document, project: &str, problems: &mut Problems) -> Option<Self> {
        let settings: Settings = document.section("ops", problems);
        let mut report = |key, cause| problems.add(Location::section("ops").key(key), cause);
        let retention = settings.audit_retention.up_to_hours(MAX_LIFETIME_HOURS);
        let retention = retention.map_err(|cause| report("audit_retention", cause));
        let store = Store::new(&settings.url, document.directory(), project).map_err(|cause| report("url", cause));
        let store = Arc::new(store.ok()?);
        let limits = upkeep::Limits { age: retention.ok()?, entries: settings.audit_max_entries.get() };
        tokio::spawn(upkeep::run(Arc::downgrade(&store), limits));
        Some(Self {
            auth: AuthStore::start(Arc::clone(&store)),
            audit: AuditLog::start(Arc::clone(&store), settings.audit, settings.audit_inputs),
            agents: AgentStore { store: Arc::clone(&store) },
            runs: RunStore { store: Arc::clone(&store), keeps_inputs: settings.audit_inputs },
            store,
        })
    }

    /// Reports a store that could not be used. It creates and migrates nothing.
    pub async fn check(&self, problems: &mut Problems) {
        if let Err(Error::Unavailable(cause) | Error::Refused(cause)) = self.store.check().await {
            problems.add(Location::section("ops").key("url"), cause);
        }
    }
}

/// The store's clock: milliseconds since 1970.
pub fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64)
}

fn after(lifetime: Duration) -> i64 {
    now().saturating_add(i64::try_from(lifetime.as_millis()).unwrap_or(i64::MAX))
}
