//! An older client cancels a request with a notification, which may reach another gateway than the one with the run.

use std::time::Duration;

use cortex_host_ops::Ops;
use http::HeaderMap;
use serde_json::value::RawValue;

use super::SESSION_HEADER;
use super::bearer::Bearer;
use crate::refusal::Refusal;

const LOOK_INTERVAL: Duration = Duration::from_millis(500);
const LIFETIME: Duration = Duration::from_secs(10);

pub(super) struct Cancellation {
    ops: Ops,
    /// `None` without a session, since two clients with one token may give their requests the same id.
    key: Option<String>,
}

impl Cancellation {
    pub(super) fn of(request: &RawValue, bearer: &Bearer, headers: &HeaderMap, ops: &Ops) -> Self {
        let session = headers.get(SESSION_HEADER).and_then(|session| session.to_str().ok());
        let key = session.map(|session| serde_json::json!([bearer.owner, session, request.get()]).to_string());
        Self { ops: ops.clone(), key }
    }

    pub(super) async fn send(self) -> Result<(), Refusal> {
        let Some(key) = self.key else { return Ok(()) };
        Ok(self.ops.hand_over(&key, "", LIFETIME).await?)
    }

    pub(super) async fn arrives(self) {
        let Some(key) = self.key else { return std::future::pending().await };
        loop {
            tokio::time::sleep(LOOK_INTERVAL).await;
            if let Ok(Some(_)) = self.ops.take_over(&key).await {
                return;
            }
        }
    }
}
