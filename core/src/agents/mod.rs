//! Which agents exist, and who may use or edit each. [`crate::runs`] runs them.

mod access;
mod editing;
mod endpoints;
mod files;
mod manifest;
mod registry;
mod settings;

pub use cortex_host_ops::{AgentAccess, AgentVersion};

pub use self::access::Rights;
pub use self::editing::{AccessChange, AgentEditor};
pub use self::endpoints::AvailableEndpoints;
pub use self::manifest::{Grounding, Guardrails, Manifest, ManifestTool};
pub use self::registry::{Agent, Agents};
pub(crate) use self::settings::AgentSettings;
