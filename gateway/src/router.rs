//! Every route of the gateway, and the layers around them.

use axum::Router;
use axum::extract::{MatchedPath, Request};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::get;
use cortex_host_telemetry::CallersTrace;
use http::StatusCode;
use tracing::Span;
use tracing::field::Empty;

use crate::datasets::{self, Datasets};
use crate::refusal::Refusal;
use crate::server::{self, Server};

/// Longer ids are left out of spans.
const MAX_TRACED_ID: usize = 128;

/// Readiness does not count the tool services: one that is down must not take the gateway out of service.
pub(crate) fn router(datasets: Option<Datasets>, server: Option<Server>) -> Router {
    let workers = datasets.as_ref().map(|datasets| datasets.workers.clone());
    let ready = async move || {
        if let Some(workers) = workers
            && let Err(failure) = workers.check_ready().await
        {
            tracing::warn!(cause = failure.message(), "not ready");
            return Err(Refusal::unavailable());
        }
        Ok("ready\n")
    };
    let wrong_method =
        async || Refusal::invalid("This path does not take this method.").with_status(StatusCode::METHOD_NOT_ALLOWED);
    let unknown_path = async || Refusal::invalid("This host has no such path.").with_status(StatusCode::NOT_FOUND);
    let protocols = datasets.map(datasets::routes).into_iter().chain(server.map(server::routes));
    protocols
        .map(|routes| routes.route_layer(middleware::from_fn(trace)))
        .fold(Router::new(), Router::merge)
        .route("/healthz", get("alive\n"))
        .route("/readyz", get(ready))
        .method_not_allowed_fallback(wrong_method)
        .fallback(unknown_path)
}

async fn trace(route: MatchedPath, request: Request, next: Next) -> Response {
    let (method, route) = (request.method().as_str(), route.as_str());
    let span = tracing::info_span!(
        "request",
        otel.name = format!("{method} {route}"),
        otel.kind = "server",
        otel.status_code = Empty,
        http.request.method = method,
        http.route = route,
        http.response.status_code = Empty,
        cortex.thread_id = Empty,
        cortex.request_id = Empty,
    );
    let response = CallersTrace::of(request.headers()).continue_in(span.clone(), next.run(request)).await;
    span.record("http.response.status_code", i64::from(response.status().as_u16()));
    if response.status().is_server_error() {
        span.record("otel.status_code", "error");
    }
    response
}

/// Adds one of the caller's ids to the request's span.
pub(crate) fn record_id(field: &str, id: Option<&str>) {
    Span::current().record(field, id.filter(|id| (1..=MAX_TRACED_ID).contains(&id.len())));
}
