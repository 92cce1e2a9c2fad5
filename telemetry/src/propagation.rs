//! Carries a trace in `traceparent` and `tracestate` headers.

use http::HeaderMap;
use opentelemetry::{Context, global};
use opentelemetry_http::{HeaderExtractor, HeaderInjector};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// Makes `span` a child of the caller's span, if the headers name one. Call it before the span is first entered.
pub fn continue_trace(span: &Span, headers: &HeaderMap) {
    if span.is_disabled() {
        return;
    }
    let headers = HeaderExtractor(headers);
    let caller =
        global::get_text_map_propagator(|propagator| propagator.extract_with_context(&Context::new(), &headers));
    if let Err(error) = span.set_parent(caller) {
        tracing::debug!(%error, "a span could not join its caller's trace");
    }
}

pub(crate) fn pass_trace_on(span: &Span, headers: &mut HeaderMap) {
    if !span.is_disabled() {
        let context = span.context();
        global::get_text_map_propagator(|propagator| propagator.inject_context(&context, &mut HeaderInjector(headers)));
    }
}
