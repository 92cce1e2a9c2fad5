//! What runs leave in the store: the ledger, open approvals, and messages between gateways.

mod approvals;
mod handovers;
mod ledger;

use std::sync::Arc;

pub use self::approvals::ApprovalState;
pub use self::ledger::{LedgerEntry, RunRecord, ToolUse};
use crate::store::Store;

/// The runs' part of the store.
#[derive(Clone)]
pub struct RunStore {
    pub(crate) store: Arc<Store>,
    /// `ops.audit_inputs`.
    pub(crate) keeps_inputs: bool,
}
