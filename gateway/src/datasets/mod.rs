//! Cortex's dataset routes: check the key, find the user, decode, call a worker, pass its rows on unparsed.

mod envelope;
mod fields;
mod query;
mod spelling;
mod unsent;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::response::Response;
use axum::routing::{get, post};
use cortex_host_config::Keys;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, StatusCode};

pub use self::envelope::DatasetCall;
pub(crate) use self::envelope::{MAX_BODY_BYTES, answer_json, dataset_json};
pub(crate) use self::spelling::column_type;
pub(crate) use self::unsent::Unsent;
use crate::body;
use crate::calls::{Caller, Calls, Protocol};
use crate::identity::Identity;
use crate::observe::record_id;
use crate::refusal::{Refusal, json_response};

pub(crate) struct Datasets {
    pub(crate) key: DatasetKey,
    pub(crate) identity: Arc<Identity>,
    pub(crate) calls: Calls,
}

pub(crate) struct DatasetKey {
    pub(crate) keys: Keys,
    /// The header that holds the bare key. Without one, the key is the bearer.
    pub(crate) header: Option<HeaderName>,
}

pub(crate) fn routes(datasets: Datasets) -> Router {
    Router::new()
        .route("/api/datasets", get(manifest))
        .route("/api/datasets/", get(manifest))
        .route("/api/datasets/{name}", post(query))
        .with_state(Arc::new(datasets))
}

async fn manifest(State(datasets): State<Arc<Datasets>>, headers: HeaderMap) -> Result<Response, Refusal> {
    datasets.key.check(&headers)?;
    Ok(json_response(envelope::manifest(datasets.calls.workers()?.list_datasets(Default::default()).await?)))
}

async fn query(
    State(datasets): State<Arc<Datasets>>,
    name: Result<Path<String>, PathRejection>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Refusal> {
    datasets.key.check(&headers)?;
    let body = body::read(body, MAX_BODY_BYTES).await?;
    let Path(name) = name.map_err(|_| Refusal::invalid("The dataset's name in the path is not UTF-8."))?;
    let claims = datasets.identity.claims(&headers, &name).await?;
    let call = DatasetCall::parse(&body)?;
    record_id("cortex.thread_id", call.context("threadId"));
    record_id("cortex.request_id", call.context("requestId"));
    let person = datasets.calls.people.of_token(&claims).await;
    let caller = Caller { protocol: Protocol::Cortex, person, claims, client: String::new(), basis: None };
    let answer = datasets.calls.query(&caller, &name, &call).await?;
    Ok(json_response(datasets.calls.unsent.hold(answer_json(&answer))?))
}

impl DatasetKey {
    fn check(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let accepted = match &self.header {
            Some(header) => headers.get(header).is_some_and(|key| self.keys.accept(key.as_bytes())),
            None => headers.get(AUTHORIZATION).is_some_and(|bearer| self.keys.accept_bearer(bearer.as_bytes())),
        };
        if accepted {
            return Ok(());
        }
        Err(Refusal::forbidden("The dataset key is wrong or missing.").with_status(StatusCode::UNAUTHORIZED))
    }
}
