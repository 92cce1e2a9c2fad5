//! Tokens, sessions, OAuth clients and grants, and the tenants that they belong to.

mod clients;
mod exchange;
mod grants;
mod lookup;
mod sign_ins;
mod tenancy;

use std::sync::Arc;

pub use self::clients::Client;
pub use self::exchange::TokenPair;
pub use self::grants::{Grant, GrantKind, GrantTerms, MAX_LIFETIME_HOURS, Purpose};
use self::lookup::Lookups;
pub use self::lookup::ValidSecret;
pub use self::sign_ins::{ProviderSession, SignIn, SignInState};
use crate::store::Store;

/// The part of the store that says who has access.
#[derive(Clone)]
pub struct AuthStore {
    store: Arc<Store>,
    lookups: Lookups,
}

impl AuthStore {
    pub(crate) fn start(store: Arc<Store>) -> Self {
        Self { lookups: Lookups::start(Arc::clone(&store)), store }
    }
}
