//! Changes an agent's manifest and access, for someone who has the right to.

use cortex_host_ops::{AgentAccess, AgentVersion, Person};

use super::access::{Rights, checked_access};
use super::manifest::Manifest;
use super::registry::{Agent, Agents};
use crate::error::{Error, ErrorKind};
use crate::identity::Caller;

/// An agent that its caller may edit. Having one is the proof of that right.
pub struct AgentEditor<'e> {
    agents: &'e Agents,
    caller: &'e Caller,
    agent: Agent,
}

/// New access to an agent. A person is written as `sub`, or as `sub (tenant)`.
pub struct AccessChange<'c> {
    /// The revision of the access that it builds on.
    pub revision: i64,
    /// Empty for nobody. It counts only from an admin.
    pub owner: &'c str,
    /// Whether it is for its owner, its shares and the admins alone.
    pub is_private: bool,
    /// Who may use it though it is private.
    pub shares: Vec<&'c str>,
}

impl<'e> AgentEditor<'e> {
    /// Fails unless the caller is the agent's owner or an admin.
    pub async fn open(agents: &'e Agents, caller: &'e Caller, name: &str) -> Result<Self, Error> {
        let agent = agents.find(caller, name).await?;
        if agent.rights < Rights::Edit {
            return Err(Error::forbidden("Only an agent's owner, or an admin, may edit it."));
        }
        Ok(Self { agents, caller, agent })
    }

    /// The agent as it was when it was opened.
    pub fn agent(&self) -> &Agent {
        &self.agent
    }

    /// The endpoints that the caller may give it: those that they may use, and those that it has already.
    pub async fn allowed_endpoints(&self) -> Result<Vec<String>, Error> {
        let toolbox = &self.agents.toolbox;
        let datasets = toolbox.datasets.list(self.caller).await?;
        let available = self.agents.endpoints().await?;
        let tools = toolbox.visible_in(self.caller, &available.tools);
        let mut endpoints: Vec<_> = (datasets.iter().map(|dataset| format!("dataset.{}", dataset.name)))
            .chain(tools.iter().map(|tool| format!("tool.{}", tool.name)))
            .chain(self.agent.manifest.tools.iter().map(|tool| tool.endpoint.clone()))
            .collect();
        endpoints.sort();
        endpoints.dedup();
        Ok(endpoints)
    }

    /// Newest first.
    pub async fn versions(&self) -> Result<Vec<AgentVersion>, Error> {
        Ok(self.agents.store.agent_versions(self.name()).await?)
    }

    /// The manifest of one version.
    pub async fn version(&self, number: i64) -> Result<Manifest, Error> {
        let json = self.agents.store.agent_version(self.name(), number).await?;
        Manifest::read(&json.ok_or_else(|| Error::not_found("This agent has no such version."))?)
            .map_err(Error::invalid)
    }

    /// Saves the next version, unless `base_version` is no longer the current one. The agent keeps its name.
    pub async fn save(&self, base_version: i64, manifest: Manifest) -> Result<(), Error> {
        // What is stored must be readable, and a schema may nest too deeply for that.
        let json = Manifest { name: self.name().to_owned(), ..manifest }.to_json();
        let manifest = Manifest::read(&json).map_err(|fault| unsaved(&fault))?;
        let allowed = self.allowed_endpoints().await?;
        self.store_version(base_version, &manifest, |endpoint| allowed.iter().any(|known| known == endpoint)).await
    }

    /// Saves an earlier version again, as the next one.
    pub async fn restore(&self, base_version: i64, number: i64) -> Result<(), Error> {
        self.store_version(base_version, &self.version(number).await?, |_| true).await
    }

    /// Only an admin names the owner, or shares with someone of another tenant.
    pub async fn set_access(&self, change: AccessChange<'_>) -> Result<(), Error> {
        let own = &self.caller.person;
        let owner = match self.agent.rights {
            Rights::Administer => self.person_named(change.owner, own).await?,
            _ => self.agent.access.owner.clone(),
        };
        let mut shares = Vec::new();
        for text in change.shares {
            shares.push(self.person_named(text, if owner.has_tenant() { &owner } else { own }).await?);
        }
        let access =
            checked_access(AgentAccess { owner, is_private: change.is_private, shares, revision: change.revision })?;
        // The rights were read at that revision too, so someone who has just lost them changes nothing.
        if access.revision == self.agent.access.revision
            && self.agents.store.set_agent_access(self.name(), &access).await?
        {
            return Ok(());
        }
        let why = "Someone changed the access while you were editing it. Theirs is shown, and yours is not saved.";
        Err(Error::new(ErrorKind::Conflict, why))
    }

    async fn person_named(&self, text: &str, beside: &Person) -> Result<Person, Error> {
        let AgentAccess { owner, shares, .. } = &self.agent.access;
        if let Some(unchanged) = shares.iter().chain([owner]).find(|known| known.to_string() == text) {
            return Ok(unchanged.clone());
        }
        let tenants = &self.agents.toolbox.authenticator.revalidator.tenants;
        let person = if text.is_empty() { Person::default() } else { tenants.parse_person(text, beside).await? };
        if self.agent.rights < Rights::Administer && person.tenant != self.caller.person.tenant {
            return Err(Error::forbidden("Only an admin may share an agent with someone of another tenant."));
        }
        Ok(person)
    }

    async fn store_version(
        &self,
        base_version: i64,
        manifest: &Manifest,
        allowed: impl Fn(&str) -> bool,
    ) -> Result<(), Error> {
        let faults = self.agents.endpoints().await?.faults(manifest, allowed);
        if !faults.is_empty() {
            return Err(unsaved(&faults.join("; ")));
        }
        let author = self.caller.person.to_string();
        if self.agents.store.save_agent(self.name(), base_version, &author, &manifest.to_json()).await? {
            return Ok(());
        }
        let why = "Someone saved a newer version while you were editing, so yours is not saved. Read theirs under \
                   Versions: saving again replaces it.";
        Err(Error::new(ErrorKind::Conflict, why))
    }

    fn name(&self) -> &str {
        &self.agent.manifest.name
    }
}

fn unsaved(why: &str) -> Error {
    Error::invalid(format!("Nothing is saved. {why}."))
}
