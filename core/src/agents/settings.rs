//! `[agents]`.

use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use cortex_host_config::{Document, Interval, Location, Problems};
use serde::Deserialize;

use super::endpoints::AvailableEndpoints;
use super::files;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5 * 60);
const DEFAULT_MAX_RUNS_PER_USER: u16 = 4;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Section {
    directory: Option<PathBuf>,
    timeout: Option<Interval>,
    max_runs_per_user: Option<NonZeroU16>,
}

pub(crate) struct AgentSettings {
    pub(crate) directory: Option<PathBuf>,
    /// The time limit of one run.
    pub(crate) timeout: Duration,
    pub(crate) max_runs_per_user: usize,
}

impl AgentSettings {
    /// `None` if the configuration has nothing for agents.
    pub(crate) fn read(document: &Document, problems: &mut Problems) -> Option<Self> {
        let Section { directory, timeout, max_runs_per_user } = document.section("agents", problems);
        let directory = directory.map(|directory| document.directory().join(directory));
        if let Some(Err(cause)) = directory.as_deref().map(files::read) {
            problems.add(location("directory"), cause);
        }
        ["agents", "model", "agent_service"].into_iter().any(|section| document.has(section)).then(|| Self {
            directory,
            timeout: Interval::checked_or(timeout, DEFAULT_TIMEOUT, 1, location("timeout"), problems),
            max_runs_per_user: max_runs_per_user.map_or(DEFAULT_MAX_RUNS_PER_USER, NonZeroU16::get).into(),
        })
    }

    /// Reports each manifest that would be skipped. It writes nothing.
    pub(crate) fn check(&self, endpoints: &AvailableEndpoints, problems: &mut Problems) {
        let found = self.directory.as_deref().map(files::read).and_then(Result::ok);
        for (file, read) in found.unwrap_or_default() {
            match endpoints.admit(&file, &read) {
                Ok(manifest) if endpoints.is_sure_of(&manifest) => {}
                Ok(_) => {
                    problems.note(&location("directory"), format!("{file}: not every endpoint could be looked up"))
                }
                Err(faults) => {
                    faults.iter().for_each(|fault| problems.add(location("directory"), format!("{file}: {fault}")))
                }
            }
        }
    }
}

fn location(key: &str) -> Location {
    Location::section("agents").key(key)
}
