//! Carries a client's cancellation to the gateway that has the run, which may be another.

use std::time::Duration;

use cortex_host_ops::RunStore;

use super::runner::Runner;
use crate::error::Error;
use crate::identity::Caller;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
const LIFETIME: Duration = Duration::from_secs(10);

/// The signal that one of a caller's requests is cancelled.
pub struct Cancellation {
    store: RunStore,
    key: String,
}

impl Cancellation {
    /// `request` must tell this request from all others of the same token.
    pub fn new(runner: &Runner, caller: &Caller, request: &[&str]) -> Self {
        let key = serde_json::json!([caller.approver().map(|approver| approver.0), request]).to_string();
        Self { store: runner.dependencies.store.clone(), key }
    }

    /// Cancels the request.
    pub async fn send(self) -> Result<(), Error> {
        Ok(self.store.hand_over(&self.key, "", LIFETIME).await?)
    }

    /// Returns once the request is cancelled.
    pub async fn received(self) {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            if let Ok(Some(_)) = self.store.take_over(&self.key).await {
                return;
            }
        }
    }
}
