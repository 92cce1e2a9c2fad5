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

use crate::observe::observe;
use crate::refusal::Refusal;
use crate::workers::Workers;

/// Readiness counts neither the tool services nor the ops store: their outage must not take the gateway out of service.
pub(crate) fn router(protocols: Vec<Router>, workers: Option<Workers>, max_requests: usize) -> Router {
    let ready = async move || {
        if let Some(workers) = workers
            && let Err(failure) = workers.check_ready().await
        {
            static OUTAGES: Throttle = Throttle::new();
            if let Some(left_out) = OUTAGES.pass() {
                tracing::warn!(cause = failure.message(), left_out, "not ready");
            }
            return Err(Refusal::unavailable());
        }
        Ok("ready\n")
    };
    let unknown_path = async || Refusal::invalid("This host has no such path.").with_status(StatusCode::NOT_FOUND);
    // Each protocol has places of its own, so that slow tools starve no query.
    let places = || Arc::new(Semaphore::new(max_requests.min(Semaphore::MAX_PERMITS)));
    protocols
        .into_iter()
        .map(|routes| routes.route_layer(middleware::from_fn_with_state(places(), admit)))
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

pub(crate) async fn wrong_method() -> Refusal {
    Refusal::invalid("This path does not take this method.").with_status(StatusCode::METHOD_NOT_ALLOWED)
}

/// Refuses at once when every place is taken, before the body is read. It is one layer with the observing, for speed.
async fn admit(State(places): State<Arc<Semaphore>>, route: MatchedPath, request: Request, next: Next) -> Response {
    let answer = async |request| match places.try_acquire() {
        Ok(_place) => next.run(request).await,
        Err(_) => Refusal::unavailable().into_response(),
    };
    observe(route.as_str(), request, answer).await
}
