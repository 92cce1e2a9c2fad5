//! Every route of the gateway, and the layers around them.

use axum::Router;
use axum::extract::{MatchedPath, Request};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::get;
use cortex_host_telemetry::continue_trace;
use http::StatusCode;
use tracing::Instrument;
use tracing::field::Empty;

use crate::datasets::{self, Datasets};
use crate::refusal::Refusal;

pub(crate) fn router(datasets: Datasets) -> Router {
    let workers = datasets.workers.clone();
    let ready = async move || match workers.check_ready().await {
        Ok(()) => Ok("ready\n"),
        Err(failure) => {
            tracing::warn!(cause = failure.message(), "not ready");
            Err(Refusal::unavailable())
        }
    };
    let wrong_method =
        async || Refusal::invalid("This path does not take this method.").with_status(StatusCode::METHOD_NOT_ALLOWED);
    let unknown_path = async || {
        let detail = "There is no such path. Use GET /api/datasets/ or POST /api/datasets/{name}.";
        Refusal::invalid(detail).with_status(StatusCode::NOT_FOUND)
    };
    datasets::routes(datasets)
        // A layer wraps only the routes above it, which keeps the probes out of the request spans.
        .route_layer(middleware::from_fn(trace))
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
    continue_trace(&span, request.headers());
    let response = next.run(request).instrument(span.clone()).await;
    span.record("http.response.status_code", i64::from(response.status().as_u16()));
    if response.status().is_server_error() {
        span.record("otel.status_code", "error");
    }
    response
}
