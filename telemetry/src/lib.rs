//! Logs and traces. One trace follows a call across every hop, by W3C Trace Context.
//!
//! Spans are the host's own, and never hold a literal, a claim, a token or a row.

mod grpc;
mod propagation;
#[cfg(feature = "export")]
mod setup;

pub use grpc::{TracedClient, TracedServer};
pub use propagation::CallersTrace;
#[cfg(feature = "export")]
pub use setup::Telemetry;
