//! What the holder of the server key may ask of the tool services, apart from calling a tool.

use std::sync::Arc;

use cortex_host_proto::tool::v1 as wire;

use crate::error::Error;
use crate::identity::Caller;
use crate::upstream::tools::{ToolCatalog, ToolServices, VariableValues};

/// Answers Cortex's server routes. The server key must have been checked.
pub struct CortexServer(pub(crate) Arc<ToolServices>);

impl CortexServer {
    /// While a service is down its last manifest is shown, so that a sync in that moment does not drop its tools.
    pub async fn catalog(&self) -> Result<Arc<ToolCatalog>, Error> {
        let catalog = self.0.current_catalog().await;
        if catalog.accepted.is_empty() && !catalog.is_complete { Err(Error::unavailable()) } else { Ok(catalog) }
    }

    /// The variables' values for one of Cortex's runs.
    pub async fn resolve_variables(&self, caller: &Caller, run: wire::Run) -> Result<VariableValues, Error> {
        self.0.resolve_variables(with_claims(run, caller)).await
    }

    /// The subject of a valid token, and its claims as JSON.
    pub async fn verify_token(&self, token: String) -> Result<Option<(String, String)>, Error> {
        self.0.verify_token(token).await
    }

    /// Passes Cortex's event on.
    pub async fn notify_approval_requested(&self, caller: &Caller, run: wire::Run) -> Result<(), Error> {
        self.0.notify_approval_requested(with_claims(run, caller)).await
    }
}

fn with_claims(run: wire::Run, caller: &Caller) -> wire::Run {
    wire::Run { claims_json: caller.claims_json().to_owned(), ..run }
}
