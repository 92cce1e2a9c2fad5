//! Which agents there are. A sound file makes an agent exist, and its row in the ops store says the rest.
//!
//! A file that has changed becomes the next version. One that has not leaves the console's edits alone.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use cortex_host_ops::{AgentAccess, AgentStore, StoredAgent};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::access::Rights;
use super::endpoints::AvailableEndpoints;
use super::files::{self, Files};
use super::manifest::{Manifest, is_agent_name};
use crate::error::Error;
use crate::identity::Caller;
use crate::json::Quoted;
use crate::toolbox::Toolbox;
use crate::upstream::AgentServices;

/// Bounds how often users can make us read the directory. The rows are read for every request.
const FRESH_FOR: Duration = Duration::from_millis(250);
const LOOK_INTERVAL: Duration = Duration::from_secs(2);

/// The registry of agents.
pub struct Agents {
    pub(super) toolbox: Arc<Toolbox>,
    pub(super) store: AgentStore,
    services: AgentServices,
    directory: Option<PathBuf>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    snapshot: Option<(Instant, Arc<Snapshot>)>,
    /// The directory as it was when every file in it last got a result.
    settled: Option<Result<Files, String>>,
    /// For each file, the JSON that is registered, or the faults that are logged.
    results: HashMap<String, Result<String, Vec<String>>>,
}

struct Snapshot {
    endpoints: Arc<AvailableEndpoints>,
    names: Vec<String>,
}

/// An agent as one caller finds it.
#[non_exhaustive]
pub struct Agent {
    /// The manifest of its current version.
    pub manifest: Manifest,
    /// Counts from 1.
    pub version: i64,
    /// Who may use it.
    pub access: AgentAccess,
    /// What this caller may do with it.
    pub rights: Rights,
    /// Why this version cannot run. Only someone who may edit it finds an agent that has any.
    pub faults: Vec<String>,
}

impl Agents {
    pub(crate) fn start(
        directory: Option<PathBuf>,
        toolbox: Arc<Toolbox>,
        services: AgentServices,
        store: AgentStore,
    ) -> Arc<Self> {
        let agents = Arc::new(Self { toolbox, store, services, directory, state: Mutex::default() });
        tokio::spawn(follow(Arc::downgrade(&agents)));
        agents
    }

    /// What a manifest may name now.
    pub async fn endpoints(&self) -> Result<Arc<AvailableEndpoints>, Error> {
        Ok(Arc::clone(&self.snapshot().await?.endpoints))
    }

    /// The agents that the caller may use or edit, by name.
    pub async fn visible_to(&self, caller: &Caller) -> Result<Vec<Agent>, Error> {
        self.look_up(caller, None).await
    }

    /// The agents that the caller can delegate to.
    pub async fn roster(&self, caller: &Caller) -> Result<Vec<Agent>, Error> {
        Ok(self.visible_to(caller).await?.into_iter().filter(|agent| agent.faults.is_empty()).collect())
    }

    /// An agent that is hidden from the caller is refused as if it did not exist.
    pub async fn find(&self, caller: &Caller, name: &str) -> Result<Agent, Error> {
        let found = if is_agent_name(name) { self.look_up(caller, Some(name)).await?.pop() } else { None };
        found.ok_or_else(|| Error::not_found(format!("There is no agent {}.", Quoted(name))))
    }

    async fn files(&self) -> Result<Files, String> {
        let Some(directory) = self.directory.clone() else { return Ok(Files::new()) };
        tokio::task::spawn_blocking(move || files::read(&directory)).await.map_err(|error| error.to_string())?
    }

    async fn look_up(&self, caller: &Caller, only: Option<&str>) -> Result<Vec<Agent>, Error> {
        let snapshot = self.snapshot().await?;
        let agent = |StoredAgent { name, version, manifest, access }| {
            let rights =
                Rights::of(&caller.person, caller.is_admin, &access).filter(|_| snapshot.names.contains(&name))?;
            let unreadable = |cause: &String| tracing::error!(name, version, cause, "a stored manifest cannot be read");
            let manifest = Manifest::read(&manifest).inspect_err(unreadable).ok()?;
            let faults = snapshot.endpoints.faults(&manifest, |_| true);
            (faults.is_empty() || rights >= Rights::Edit).then_some(Agent { manifest, version, access, rights, faults })
        };
        let mut agents: Vec<_> = self.store.agents(only).await?.into_iter().filter_map(agent).collect();
        agents.sort_by(|one, other| one.manifest.name.cmp(&other.manifest.name));
        Ok(agents)
    }

    /// Reconciles the rows with the files, unless that has just been done.
    async fn snapshot(&self) -> Result<Arc<Snapshot>, Error> {
        let asked = Instant::now();
        let mut state = self.state.lock().await;
        if let Some((_, snapshot)) = state.snapshot.as_ref().filter(|(made, _)| *made + FRESH_FOR > asked) {
            return Ok(Arc::clone(snapshot));
        }
        let (read, endpoints) = tokio::join!(self.files(), AvailableEndpoints::look_up(&self.toolbox, &self.services));
        if let (Err(cause), true) = (&read, state.settled.as_ref() != Some(&read)) {
            tracing::error!(cause, "there are no agents");
        }
        let mut is_settled = true;
        state.results.retain(|file, _| read.as_ref().is_ok_and(|files| files.contains_key(file)));
        for (file, text) in read.iter().flatten() {
            let result = match endpoints.admit(file, text) {
                // In an outage the last result stands.
                Ok(manifest) if !endpoints.is_sure_of(&manifest) => {
                    is_settled = false;
                    continue;
                }
                admitted => admitted.map(|manifest| manifest.to_json()),
            };
            if state.results.get(file) != Some(&result) {
                self.register(file, &result).await?;
                state.results.insert(file.clone(), result);
            }
        }
        let sound = state.results.iter().filter(|(_, result)| result.is_ok());
        let names = sound.filter_map(|(file, _)| files::agent_name(file)).map(str::to_owned).collect();
        let snapshot = Arc::new(Snapshot { endpoints: Arc::new(endpoints), names });
        (state.snapshot, state.settled) = (Some((Instant::now(), Arc::clone(&snapshot))), is_settled.then_some(read));
        Ok(snapshot)
    }

    async fn register(&self, file: &str, result: &Result<String, Vec<String>>) -> Result<(), Error> {
        match result {
            Ok(json) if self.store.import_agent(files::agent_name(file).unwrap_or_default(), json).await? => {
                tracing::info!(file, "an agent's manifest is registered");
            }
            Ok(_) => {}
            Err(faults) => tracing::warn!(file, cause = faults.join("; "), "an agent's manifest is skipped"),
        }
        Ok(())
    }
}

/// Has a changed file registered, or its faults logged, though nobody asks for an agent.
async fn follow(agents: Weak<Agents>) {
    while let Some(agents) = agents.upgrade() {
        let files = agents.files().await;
        if agents.state.lock().await.settled != Some(files) {
            // The cause of a failure has been logged.
            let _ = agents.snapshot().await;
        }
        drop(agents);
        tokio::time::sleep(LOOK_INTERVAL).await;
    }
}
