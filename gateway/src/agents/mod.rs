//! Agents: which there are, who may use each, and the gateway's side of a run.
//!
//! The agent service holds the model and the sandbox. The caller and the tools stay here.

mod access;
mod files;
mod kit;
mod manifest;
mod overflow;
mod registry;
mod run;
mod services;
mod stock;

use std::num::NonZeroU16;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use cortex_host_config::{Document, Interval, Place, Problems};
use serde::Deserialize;

pub(crate) use self::access::{Rights, checked_access};
pub(crate) use self::kit::{delegate_definition, delegated_task};
pub(crate) use self::manifest::{Grounding, Guardrails, Manifest, ManifestTool};
pub(crate) use self::registry::Agent;
use self::registry::Registry;
use self::run::Places;
pub(crate) use self::run::{Errand, Event, Running};
pub use self::services::AgentServices;
use self::stock::Stock;
use crate::calls::Calls;
use crate::portal::Admins;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5 * 60);
const DEFAULT_MAX_RUNS_PER_USER: u16 = 4;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Section {
    directory: Option<PathBuf>,
    timeout: Option<Interval>,
    max_runs_per_user: Option<NonZeroU16>,
}

pub(crate) struct Settings {
    directory: Option<PathBuf>,
    timeout: Duration,
    max_runs_per_user: usize,
}

pub(crate) struct Agents {
    pub(crate) calls: Calls,
    /// Of one run.
    pub(crate) timeout: Duration,
    services: AgentServices,
    admins: Admins,
    registry: Registry,
    places: Places,
}

impl Settings {
    /// `None` if the configuration has nothing for agents.
    pub(crate) fn read(document: &Document, problems: &mut Problems) -> Option<Self> {
        let Section { directory, timeout, max_runs_per_user } = document.section("agents", problems);
        let directory = directory.map(|directory| document.directory().join(directory));
        if let Some(Err(cause)) = directory.as_deref().map(files::read) {
            problems.add(place("directory"), cause);
        }
        ["agents", "model", "agent_service"].into_iter().any(|section| document.has(section)).then(|| Self {
            directory,
            timeout: crate::interval(timeout, DEFAULT_TIMEOUT, 1, place("timeout"), problems),
            max_runs_per_user: max_runs_per_user.map_or(DEFAULT_MAX_RUNS_PER_USER, NonZeroU16::get).into(),
        })
    }

    /// Reports each manifest that would be skipped. It writes nothing.
    pub(crate) async fn check(&self, calls: &Calls, services: &AgentServices, problems: &mut Problems) {
        let stock = Stock::take(calls, services).await;
        let found = self.directory.as_deref().map(files::read).and_then(Result::ok);
        for (file, read) in found.unwrap_or_default() {
            match stock.admit(&file, &read) {
                Ok(manifest) if stock.is_sure_of(&manifest) => {}
                Ok(_) => problems.note(&place("directory"), format!("{file}: not every endpoint could be looked up")),
                Err(faults) => {
                    faults.iter().for_each(|fault| problems.add(place("directory"), format!("{file}: {fault}")))
                }
            }
        }
    }
}

impl Agents {
    pub(crate) fn start(settings: Settings, services: AgentServices, calls: Calls, admins: Admins) -> Arc<Self> {
        let Settings { directory, timeout, max_runs_per_user } = settings;
        let (registry, places) = (Registry::new(directory), Places::new(max_runs_per_user));
        let agents = Arc::new(Self { calls, timeout, services, admins, registry, places });
        tokio::spawn(registry::follow(Arc::downgrade(&agents)));
        agents
    }
}

fn place(key: &str) -> Place {
    Place::section("agents").key(key)
}
