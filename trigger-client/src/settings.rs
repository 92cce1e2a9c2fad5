//! Where the engine is, and the triggers' secrets.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;

use crate::wire;

/// Build it in code, or deserialize it from a section of your configuration.
///
/// The default has no URL, so that an application with triggers switched off can still make its client.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Settings {
    pub(crate) url: String,
    pub(crate) agent: String,
    pub(crate) secret: Secret,
    pub(crate) secrets: BTreeMap<String, Secret>,
    pub(crate) fire_route: String,
    pub(crate) read_route: String,
    pub(crate) answer_route: String,
}

/// In a list, as during a rotation, the first is the one to send.
#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
pub(crate) enum Secret {
    One(String),
    Rotating(Vec<String>),
}

impl Default for Settings {
    fn default() -> Self {
        Self::new("", "")
    }
}

impl Settings {
    /// `url` is the engine's public origin, and `agent` the agent whose triggers these are.
    pub fn new(url: impl Into<String>, agent: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            agent: agent.into(),
            secret: Secret::One(String::new()),
            secrets: BTreeMap::new(),
            fire_route: wire::FIRE_ROUTE.to_owned(),
            read_route: wire::READ_ROUTE.to_owned(),
            answer_route: wire::ANSWER_ROUTE.to_owned(),
        }
    }

    /// The secret of every trigger that has none of its own. A blank one is none.
    pub fn secret(self, secret: impl Into<String>) -> Self {
        Self { secret: Secret::One(secret.into()), ..self }
    }

    /// One trigger's own secret. A blank one is none.
    pub fn secret_for(mut self, trigger: impl Into<String>, secret: impl Into<String>) -> Self {
        self.secrets.insert(trigger.into(), Secret::One(secret.into()));
        self
    }

    /// Replaces the assumed routes. They may hold `{agent}`, `{name}`, `{id}` and `{seconds}`.
    pub fn routes(self, fire: impl Into<String>, read: impl Into<String>, answer: impl Into<String>) -> Self {
        Self { fire_route: fire.into(), read_route: read.into(), answer_route: answer.into(), ..self }
    }
}

impl Secret {
    pub(crate) fn current(&self) -> &str {
        match self {
            Self::One(secret) => secret,
            Self::Rotating(secrets) => secrets.first().map_or("", String::as_str),
        }
    }
}

/// The URL is left out too, since one that has not been checked yet may hold a password.
impl fmt::Debug for Settings {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Settings").field("agent", &self.agent).finish_non_exhaustive()
    }
}
