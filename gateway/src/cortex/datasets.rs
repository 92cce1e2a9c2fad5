//! Cortex's dataset routes. A worker's rows are passed on unparsed.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::response::Response;
use axum::routing::{get, post};
use cortex_host_config::Keys;
use cortex_host_core::datasets::{MAX_REQUEST_BYTES, QueryRequest, answer_json};
use cortex_host_core::{Error, Host};
use cortex_host_telemetry::record_id;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName};

use crate::http::body;
use crate::http::headers::sole_token;
use crate::http::response::{HttpError, json_response};
use crate::http::response_budget::ResponseBudget;

pub(crate) struct DatasetRoutes {
    pub(crate) key: DatasetKey,
    pub(crate) token_header: HeaderName,
    pub(crate) host: Arc<Host>,
    pub(crate) budget: ResponseBudget,
}

pub(crate) struct DatasetKey {
    pub(crate) keys: Keys,
    /// The header that holds the bare key. Without one, the key is the bearer.
    pub(crate) header: Option<HeaderName>,
}

impl DatasetRoutes {
    pub(crate) fn into_router(self) -> Router {
        Router::new()
            .route("/api/datasets", get(manifest))
            .route("/api/datasets/", get(manifest))
            .route("/api/datasets/{name}", post(query))
            .with_state(Arc::new(self))
    }
}

async fn manifest(State(routes): State<Arc<DatasetRoutes>>, headers: HeaderMap) -> Result<Response, HttpError> {
    routes.key.check(&headers)?;
    Ok(json_response(routes.host.datasets.manifest().await?))
}

async fn query(
    State(routes): State<Arc<DatasetRoutes>>,
    name: Result<Path<String>, PathRejection>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, HttpError> {
    routes.key.check(&headers)?;
    let body = body::read(body, MAX_REQUEST_BYTES).await?;
    let Path(name) = name.map_err(|_| Error::invalid("The dataset's name in the path is not UTF-8."))?;
    let caller = routes.host.authenticator.dataset_caller(sole_token(&headers, &routes.token_header)?, &name).await?;
    let request = QueryRequest::parse(&body)?;
    record_id("cortex.thread_id", request.context("threadId"));
    record_id("cortex.request_id", request.context("requestId"));
    let answer = routes.host.datasets.query(&caller, &name, &request).await?;
    Ok(json_response(routes.budget.hold(answer_json(&answer))?))
}

impl DatasetKey {
    fn check(&self, headers: &HeaderMap) -> Result<(), HttpError> {
        let accepted = match &self.header {
            Some(header) => headers.get(header).is_some_and(|key| self.keys.accept(key.as_bytes())),
            None => headers.get(AUTHORIZATION).is_some_and(|bearer| self.keys.accept_bearer(bearer.as_bytes())),
        };
        if accepted { Ok(()) } else { Err(HttpError::unauthorized("The dataset key is wrong or missing.")) }
    }
}
