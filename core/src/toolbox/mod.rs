//! Every tool that a caller has: the three for datasets, and the application's own.
//!
//! [`Toolbox::invoke`] is the only way to run one, so its rule, its approval and its audit entry hold on every route.

mod approval;
mod cortex_server;
pub(crate) mod dataset_tools;
pub(crate) mod definitions;
pub(crate) mod input;
mod invoke;
mod rules;
pub(crate) mod schema;

pub(crate) use self::approval::{APPROVAL_TIMEOUT, POLL_INTERVAL};
pub use self::approval::{Approval, ApprovalRequest, Approvals};
pub use self::cortex_server::CortexServer;
pub use self::definitions::{Effect, ToolDefinition};
pub use self::invoke::{Endpoint, Origin, Outcome, ToolCall, Toolbox, VisibleTools};
pub(crate) use self::rules::Rules;
