//! Who is calling: from a token or a session to a [`Caller`] with current claims.

mod admins;
mod authenticator;
mod caller;
mod claims;
mod jwks;
mod jwt;
mod pkce;
mod provider;
mod refresh;
mod resolver;
mod revalidation;
mod section;
mod sessions;
mod settings;
mod tenancy;
mod tokens;

pub use cortex_host_ops::{Grant, GrantKind, Person};

pub use self::authenticator::Authenticator;
pub(crate) use self::caller::Approver;
pub use self::caller::{Caller, Route};
pub use self::claims::grant_terms;
pub(crate) use self::pkce::challenge_of;
pub use self::provider::SignInAttempt;
pub use self::resolver::MAX_TOKEN_BYTES;
pub(crate) use self::resolver::Resolver;
pub(crate) use self::revalidation::Revalidator;
pub use self::sessions::{NewSession, Sessions};
pub(crate) use self::settings::SignInSettings;
pub(crate) use self::tenancy::{TenancySettings, Tenants};
pub use self::tokens::{TokenLimit, Tokens};
