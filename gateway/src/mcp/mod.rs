//! MCP over Streamable HTTP. Nothing is kept between requests, so any gateway can answer any of them.
//!
//! rmcp checks each message and answers all but `tools/call`. That one it only accepts: its JSON values would round
//! long numbers, and rows would have to be parsed for it. So the arguments go round it, and so does the result.

mod bearer;
mod cancellation;
mod delegation;
mod elicitation;
mod handler;
mod message;
mod reply;
mod tools;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use http::header::{ALLOW, CACHE_CONTROL, WWW_AUTHENTICATE};
use http::{HeaderName, HeaderValue, Method, StatusCode};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use tower_http::cors::{AllowHeaders, CorsLayer};

use self::cancellation::Cancellation;
use self::handler::{Accepted, Handler, Slot};
use self::message::Message;
use self::reply::Reply;
use crate::body;
use crate::for_models::datasets;
use crate::portal::Portal;
use crate::refusal::{Refusal, json_response};
use crate::router::{with_cors, wrong_method};
use crate::server::MAX_BODY_BYTES;

const SESSION_HEADER: HeaderName = HeaderName::from_static("mcp-session-id");

struct Endpoint {
    portal: Arc<Portal>,
    path: String,
    resource: String,
    handler: Handler,
    rmcp: StreamableHttpService<Handler, NeverSessionManager>,
}

pub(crate) fn routes(portal: &Arc<Portal>) -> Router {
    // The host and the origin are checked before the token, and so before rmcp sees the request.
    let config = StreamableHttpServerConfig::default().disable_allowed_hosts().with_legacy_session_mode(false);
    let config = config.with_json_response(true);
    let router = portal.mcp_paths().into_iter().fold(Router::new(), |router, path| {
        let agents = portal.agents.clone().filter(|_| path == portal.orchestrator_path());
        let handler = agents.map_or_else(|| Handler::Project(Arc::clone(portal)), Handler::Orchestrator);
        let (portal, resource, for_rmcp) = (Arc::clone(portal), portal.address.of(&path), handler.clone());
        let rmcp = StreamableHttpService::new(move || Ok(for_rmcp.clone()), Arc::default(), config.clone());
        let endpoint = Arc::new(Endpoint { portal, path: path.clone(), resource, handler, rmcp });
        router.route(&path, post(serve).get(serve).delete(serve).with_state(endpoint))
    });
    if portal.address.origins.is_empty() {
        return router;
    }
    let origins: Vec<_> = portal.address.origins.iter().filter_map(|origin| origin.parse().ok()).collect();
    let cors = CorsLayer::new().allow_origin(origins).allow_headers(AllowHeaders::mirror_request());
    let cors = cors.allow_methods([Method::POST, Method::GET, Method::DELETE]);
    with_cors(router, cors.expose_headers([SESSION_HEADER, WWW_AUTHENTICATE]))
}

async fn serve(State(endpoint): State<Arc<Endpoint>>, request: Request) -> Result<Response, Refusal> {
    let ((mut parts, body), portal) = (request.into_parts(), &endpoint.portal);
    portal.address.check_host(&parts.headers)?;
    portal.address.check_origin(&parts.headers)?;
    let bearer = match bearer::authenticate(portal, &parts.headers, &endpoint.resource).await {
        Ok(bearer) => bearer,
        Err(refusal) => return Ok(bearer::challenge(refusal, &portal.address, &endpoint.path, &parts.headers)),
    };
    // There is no stream to open and no session to end, and 405 is how a client is told so.
    if parts.method != Method::POST {
        return Ok(([(ALLOW, "POST")], wrong_method().await).into_response());
    }
    let body = body::read(body, MAX_BODY_BYTES).await?;
    let message = match Message::read(&body) {
        Ok(message) => message,
        Err(error) => return Ok((StatusCode::BAD_REQUEST, json_response(error)).into_response()),
    };
    if let Some((ticket, result)) = message.as_response() {
        return elicitation::take_response(portal, &bearer, &ticket, result).await;
    }

    let session_can_ask = elicitation::session_can_ask(&parts.headers);
    let (slot, mut cancellation) = (Slot::default(), None);
    parts.extensions.insert(slot.clone());
    parts.extensions.insert(bearer.caller.clone());
    if let Handler::Orchestrator(_) = endpoint.handler {
        let of = |id| Cancellation::of(id, &bearer, &parts.headers, &portal.calls.ops);
        if let Some(cancelled) = message.as_cancellation().map(of) {
            cancelled.send().await?;
        }
        cancellation = message.id().map(of);
    }
    let request = Request::from_parts(parts, Body::from(message.without_arguments()));
    let mut response = Box::pin(endpoint.rmcp.handle(request)).await.into_response();
    match (slot.take(), message.id()) {
        (Some(Accepted::Call(mut call)), Some(id)) => {
            call.can_ask |= session_can_ask && !call.is_self_contained;
            let reply = Reply::new(id, call.is_self_contained, portal.calls.unsent.clone());
            if let (Handler::Orchestrator(agents), Some(cancellation)) = (&endpoint.handler, cancellation) {
                let answer =
                    delegation::call(Arc::clone(agents), bearer, call, message.arguments(), reply, cancellation);
                return Ok(Box::pin(answer).await);
            }
            Ok(match datasets::call(&portal.calls, &bearer.caller, &call.name, message.arguments()).await {
                Some(outcome) => reply.respond(reply.result(outcome)),
                None => Box::pin(tools::call(Arc::clone(portal), bearer, call, message.arguments(), reply)).await,
            })
        }
        (accepted, _) => {
            if let Some(Accepted::Session { can_ask }) = accepted {
                response.headers_mut().extend(elicitation::new_session(can_ask).map(|id| (SESSION_HEADER, id)));
            }
            response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
            Ok(response)
        }
    }
}
