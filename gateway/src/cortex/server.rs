//! Cortex's server routes: tools, variables, token verification and events.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request, State};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{get, post};
use cortex_host_config::Keys;
use cortex_host_core::identity::Caller;
use cortex_host_core::json::Json;
use cortex_host_core::toolbox::{Approval, Endpoint, Origin, ToolCall};
use cortex_host_core::{Error, Host};
use cortex_host_proto::tool::v1::Run;
use cortex_host_telemetry::record_id;
use http::header::AUTHORIZATION;
use http::{HeaderMap, StatusCode};

use super::server_json;
use crate::http::body::{self, MAX_TOOL_CALL_BYTES};
use crate::http::headers::sole_token;
use crate::http::response::{HttpError, json_response};

const TOKEN_HEADER: &str = "x-end-user-token";

pub(crate) struct ServerRoutes {
    pub(crate) keys: Keys,
    pub(crate) host: Arc<Host>,
}

type Shared = State<Arc<ServerRoutes>>;

impl ServerRoutes {
    pub(crate) fn into_router(self) -> Router {
        let routes = Arc::new(self);
        Router::new()
            .route("/api/cortex", get(manifest))
            .route("/api/cortex/", get(manifest))
            .route("/api/cortex/variables", post(variables))
            .route("/api/cortex/tools/{name}", post(tool))
            .route("/api/cortex/verify", post(verify))
            .route("/api/cortex/events/approval_requested", post(approval_requested))
            .route_layer(middleware::from_fn_with_state(Arc::clone(&routes), check_key))
            .with_state(routes)
    }

    /// Also puts the user's token into the run, for the handler.
    async fn caller(&self, run: &mut Run, headers: &HeaderMap) -> Result<Caller, Error> {
        record_id("cortex.thread_id", Some(&run.thread_id));
        let token = sole_token(headers, TOKEN_HEADER)?;
        token.unwrap_or_default().clone_into(&mut run.token);
        // Cortex's id for the user need not be their `sub`, so it is only a label in the audit log.
        let client = match run.user_id.as_str() {
            "" => run.agent_name.clone(),
            user => format!("{}, for {user}", run.agent_name),
        };
        Ok(self.host.authenticator.server_caller(token).await.through(client))
    }
}

async fn check_key(State(routes): Shared, request: Request, next: Next) -> Result<Response, HttpError> {
    if !request.headers().get(AUTHORIZATION).is_some_and(|bearer| routes.keys.accept_bearer(bearer.as_bytes())) {
        return Err(HttpError::unauthorized("The server key is wrong or missing."));
    }
    Ok(next.run(request).await)
}

async fn manifest(State(routes): Shared) -> Result<Response, HttpError> {
    Ok(json_response(server_json::manifest(&*routes.host.cortex_server.catalog().await?)))
}

async fn variables(State(routes): Shared, headers: HeaderMap, body: Body) -> Result<Response, HttpError> {
    let mut run = server_json::variables_call(&read(body).await?)?;
    let caller = routes.caller(&mut run, &headers).await?;
    Ok(json_response(server_json::values(&routes.host.cortex_server.resolve_variables(&caller, run).await?)))
}

async fn tool(
    State(routes): Shared,
    name: Result<Path<String>, PathRejection>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, HttpError> {
    let body = read(body).await?;
    let Path(name) = name.map_err(|_| Error::not_found("There is no such tool."))?;
    let (input, mut run) = server_json::tool_call(&body)?;
    let caller = routes.caller(&mut run, &headers).await?;
    let call = ToolCall::new(Endpoint::Tool(&name), &input, Origin::Cortex(&run));
    let output = routes.host.toolbox.invoke(&caller, call, Approval::Upstream).await?.into_output()?;
    Ok(json_response(server_json::output(&output)))
}

async fn verify(State(routes): Shared, body: Body) -> Result<Response, HttpError> {
    let token = server_json::token(&read(body).await?)?;
    Ok(json_response(server_json::verification(routes.host.cortex_server.verify_token(token).await?)))
}

async fn approval_requested(State(routes): Shared, headers: HeaderMap, body: Body) -> Result<StatusCode, HttpError> {
    let mut run = server_json::event(&read(body).await?)?;
    let caller = routes.caller(&mut run, &headers).await?;
    routes.host.cortex_server.notify_approval_requested(&caller, run).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn read(body: Body) -> Result<Json, HttpError> {
    let body = Json::parse_body(&body::read(body, MAX_TOOL_CALL_BYTES).await?)?;
    body.expect_object("body")?;
    Ok(body)
}
