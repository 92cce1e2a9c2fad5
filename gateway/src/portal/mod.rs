//! What MCP, OAuth and the console share: they all serve a person directly, with no Cortex engine between.

mod address;
mod admins;
mod settings;

use std::sync::Arc;

use cortex_host_ops::{Grant, Terms};

pub(crate) use self::address::{Address, Naming};
pub(crate) use self::admins::Admins;
pub(crate) use self::settings::Settings;
use crate::agents::Agents;
use crate::calls::{Caller, Calls, Protocol};
use crate::identity::{self, Identity};
use crate::people::{Basis, Current};
use crate::refusal::Refusal;

pub(crate) struct Portal {
    pub(crate) project: String,
    pub(crate) address: Address,
    pub(crate) settings: Settings,
    pub(crate) identity: Option<Arc<Identity>>,
    pub(crate) calls: Calls,
    pub(crate) agents: Option<Arc<Agents>>,
}

impl Portal {
    /// The paths of the project's MCP servers. Each is a resource of its own.
    pub(crate) fn mcp_paths(&self) -> Vec<String> {
        let orchestrator = self.agents.is_some().then(|| self.orchestrator_path());
        ["/mcp".to_owned(), self.project_path()].into_iter().chain(orchestrator).collect()
    }

    pub(crate) fn project_path(&self) -> String {
        format!("/mcp/p/{}/b/main", self.project)
    }

    pub(crate) fn orchestrator_path(&self) -> String {
        format!("/mcp/p/{}/orchestrator", self.project)
    }

    /// Whoever holds a secret of this grant.
    pub(crate) async fn holder(&self, grant: &Grant, protocol: Protocol) -> Result<Caller, Refusal> {
        let client = match protocol {
            Protocol::Console => String::new(),
            _ => format!("{} ({})", grant.terms.label, grant.prefix),
        };
        self.caller(Basis::Grant(grant.clone()), protocol, client).await
    }

    /// The user of a JWT that the application's provider has made out to this resource.
    pub(crate) async fn bearer_of_jwt(&self, token: &str, resource: &str) -> Result<Caller, Refusal> {
        let mut verified = None;
        if let Some(provider) = &self.settings.provider {
            verified = provider.verify_for(token, resource).await;
        }
        if let (None, Some(identity)) = (&verified, &self.identity) {
            verified = identity.verify_for(token, resource).await;
        }
        let claims = verified.unwrap_or_else(|| Err(Refusal::forbidden("The token is not one of this host's.")))?;
        let terms = Terms { is_known: true, ..identity::terms(&claims, "")? };
        self.caller(Basis::Jwt(terms), Protocol::Mcp, "JWT".to_owned()).await
    }

    async fn caller(&self, basis: Basis, protocol: Protocol, client: String) -> Result<Caller, Refusal> {
        let Current { person, claims } = self.calls.people.current(&basis).await?;
        Ok(Caller { protocol, person, claims, client, basis: Some(Arc::new(basis)) })
    }
}
