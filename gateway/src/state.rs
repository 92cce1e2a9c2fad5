//! What the handlers of MCP, OAuth and the console share.

use std::sync::Arc;

use cortex_host_core::Host;

use crate::http::address::Address;
use crate::http::response_budget::ResponseBudget;
use crate::paths::McpPaths;

pub(crate) struct AppState {
    pub(crate) host: Arc<Host>,
    pub(crate) project: String,
    pub(crate) address: Address,
    pub(crate) mcp_paths: McpPaths,
    pub(crate) budget: ResponseBudget,
    /// Each one's name and end-user token. Only the demo has any.
    pub(crate) sample_users: Vec<(String, String)>,
}
