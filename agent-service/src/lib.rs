//! Runs agents. Each run is a sandboxed child process, whose parent holds the model's key and enforces the guardrails.
//!
//! The service knows no user and reaches no data. It asks the gateway that began a run to make each tool call.

mod channel;
mod child;
mod grpc;
mod guardrails;
mod model;
mod process;
mod run;
mod sandbox;

use std::num::NonZeroU16;
use std::sync::Arc;

use cortex_host_config::{Document, Keys, Location, Problems};
use serde::Deserialize;
use tokio::sync::Semaphore;
use tonic::service::Routes;

pub use self::child::run as run_child;
use self::model::Models;
pub use self::process::Program;
use self::process::{Launcher, NotStarted};
pub use self::sandbox::confine;

const DEFAULT_MAX_RUNS: u16 = 16;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SandboxSettings {
    max_runs: Option<NonZeroU16>,
    allow_unconfined: bool,
}

/// An agent service whose configuration has been read.
pub struct AgentService {
    models: Option<Arc<Models>>,
    launcher: Launcher,
    run_permits: Arc<Semaphore>,
    is_launchable: bool,
}

impl AgentService {
    /// Reads `[model]` and `[sandbox]`. `child` must call [`run_child`], before it starts any thread.
    pub fn configure(document: &Document, child: Program, problems: &mut Problems) -> Self {
        let settings: SandboxSettings = document.section("sandbox", problems);
        if !document.has("model") {
            problems.note(&Location::section("model"), "not set, so no agent can run");
        }
        Self {
            models: document.has("model").then(|| Models::configure(document, problems)).flatten().map(Arc::new),
            launcher: Launcher { program: child, allows_unconfined: settings.allow_unconfined },
            run_permits: Arc::new(Semaphore::new(settings.max_runs.map_or(DEFAULT_MAX_RUNS, NonZeroU16::get).into())),
            is_launchable: true,
        }
    }

    /// Starts a child to see whether it can be done. Fails with what the operator must do about it.
    pub async fn try_sandbox(&mut self) -> Result<(), String> {
        let tried = self.launcher.launch().await;
        self.is_launchable = !matches!(tried, Err(NotStarted::Unconfined(_)));
        let child = tried.map_err(|fault| fault.to_string())?;
        if let Some(cause) = &child.unconfined {
            tracing::warn!(cause, "agents run with no sandbox, as sandbox.allow_unconfined lets them");
        }
        child.end().await;
        Ok(())
    }

    /// Its gRPC routes. With no keys, every caller is served.
    pub fn into_routes(self, keys: Option<Keys>) -> Routes {
        grpc::routes(self, keys)
    }
}
