//! Logs and traces. One trace follows a call across every hop, by W3C Trace Context.
//!
//! Spans are the host's own, and never hold a literal, a claim, a token or a row.

mod grpc;
mod propagation;
mod setup;

pub use grpc::{TracedClient, TracedServer};
pub use propagation::continue_trace;
pub use setup::Telemetry;
