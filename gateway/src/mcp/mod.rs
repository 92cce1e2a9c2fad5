//! MCP over Streamable HTTP. Nothing is kept between requests, so any gateway can answer any of them.
//!
//! rmcp checks each message and answers all but `tools/call`. That one it only accepts: its JSON values would round
//! long numbers, and rows would have to be parsed for it. So the arguments go round it, and so does the result.

mod bearer;
mod delegation;
mod elicitation;
mod handler;
mod message;
mod reply;
mod session;
mod tools;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use http::header::{ALLOW, CACHE_CONTROL, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use tower_http::cors::{AllowHeaders, CorsLayer};

use self::handler::{AcceptedMessage, AcceptedSlot, Handler};
use self::message::Message;
use self::reply::Reply;
use crate::http::body::{self, MAX_TOOL_CALL_BYTES};
use crate::http::response::{HttpError, json_response};
use crate::http::router::{with_cors, wrong_method};
use crate::state::AppState;
use cortex_host_core::Error;
use cortex_host_core::identity::Caller;
use cortex_host_core::runs::{Cancellation, Runner};
use serde_json::value::RawValue;

struct Endpoint {
    state: Arc<AppState>,
    path: String,
    resource: String,
    handler: Handler,
    rmcp: StreamableHttpService<Handler, NeverSessionManager>,
}

pub(crate) fn routes(state: &Arc<AppState>) -> Router {
    // The host and the origin are checked before the token, and so before rmcp sees the request.
    let config = StreamableHttpServerConfig::default().disable_allowed_hosts().with_legacy_session_mode(false);
    let config = config.with_json_response(true);
    let router = state.mcp_paths.all().fold(Router::new(), |router, path| {
        let runner = state.host.runner.clone().filter(|_| state.mcp_paths.orchestrator.as_deref() == Some(path));
        let handler = runner.map_or_else(|| Handler::Project(Arc::clone(&state.host)), Handler::Orchestrator);
        let for_rmcp = handler.clone();
        let rmcp = StreamableHttpService::new(move || Ok(for_rmcp.clone()), Arc::default(), config.clone());
        let resource = state.address.of(path);
        let endpoint = Endpoint { state: Arc::clone(state), path: path.to_owned(), resource, handler, rmcp };
        router.route(path, post(serve).get(serve).delete(serve).with_state(Arc::new(endpoint)))
    });
    if state.address.origins.is_empty() {
        return router;
    }
    let origins: Vec<_> = state.address.origins.iter().filter_map(|origin| origin.parse().ok()).collect();
    let cors = CorsLayer::new().allow_origin(origins).allow_headers(AllowHeaders::mirror_request());
    let cors = cors.allow_methods([Method::POST, Method::GET, Method::DELETE]);
    with_cors(router, cors.expose_headers([session::HEADER, WWW_AUTHENTICATE]))
}

async fn serve(State(endpoint): State<Arc<Endpoint>>, request: Request) -> Result<Response, HttpError> {
    let (parts, body) = request.into_parts();
    let AppState { host, address, .. } = &*endpoint.state;
    address.check_host(&parts.headers)?;
    address.check_origin(&parts.headers)?;
    let caller = match bearer::authenticate(host, &parts.headers, &endpoint.resource).await {
        Ok(caller) => caller,
        Err(error) => return Ok(bearer::challenge(error, address, &endpoint.path, &parts.headers)),
    };
    // There is no stream to open and no session to end, and 405 is how a client is told so.
    if parts.method != Method::POST {
        return Ok(([(ALLOW, "POST")], wrong_method().await).into_response());
    }
    let body = body::read(body, MAX_TOOL_CALL_BYTES).await?;
    match Message::read(&body) {
        Ok(message) => endpoint.answer(caller, parts, &message).await,
        Err(error) => Ok((StatusCode::BAD_REQUEST, json_response(error)).into_response()),
    }
}

impl Endpoint {
    async fn answer(&self, caller: Caller, mut parts: Parts, message: &Message<'_>) -> Result<Response, HttpError> {
        let AppState { host, budget, .. } = &*self.state;
        if let Some((ticket, result)) = message.as_response() {
            return match host.approvals.answer(&caller, &ticket, elicitation::is_approval(result)).await? {
                true => Ok(StatusCode::ACCEPTED.into_response()),
                false => Err(Error::invalid("No question with this id is waiting for an answer.").into()),
            };
        }
        let mut own_cancellation = None;
        if let Handler::Orchestrator(runner) = &self.handler {
            if let Some(cancelled) = cancellation(runner, &caller, &parts.headers, message.as_cancellation()) {
                cancelled.send().await?;
            }
            own_cancellation = cancellation(runner, &caller, &parts.headers, message.id());
        }

        let session_can_ask = session::can_ask(&parts.headers);
        let slot = AcceptedSlot::default();
        parts.extensions.insert(slot.clone());
        parts.extensions.insert(caller.clone());
        let request = Request::from_parts(parts, Body::from(message.without_arguments()));
        let mut response = Box::pin(self.rmcp.handle(request)).await.into_response();
        match (slot.take(), message.id()) {
            (Some(AcceptedMessage::Call(mut call)), Some(id)) => {
                call.can_ask |= session_can_ask && !call.is_stateless;
                let reply = Reply::new(id, call.is_stateless, budget.clone());
                Ok(match &self.handler {
                    Handler::Project(_) => tools::call(&host.toolbox, caller, call, message.arguments(), reply).await,
                    Handler::Orchestrator(runner) => {
                        Box::pin(delegation::call(runner, caller, call, message.arguments(), reply, own_cancellation))
                            .await
                    }
                })
            }
            (accepted, _) => {
                if let Some(AcceptedMessage::Session { can_ask }) = accepted {
                    response.headers_mut().extend(session::new_id(can_ask).map(|id| (session::HEADER, id)));
                }
                response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
                Ok(response)
            }
        }
    }
}

/// There is none without a session, since two clients with one token may give their requests the same id.
fn cancellation(
    runner: &Runner,
    caller: &Caller,
    headers: &HeaderMap,
    request: Option<&RawValue>,
) -> Option<Cancellation> {
    Some(Cancellation::new(runner, caller, &[session::id(headers)?, request?.get()]))
}
