//! The paths that one protocol's answers name in another.

pub(crate) const AUTHORIZE: &str = "/oauth/authorize";
pub(crate) const RESOURCE_METADATA: &str = "/.well-known/oauth-protected-resource";
pub(crate) const SIGN_IN: &str = "/console/sign-in";

/// The project's MCP servers. Each is an OAuth resource of its own.
pub(crate) struct McpPaths {
    pub(crate) project: String,
    /// `None` if the host has no agents.
    pub(crate) orchestrator: Option<String>,
}

impl McpPaths {
    pub(crate) fn new(project: &str, has_agents: bool) -> Self {
        Self {
            project: format!("/mcp/p/{project}/b/main"),
            orchestrator: has_agents.then(|| format!("/mcp/p/{project}/orchestrator")),
        }
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &str> {
        ["/mcp", &self.project].into_iter().chain(self.orchestrator.as_deref())
    }
}
