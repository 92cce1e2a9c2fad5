//! Every route of the gateway, and the layers around them.

use std::sync::Arc;

use axum::Router;
use axum::extract::{MatchedPath, Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use cortex_host_telemetry::Throttle;
use http::StatusCode;
use tokio::sync::Semaphore;
use tower_http::cors::CorsLayer;

use super::observe::observe;
use super::response::HttpError;
use cortex_host_core::Error;
use cortex_host_core::datasets::Datasets;

/// Readiness counts neither the tool services nor the ops store: their outage must not take the gateway out of service.
pub(crate) fn router(protocols: Vec<Router>, datasets: Datasets, max_requests: usize) -> Router {
    let ready = async move || {
        if let Err(cause) = datasets.check_ready().await {
            static OUTAGES: Throttle = Throttle::new();
            if let Some(left_out) = OUTAGES.pass() {
                tracing::warn!(cause, left_out, "not ready");
            }
            return Err(HttpError::from(Error::unavailable()));
        }
        Ok("ready\n")
    };
    let unknown_path = async || HttpError::from(Error::not_found("This host has no such path."));
    // Each protocol has a limit of its own, so that slow tools starve no query.
    let permits = || Arc::new(Semaphore::new(max_requests.min(Semaphore::MAX_PERMITS)));
    protocols
        .into_iter()
        .map(|routes| routes.route_layer(middleware::from_fn_with_state(permits(), admit)))
        .fold(Router::new(), Router::merge)
        .route("/healthz", get("alive\n"))
        .route("/readyz", get(ready))
        .method_not_allowed_fallback(wrong_method)
        .fallback(unknown_path)
}

/// A preflight comes to the fallback, which must therefore be set before the layer is.
pub(crate) fn with_cors(routes: Router, cors: CorsLayer) -> Router {
    routes.method_not_allowed_fallback(wrong_method).layer(cors)
}

pub(crate) async fn wrong_method() -> HttpError {
    HttpError { status: StatusCode::METHOD_NOT_ALLOWED, error: Error::invalid("This path does not take this method.") }
}

/// Refuses at once past the limit, before the body is read. It shares a layer with telemetry, for speed.
async fn admit(State(permits): State<Arc<Semaphore>>, route: MatchedPath, request: Request, next: Next) -> Response {
    let answer = async |request| match permits.try_acquire() {
        Ok(_permit) => next.run(request).await,
        Err(_) => HttpError::from(Error::unavailable()).into_response(),
    };
    observe(route.as_str(), request, answer).await
}
