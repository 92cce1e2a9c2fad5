//! Logs, metrics and traces. One trace follows a call across every hop.
//!
//! Spans are the host's own, and never hold a literal, a claim, a token or a row.

mod attributes;
#[cfg(feature = "export")]
mod exporters;
#[cfg(feature = "grpc")]
mod grpc;
#[cfg(feature = "export")]
mod logs;
mod metrics;
mod propagation;
#[cfg(feature = "export")]
mod propagators;
#[cfg(feature = "export")]
mod setup;
mod throttle;

pub use attributes::{MAX_TRACED_TEXT, record_id};
#[cfg(feature = "grpc")]
pub use grpc::{TracedClient, TracedServer};
pub use metrics::{Counter, Durations, Gauge, GaugeGuard};
pub use opentelemetry::KeyValue;
pub use propagation::{CallersTrace, in_current_trace, pass_trace_on, trace_id};
#[cfg(feature = "export")]
pub use setup::Telemetry;
pub use throttle::Throttle;
