//! Logs and traces. One trace follows a call across every hop, by W3C Trace Context.
//!
//! Spans are the host's own, and never hold a literal, a claim, a token or a row.

#[cfg(feature = "grpc")]
mod grpc;
mod propagation;
#[cfg(feature = "export")]
mod setup;

#[cfg(feature = "grpc")]
pub use grpc::{TracedClient, TracedServer};
pub use propagation::{CallersTrace, pass_trace_on};
#[cfg(feature = "export")]
pub use setup::Telemetry;
