//! Calls Cortex's management API with a management key.
//!
//! ```no_run
//! use cortex_host_management_client::{Field, ManagementClient, SaveSettings};
//!
//! # async fn greet() -> Result<(), Box<dyn std::error::Error>> {
//! let management = ManagementClient::new("https://cortex.example", &std::env::var("CORTEX_MANAGEMENT_KEY")?)?;
//! let mut agent = management.agents().get("the-agent's-id").await?;
//! agent.greeting.insert("en".to_owned(), "Hello".to_owned());
//! let mut patch = SaveSettings::new(agent.id);
//! patch.greeting = Field::Set(agent.greeting);
//! management.in_language("fr").agents().save_settings(&patch).await?;
//! # Ok(())
//! # }
//! ```

mod agents;
mod client;
mod error;
mod field;
mod wire;

pub use self::agents::{Agent, Agents, SaveSettings, Tagged};
pub use self::client::{ManagementClient, Procedure};
pub use self::error::{Error, Refusal};
pub use self::field::Field;
