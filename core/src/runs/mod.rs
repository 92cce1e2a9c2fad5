//! Runs an agent for a caller. The agent service holds the model and the sandbox. The caller and the tools stay here.

mod cancellation;
mod delegate;
mod detached;
mod ledger;
mod limiter;
mod overflow;
mod run;
mod runner;
mod toolset;

pub use cortex_host_ops::LedgerEntry;

pub use self::cancellation::Cancellation;
pub use self::delegate::{Delegation, delegate_definition};
pub use self::detached::RunUpdate;
pub use self::run::RunEvent;
pub use self::runner::{RunHandle, RunRequest, Runner};
