//! Fires Cortex triggers from your application, and follows the runs that they start.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use cortex_host_trigger_client::{Outcome, Settings, TriggerClient};
//!
//! # async fn review() -> Result<(), Box<dyn std::error::Error>> {
//! let settings = Settings::new("https://engine.example", "reviewer").secret(std::env::var("TRIGGER_SECRET")?);
//! let triggers = TriggerClient::new(settings)?;
//! let firing = triggers.fire("pr-opened", &serde_json::json!({ "number": 7 }), Duration::from_secs(10)).await?;
//! if firing.outcome == Outcome::Completed {
//!     let verdict: Option<String> = firing.output_as()?;
//! }
//! # Ok(())
//! # }
//! ```

mod client;
mod error;
mod settings;
mod wire;

pub use self::client::TriggerClient;
pub use self::error::{Error, InvalidSetting};
pub use self::settings::Settings;
pub use self::wire::{Approval, Firing, Outcome};
