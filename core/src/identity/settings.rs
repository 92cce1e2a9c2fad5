//! `[mcp]`, `[sign_in]` and `[console]`.

use std::sync::Arc;
use std::time::Duration;

use cortex_host_config::claims::{DeclaredClaims, RequireSettings};
use cortex_host_config::{Document, Interval, Location, OneOrMany, Problems};
use cortex_host_ops::MAX_LIFETIME_HOURS;
use serde::Deserialize;
use url::Url;

use super::admins::Admins;
use super::provider::Provider;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct McpSection {
    enabled: Option<bool>,
    access_token_lifetime: Option<Interval>,
    grant_lifetime: Option<Interval>,
    max_token_lifetime: Option<Interval>,
    private_client_hosts: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SignInSection {
    issuer: Option<String>,
    client_id: Option<String>,
    client_secret: Option<OneOrMany>,
    scopes: Option<OneOrMany>,
    userinfo: Option<bool>,
    with_token: Option<bool>,
    session_lifetime: Option<Interval>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ConsoleSection {
    admins: Option<RequireSettings>,
}

#[derive(Default)]
pub(crate) struct SignInSettings {
    pub(crate) access_token_lifetime: Duration,
    pub(crate) grant_lifetime: Duration,
    pub(crate) max_token_lifetime: Duration,
    pub(crate) session_lifetime: Duration,
    pub(crate) private_client_hosts: Vec<String>,
    pub(crate) provider: Option<Arc<Provider>>,
    pub(crate) signs_in_with_token: bool,
    pub(crate) admins: Admins,
}

impl SignInSettings {
    /// `None` if `mcp.enabled` is false, which turns signing in off.
    pub(crate) fn read(document: &Document, claims: &DeclaredClaims, problems: &mut Problems) -> Option<Self> {
        let mcp: McpSection = document.section("mcp", problems);
        let sign_in: SignInSection = document.section("sign_in", problems);
        let console: ConsoleSection = document.section("console", problems);
        let mut lifetime = |section, key, set, default_hours| {
            let location = Location::section(section).key(key);
            Interval::checked_or(set, Duration::from_hours(default_hours), MAX_LIFETIME_HOURS, location, problems)
        };
        let settings = Self {
            access_token_lifetime: lifetime("mcp", "access_token_lifetime", mcp.access_token_lifetime, 1),
            grant_lifetime: lifetime("mcp", "grant_lifetime", mcp.grant_lifetime, 30 * 24),
            max_token_lifetime: lifetime("mcp", "max_token_lifetime", mcp.max_token_lifetime, 90 * 24),
            session_lifetime: lifetime("sign_in", "session_lifetime", sign_in.session_lifetime, 8),
            private_client_hosts: mcp.private_client_hosts,
            signs_in_with_token: sign_in.with_token.unwrap_or(true),
            provider: provider(sign_in, problems).map(Arc::new),
            admins: console.admins.map(|rule| Admins::new(&rule, claims, problems)).unwrap_or_default(),
        };
        mcp.enabled.unwrap_or(true).then_some(settings)
    }
}

fn provider(section: SignInSection, problems: &mut Problems) -> Option<Provider> {
    let location = |key| Location::section("sign_in").key(key);
    let Some(issuer) = section.issuer else {
        if section.client_id.is_some() || section.client_secret.is_some() || section.scopes.is_some() {
            problems.add(location("issuer"), "give your OpenID Connect provider's URL");
        }
        return None;
    };
    if !Url::parse(&issuer).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
        problems.add(location("issuer"), "it must be an http:// or https:// URL");
        return None;
    }
    let client_id = section.client_id.filter(|id| !id.is_empty());
    if client_id.is_none() {
        problems.add(location("client_id"), "give the id under which this host is registered with the provider");
    }
    let scopes = section.scopes.map_or("profile email".to_owned(), |scopes| scopes.as_slice().join(" "));
    let others = scopes.split_whitespace().filter(|scope| *scope != "openid");
    Some(Provider {
        issuer,
        client_id: client_id?,
        client_secret: section.client_secret.map(|secrets| secrets.as_slice()[0].clone()),
        scopes: ["openid"].into_iter().chain(others).collect::<Vec<_>>().join(" "),
        reads_userinfo: section.userinfo.unwrap_or(true),
        discovery: Default::default(),
    })
}
