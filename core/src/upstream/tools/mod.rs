//! The tool services, and what they offer now.

mod calls;
mod catalog;
mod check;
mod cortex;
mod services;
mod source;

pub use self::calls::{MAX_USER_ID, VariableValues};
pub use self::catalog::ToolCatalog;
pub(crate) use self::services::{ToolServices, location};
pub(crate) use self::source::SourceSettings;
pub use self::source::ToolSource;
