//! Which agents there are. A sound file makes an agent exist, and its row in the ops store says the rest.
//!
//! A file that has changed becomes the next version. One that has not leaves the console's edits alone.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use cortex_host_ops::{Access, Registered};
use http::StatusCode;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::files::{self, Files};
use super::manifest::is_agent_name;
use super::{Agents, Manifest, Rights, Stock};
use crate::calls::Caller;
use crate::json::Quoted;
use crate::refusal::Refusal;

/// Bounds how often users can make us read the directory. The rows are read for every request.
const FRESH_FOR: Duration = Duration::from_millis(250);
const LOOK_INTERVAL: Duration = Duration::from_secs(2);

pub(super) struct Registry {
    directory: Option<PathBuf>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    survey: Option<(Instant, Arc<Survey>)>,
    /// The directory as it was when every file in it last got a verdict.
    settled: Option<Result<Files, String>>,
    /// For each file, the JSON that is registered, or the faults that are logged.
    verdicts: HashMap<String, Result<String, Vec<String>>>,
}

struct Survey {
    stock: Arc<Stock>,
    names: Vec<String>,
}

/// An agent as one caller finds it.
pub(crate) struct Agent {
    pub(crate) manifest: Manifest,
    pub(crate) version: i64,
    pub(crate) access: Access,
    pub(crate) rights: Rights,
    /// Why this version cannot run. Only someone who may edit it finds an agent that has any.
    pub(crate) faults: Vec<String>,
}

impl Registry {
    pub(super) fn new(directory: Option<PathBuf>) -> Self {
        Self { directory, state: Mutex::default() }
    }

    async fn files(&self) -> Result<Files, String> {
        let Some(directory) = self.directory.clone() else { return Ok(Files::new()) };
        tokio::task::spawn_blocking(move || files::read(&directory)).await.map_err(|error| error.to_string())?
    }
}

impl Agents {
    pub(crate) async fn stock(&self) -> Result<Arc<Stock>, Refusal> {
        Ok(Arc::clone(&self.survey().await?.stock))
    }

    /// By name.
    pub(crate) async fn visible_to(&self, caller: &Caller) -> Result<Vec<Agent>, Refusal> {
        self.look_up(caller, None).await
    }

    /// Those that the caller can delegate to.
    pub(crate) async fn roster(&self, caller: &Caller) -> Result<Vec<Agent>, Refusal> {
        Ok(self.visible_to(caller).await?.into_iter().filter(|agent| agent.faults.is_empty()).collect())
    }

    /// One that is hidden from the caller is refused like one that there is not.
    pub(crate) async fn find(&self, caller: &Caller, name: &str) -> Result<Agent, Refusal> {
        let found = if is_agent_name(name) { self.look_up(caller, Some(name)).await?.pop() } else { None };
        let missing = || Refusal::invalid(format!("There is no agent {}.", Quoted(name)));
        found.ok_or_else(|| missing().with_status(StatusCode::NOT_FOUND))
    }

    async fn look_up(&self, caller: &Caller, only: Option<&str>) -> Result<Vec<Agent>, Refusal> {
        let (survey, is_admin) = (self.survey().await?, self.admins.include(&caller.claims));
        let agent = |Registered { name, version, manifest, access }| {
            let rights = Rights::of(&caller.person, is_admin, &access).filter(|_| survey.names.contains(&name))?;
            let unreadable = |cause: &String| tracing::error!(name, version, cause, "a stored manifest cannot be read");
            let manifest = Manifest::read(&manifest).inspect_err(unreadable).ok()?;
            let faults = survey.stock.faults(&manifest, |_| true);
            (faults.is_empty() || rights >= Rights::Edit).then_some(Agent { manifest, version, access, rights, faults })
        };
        let mut agents: Vec<_> = self.calls.ops.agents(only).await?.into_iter().filter_map(agent).collect();
        agents.sort_by(|one, other| one.manifest.name.cmp(&other.manifest.name));
        Ok(agents)
    }

    /// Reconciles the rows with the files, unless that has just been done.
    async fn survey(&self) -> Result<Arc<Survey>, Refusal> {
        let asked = Instant::now();
        let mut state = self.registry.state.lock().await;
        if let Some((_, survey)) = state.survey.as_ref().filter(|(made, _)| *made + FRESH_FOR > asked) {
            return Ok(Arc::clone(survey));
        }
        let (read, stock) = tokio::join!(self.registry.files(), Stock::take(&self.calls, &self.services));
        if let (Err(cause), true) = (&read, state.settled.as_ref() != Some(&read)) {
            tracing::error!(cause, "there are no agents");
        }
        let mut is_settled = true;
        state.verdicts.retain(|file, _| read.as_ref().is_ok_and(|files| files.contains_key(file)));
        for (file, text) in read.iter().flatten() {
            let verdict = match stock.admit(file, text) {
                // In an outage the last verdict stands.
                Ok(manifest) if !stock.is_sure_of(&manifest) => {
                    is_settled = false;
                    continue;
                }
                admitted => admitted.map(|manifest| manifest.to_json()),
            };
            if state.verdicts.get(file) != Some(&verdict) {
                self.act_on(file, &verdict).await?;
                state.verdicts.insert(file.clone(), verdict);
            }
        }
        let sound = state.verdicts.iter().filter(|(_, verdict)| verdict.is_ok());
        let names = sound.filter_map(|(file, _)| files::agent_name(file)).map(str::to_owned).collect();
        let survey = Arc::new(Survey { stock: Arc::new(stock), names });
        (state.survey, state.settled) = (Some((Instant::now(), Arc::clone(&survey))), is_settled.then_some(read));
        Ok(survey)
    }

    async fn act_on(&self, file: &str, verdict: &Result<String, Vec<String>>) -> Result<(), Refusal> {
        match verdict {
            Ok(json) if self.calls.ops.import_agent(files::agent_name(file).unwrap_or_default(), json).await? => {
                tracing::info!(file, "an agent's manifest is registered");
            }
            Ok(_) => {}
            Err(faults) => tracing::warn!(file, cause = faults.join("; "), "an agent's manifest is skipped"),
        }
        Ok(())
    }
}

/// Has a changed file registered, or its faults logged, though nobody asks for an agent.
pub(super) async fn follow(agents: Weak<Agents>) {
    while let Some(agents) = agents.upgrade() {
        let files = agents.registry.files().await;
        if agents.registry.state.lock().await.settled != Some(files) {
            // The cause of a failure has been logged.
            let _ = agents.survey().await;
        }
        drop(agents);
        tokio::time::sleep(LOOK_INTERVAL).await;
    }
}
