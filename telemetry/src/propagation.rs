//! Carries a trace in headers, as the process's propagator writes them.

use http::HeaderMap;
use opentelemetry::context::FutureExt;
use opentelemetry::trace::TraceContextExt;
use opentelemetry::{Context, global};
use opentelemetry_http::{HeaderExtractor, HeaderInjector};
use tracing::{Instrument, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// The trace that a request's headers name, if any.
pub struct CallersTrace(Context);

impl CallersTrace {
    /// Reads it from the headers.
    pub fn of(headers: &HeaderMap) -> Self {
        let headers = HeaderExtractor(headers);
        Self(global::get_text_map_propagator(|propagator| propagator.extract_with_context(&Context::new(), &headers)))
    }

    /// Does `work` in `span`, as a child of the caller's span. The span must not have been entered yet.
    ///
    /// Where spans are off, the caller's trace still goes on to the next hop.
    pub fn continue_in<F: Future>(self, span: Span, work: F) -> impl Future<Output = F::Output> {
        if !span.is_disabled()
            && let Err(error) = span.set_parent(self.0.clone())
        {
            tracing::debug!(%error, "a span could not join its caller's trace");
        }
        work.instrument(span).with_context(self.0)
    }
}

/// Keeps `work` in the current trace, though it is done after the current request's handler has returned.
pub fn in_current_trace<F: Future>(work: F) -> impl Future<Output = F::Output> {
    work.in_current_span().with_current_context()
}

/// Adds the headers that make the next hop a child of `span`, or of OpenTelemetry's current span if it is not traced.
pub fn pass_trace_on(span: &Span, headers: &mut HeaderMap) {
    let context = Some(span.context())
        .filter(|context| context.span().span_context().is_valid())
        .unwrap_or_else(Context::current);
    global::get_text_map_propagator(|propagator| propagator.inject_context(&context, &mut HeaderInjector(headers)));
}

/// The id of the trace that the current work belongs to: the caller's, or one that was begun here for export.
pub fn trace_id() -> Option<String> {
    Context::map_current(|context| {
        let span = context.span();
        span.span_context().is_valid().then(|| span.span_context().trace_id().to_string())
    })
}
