//! Asks the sign-in provider about a person again, with their refresh token.

use std::sync::Arc;
use std::time::Duration;

use cortex_host_ops::{Ops, SignIn, Standing};
use tokio::time::{Instant, sleep};

use crate::identity::Provider;
use crate::refusal::Refusal;

/// For another request that is asking already.
const PATIENCE: Duration = Duration::from_secs(12);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub(super) async fn claims(ops: &Ops, provider: &Arc<Provider>, sign_in: &SignIn) -> Result<String, Refusal> {
    let (ops, provider, sign_in) = (ops.clone(), Arc::clone(provider), sign_in.clone());
    // The old token is spent once it is sent, so the new one must be stored even if the caller leaves.
    tokio::spawn(async move { ask_in_turn(&ops, &provider, &sign_in).await }).await.map_err(|_| Refusal::internal())?
}

async fn ask_in_turn(ops: &Ops, provider: &Provider, sign_in: &SignIn) -> Result<String, Refusal> {
    let (start, ended) =
        (Instant::now(), || Refusal::forbidden("The identity provider no longer vouches for the user."));
    let mut last = loop {
        match ops.standing(sign_in).await? {
            Standing::Fresh(claims) => return Ok(claims),
            Standing::Due(last) => break last,
            Standing::Ended => return Err(ended()),
            Standing::Leased if start.elapsed() > PATIENCE => return Err(Refusal::unavailable()),
            Standing::Leased => sleep(POLL_INTERVAL).await,
        }
    };
    match provider.refresh(&mut last).await {
        Ok(false) => {
            ops.end_sign_in(sign_in).await?;
            Err(ended())
        }
        outcome => {
            ops.renew_sign_in(sign_in, &last).await?;
            outcome.map(|_| last.claims)
        }
    }
}
