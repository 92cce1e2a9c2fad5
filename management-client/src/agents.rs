//! The `agents` router. Only the settings that Cortex's own documentation names are typed; the rest pass through.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{Error, Field, ManagementClient, Procedure};

const GET: Procedure<Value, Agent> = Procedure::query("agents.get");
const SAVE_SETTINGS: Procedure<SaveSettings, Value> = Procedure::mutation("agents.saveSettings");

/// The procedures about agents.
#[derive(Clone, Copy, Debug)]
pub struct Agents<'c>(pub(crate) &'c ManagementClient);

impl ManagementClient {
    /// The procedures about agents.
    pub fn agents(&self) -> Agents<'_> {
        Agents(self)
    }
}

impl Agents<'_> {
    /// Reads one agent.
    pub async fn get(self, id: &str) -> Result<Agent, Error> {
        self.0.call(GET, &json!({ "id": id })).await
    }

    /// Changes the settings that the patch sets. Gives whatever Cortex answers.
    pub async fn save_settings(self, patch: &SaveSettings) -> Result<Value, Error> {
        self.0.call(SAVE_SETTINGS, patch).await
    }
}

/// An agent and its settings.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Agent {
    /// Its id.
    pub id: String,
    /// Its greeting, by locale.
    #[serde(default, deserialize_with = "null_as_empty")]
    pub greeting: BTreeMap<String, String>,
    /// How its users sign in.
    pub auth: Option<Tagged>,
    /// Everything else.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// A patch of an agent's settings. Each setting that is sent is replaced whole.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SaveSettings {
    /// The agent's id.
    pub id: String,
    /// The greeting in every locale.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub greeting: Field<BTreeMap<String, String>>,
    /// How its users sign in.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub auth: Field<Tagged>,
    /// Any other settings to send.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

impl SaveSettings {
    /// A patch that changes nothing yet.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), greeting: Field::Unset, auth: Field::Unset, other: Map::new() }
    }
}

/// One case of a union that is told apart by its `kind`.
///
/// Cortex's cases are not published, so this holds any. Convert it to and from a `#[serde(tag = "kind")]` enum of the
/// cases that you use. A case that you do not know still goes back to Cortex unchanged.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Tagged {
    /// Which case it is.
    pub kind: String,
    /// The case's other fields.
    #[serde(flatten)]
    pub fields: Map<String, Value>,
}

impl Tagged {
    /// From your own enum.
    pub fn encode(case: &impl Serialize) -> Result<Self, serde_json::Error> {
        serde_json::from_value(serde_json::to_value(case)?)
    }

    /// Into your own enum.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        serde_json::from_value(serde_json::to_value(self)?)
    }
}

fn null_as_empty<'de, D: serde::Deserializer<'de>>(json: D) -> Result<BTreeMap<String, String>, D::Error> {
    Option::deserialize(json).map(Option::unwrap_or_default)
}
