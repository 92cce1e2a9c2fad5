//! The `[identity]` section as it is written.

use cortex_host_config::{Interval, Location, OneOrMany};
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct IdentitySettings {
    pub(super) resolver: Option<MethodName>,
    pub(super) hs256_secret: Option<OneOrMany>,
    pub(super) public_key_file: Option<OneOrMany>,
    pub(super) jwks_url: Option<String>,
    pub(super) issuer: Option<OneOrMany>,
    pub(super) audience: Option<OneOrMany>,
    pub(super) leeway: Option<Interval>,
    pub(super) header: Option<String>,
    pub(super) prefix: String,
    pub(super) allow_anonymous: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum MethodName {
    Jwt,
    ToolService,
    UnverifiedJwtSubject,
}

pub(super) fn location(key: &str) -> Location {
    Location::section("identity").key(key)
}
