//! Asks the sign-in provider about a person again, with their refresh token.

use std::sync::Arc;
use std::time::Duration;

use cortex_host_ops::{AuthStore, SignIn, SignInState};
use tokio::time::{Instant, sleep};

use super::provider::Provider;
use crate::error::Error;

/// How long to wait for another request that is refreshing the same sign-in.
const TIMEOUT: Duration = Duration::from_secs(12);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub(super) async fn claims(store: &AuthStore, provider: &Arc<Provider>, sign_in: &SignIn) -> Result<String, Error> {
    let (store, provider, sign_in) = (store.clone(), Arc::clone(provider), sign_in.clone());
    // The old token is spent once it is sent, so the new one must be stored even if the caller leaves.
    tokio::spawn(async move { ask_in_turn(&store, &provider, &sign_in).await }).await.map_err(|_| Error::internal())?
}

async fn ask_in_turn(store: &AuthStore, provider: &Provider, sign_in: &SignIn) -> Result<String, Error> {
    let start = Instant::now();
    let ended = || Error::forbidden("The identity provider no longer vouches for the user.");
    let mut last = loop {
        match store.sign_in_state(sign_in).await? {
            SignInState::Fresh(claims) => return Ok(claims),
            SignInState::Due(last) => break last,
            SignInState::Ended => return Err(ended()),
            SignInState::Leased if start.elapsed() > TIMEOUT => return Err(Error::unavailable()),
            SignInState::Leased => sleep(POLL_INTERVAL).await,
        }
    };
    match provider.refresh(&mut last).await {
        Ok(false) => {
            store.end_sign_in(sign_in).await?;
            Err(ended())
        }
        outcome => {
            store.renew_sign_in(sign_in, &last).await?;
            outcome.map(|_| last.claims)
        }
    }
}
