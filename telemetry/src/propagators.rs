//! `OTEL_PROPAGATORS`, which the SDK does not read.

use opentelemetry::propagation::{TextMapCompositePropagator, TextMapPropagator};
use opentelemetry_propagator_b3::{B3Encoding, Propagator as B3};
use opentelemetry_sdk::propagation::{BaggagePropagator, TraceContextPropagator};

/// A list with no name that is known gives W3C Trace Context. Baggage is a caller's own text, so it goes on only if named.
pub(crate) fn named(list: &str) -> TextMapCompositePropagator {
    let list = list.to_lowercase();
    let names: Vec<_> = list.split(',').map(str::trim).filter(|name| !name.is_empty()).collect();
    let mut chosen: Vec<Box<dyn TextMapPropagator + Send + Sync>> = Vec::new();
    for &name in &names {
        match name {
            "tracecontext" => chosen.push(Box::new(TraceContextPropagator::new())),
            "baggage" => chosen.push(Box::new(BaggagePropagator::new())),
            "b3" => chosen.push(Box::new(B3::with_encoding(B3Encoding::SingleHeader))),
            "b3multi" => chosen.push(Box::new(B3::with_encoding(B3Encoding::MultipleHeader))),
            "none" => {}
            _ => tracing::warn!(name, "OTEL_PROPAGATORS takes only tracecontext, baggage, b3, b3multi and none"),
        }
    }
    if chosen.is_empty() && !names.contains(&"none") {
        chosen.push(Box::new(TraceContextPropagator::new()));
    }
    TextMapCompositePropagator::new(chosen)
}
