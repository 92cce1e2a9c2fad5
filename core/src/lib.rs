//! The application behind every route. It decides who may do what, and serves no HTTP.
//!
//! [`Host`] holds the parts. Each module imports only those that are listed after it:
//!
//! | module | job |
//! | --- | --- |
//! | [`runs`] | runs an agent for a caller, and keeps the ledger |
//! | [`agents`] | which agents exist, and who may use or edit each |
//! | [`toolbox`] | the one way to call a tool, with its rule, approval and audit entry |
//! | [`datasets`] | decodes a query, and has a worker run it |
//! | [`audit`] | writes and reads the audit log |
//! | [`oauth`] | the authorization server's rules |
//! | [`identity`] | turns a token or a session into a [`identity::Caller`] |
//! | [`upstream`] | clients for the workers, the tool services and the agent services |

pub mod agents;
pub mod audit;
pub mod datasets;
mod error;
mod host;
pub mod identity;
pub mod json;
pub mod oauth;
pub mod runs;
#[cfg(test)]
mod tests;
mod text;
pub mod toolbox;
pub mod upstream;
mod verdict;

pub use cortex_host_ops::{digest, random};

pub use self::error::{Error, ErrorKind};
pub use self::host::{Host, HostOptions, Settings};
pub use self::verdict::Verdict;
