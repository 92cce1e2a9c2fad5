//! Cortex's server routes: check the key, decode, ask the tool services.

mod envelope;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request, State};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{get, post};
use cortex_host_config::Keys;
use cortex_host_proto::tool::v1::Run;
use http::header::AUTHORIZATION;
use http::{HeaderMap, StatusCode};

pub(crate) use self::envelope::{MAX_BODY_BYTES, parse};
use crate::body;
use crate::calls::{Caller, Calls, Protocol};
use crate::identity::{self, Identity};
use crate::json::Json;
use crate::observe::record_id;
use crate::refusal::{Refusal, json_response};

pub(crate) struct Server {
    pub(crate) keys: Keys,
    pub(crate) calls: Calls,
    pub(crate) identity: Option<Arc<Identity>>,
}

type Shared = State<Arc<Server>>;

pub(crate) fn routes(server: Server) -> Router {
    let server = Arc::new(server);
    Router::new()
        .route("/api/cortex", get(manifest))
        .route("/api/cortex/", get(manifest))
        .route("/api/cortex/variables", post(variables))
        .route("/api/cortex/tools/{name}", post(tool))
        .route("/api/cortex/verify", post(verify))
        .route("/api/cortex/events/approval_requested", post(approval_requested))
        .route_layer(middleware::from_fn_with_state(Arc::clone(&server), check_key))
        .with_state(server)
}

async fn check_key(State(server): Shared, request: Request, next: Next) -> Result<Response, Refusal> {
    if !request.headers().get(AUTHORIZATION).is_some_and(|bearer| server.keys.accept_bearer(bearer.as_bytes())) {
        return Err(Refusal::forbidden("The server key is wrong or missing.").with_status(StatusCode::UNAUTHORIZED));
    }
    Ok(next.run(request).await)
}

/// While a service is down its last manifest is shown, so that a sync in that moment does not drop its tools.
async fn manifest(State(server): Shared) -> Result<Response, Refusal> {
    let offer = server.calls.tools.current_offer().await;
    if offer.accepted.is_empty() && !offer.is_complete {
        return Err(Refusal::unavailable());
    }
    Ok(json_response(envelope::manifest(&offer)))
}

async fn variables(State(server): Shared, headers: HeaderMap, body: Body) -> Result<Response, Refusal> {
    let (run, _) = server.with_user(envelope::variables_call(&read(body).await?)?, &headers).await?;
    Ok(json_response(envelope::values(&server.calls.tools.resolve_variables(run).await?)))
}

async fn tool(
    State(server): Shared,
    name: Result<Path<String>, PathRejection>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Refusal> {
    let body = read(body).await?;
    let Path(name) = name.map_err(|_| Refusal::invalid("There is no such tool.").with_status(StatusCode::NOT_FOUND))?;
    let (input, run) = envelope::tool_call(&body)?;
    let (run, is_resolver_down) = server.with_user(run, &headers).await?;
    // Cortex's id for the user need not be their `sub`, so it must not decide who is shown the audit entry.
    let person = server.calls.people.of_token(&run.claims_json).await;
    let client = if run.user_id.is_empty() {
        run.agent_name.clone()
    } else {
        format!("{}, for {}", run.agent_name, run.user_id)
    };
    let caller = Caller { protocol: Protocol::Cortex, person, claims: run.claims_json.clone(), client, basis: None };
    let call = server.calls.prepare_tool(&caller, &name, input).await.map_err(|refusal| {
        // The user might have met the tool's rule, had the token been verified.
        if is_resolver_down && refusal.status == StatusCode::FORBIDDEN { Refusal::unavailable() } else { refusal }
    })?;
    Ok(json_response(envelope::output(&server.calls.run_tool(&caller, &call, run).await?)))
}

async fn verify(State(server): Shared, body: Body) -> Result<Response, Refusal> {
    let token = envelope::token(&read(body).await?)?;
    Ok(json_response(envelope::verification(server.calls.tools.verify(token).await?)))
}

async fn approval_requested(State(server): Shared, headers: HeaderMap, body: Body) -> Result<StatusCode, Refusal> {
    let (run, _) = server.with_user(envelope::event(&read(body).await?)?, &headers).await?;
    server.calls.tools.notify_approval_requested(run).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn read(body: Body) -> Result<Json, Refusal> {
    parse(&body::read(body, MAX_BODY_BYTES).await?)
}

impl Server {
    /// A token that does not verify is no reason to refuse: it may be of a kind that only the handler knows.
    ///
    /// Also says whether the resolver was down.
    async fn with_user(&self, mut run: Run, headers: &HeaderMap) -> Result<(Run, bool), Refusal> {
        record_id("cortex.thread_id", Some(&run.thread_id));
        let Some(token) = identity::sole_token(headers, envelope::TOKEN_HEADER)? else { return Ok((run, false)) };
        token.clone_into(&mut run.token);
        let Some(identity) = &self.identity else { return Ok((run, false)) };
        let verified = identity.verified_claims(token).await;
        let is_resolver_down = verified.as_ref().is_err_and(Refusal::is_transient);
        Ok((Run { claims_json: verified.unwrap_or_default(), ..run }, is_resolver_down))
    }
}
