//! Telemetry for each request: its span, its duration, its log line, and its trace's id.

use std::time::Instant;

use axum::extract::Request;
use axum::response::Response;
use cortex_host_telemetry::{CallersTrace, Durations, KeyValue, MAX_TRACED_TEXT, trace_id};
use http::{HeaderValue, Method, StatusCode};
use tracing::field::Empty;

static REQUESTS: Durations = Durations::named("http.server.request.duration");

pub(crate) async fn observe<Answer: Future<Output = Response>>(
    route: &str,
    request: Request,
    answer: impl FnOnce(Request) -> Answer,
) -> Response {
    let start = Instant::now();
    let method = match *request.method() {
        Method::GET => "GET",
        Method::POST => "POST",
        Method::HEAD => "HEAD",
        _ => "_OTHER",
    };
    let span = tracing::info_span!(
        "request",
        otel.name = format!("{method} {route}"),
        otel.kind = "server",
        otel.status_code = Empty,
        http.request.method = method,
        http.route = route,
        http.response.status_code = Empty,
        url.scheme = "http",
        url.path = Some(request.uri().path()).filter(|path| path.len() <= MAX_TRACED_TEXT),
        "error.type" = Empty,
        cortex.thread_id = Empty,
        cortex.request_id = Empty,
        cortex.dataset = Empty,
        cortex.row_count = Empty,
    );
    let caller = CallersTrace::of(request.headers());
    let answer = async {
        let mut response = answer(request).await;
        let (status, milliseconds) = (response.status().as_u16(), start.elapsed().as_millis() as u64);
        // Under overload, a line for each refusal would be more load.
        match status < 400 || response.status() == StatusCode::SERVICE_UNAVAILABLE {
            true => tracing::debug!(method, route, status, milliseconds, "answered"),
            false => tracing::info!(method, route, status, milliseconds, "refused"),
        }
        if let Some(id) = trace_id().and_then(|id| HeaderValue::try_from(id).ok()) {
            response.headers_mut().insert("x-trace-id", id);
        }
        response
    };
    let response = caller.continue_in(span.clone(), answer).await;

    let status = response.status();
    span.record("http.response.status_code", i64::from(status.as_u16()));
    if status.is_server_error() {
        span.record("otel.status_code", "error").record("error.type", status.as_str());
    }
    REQUESTS.record(start, || {
        [
            Some(KeyValue::new("http.request.method", method)),
            Some(KeyValue::new("http.route", route.to_owned())),
            Some(KeyValue::new("url.scheme", "http")),
            Some(KeyValue::new("http.response.status_code", i64::from(status.as_u16()))),
            status.is_server_error().then(|| KeyValue::new("error.type", status.as_str().to_owned())),
        ]
    });
    response
}
