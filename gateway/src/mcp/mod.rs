//! MCP over Streamable HTTP. Nothing is kept between requests, so any gateway can answer any of them.
//!
//! rmcp checks each message and answers all but `tools/call`. That one it only accepts: its JSON values would round
//! long numbers, and rows would have to be parsed for it. So the arguments go round it, and so does the result.

mod approval;
mod bearer;
mod datasets;
mod definitions;
mod handler;
mod message;
mod reply;
mod schema;
mod tools;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use http::header::{ALLOW, CACHE_CONTROL, WWW_AUTHENTICATE};
use http::{HeaderName, HeaderValue, Method};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use tower_http::cors::{AllowHeaders, CorsLayer};

use self::handler::{Accepted, Handler, Slot};
use self::message::Message;
use self::reply::Reply;
use crate::body;
use crate::portal::Portal;
use crate::refusal::Refusal;
use crate::router::{with_cors, wrong_method};
use crate::server::MAX_BODY_BYTES;

const SESSION_HEADER: HeaderName = HeaderName::from_static("mcp-session-id");

struct Endpoint {
    portal: Arc<Portal>,
    path: String,
    resource: String,
    rmcp: StreamableHttpService<Handler, NeverSessionManager>,
}

pub(crate) fn routes(portal: &Arc<Portal>) -> Router {
    let handler = Handler(Arc::clone(portal));
    // The host and the origin are checked before the token, and so before rmcp sees the request.
    let config = StreamableHttpServerConfig::default().disable_allowed_hosts().with_legacy_session_mode(false);
    let rmcp = StreamableHttpService::new(move || Ok(handler.clone()), Arc::default(), config.with_json_response(true));
    let router = portal.mcp_paths().into_iter().fold(Router::new(), |router, path| {
        let (portal, resource) = (Arc::clone(portal), portal.address.of(&path));
        let endpoint = Arc::new(Endpoint { portal, path: path.clone(), resource, rmcp: rmcp.clone() });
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
    let message = Message::read(&body)?;
    if let Some((ticket, result)) = message.as_response() {
        return approval::take_response(portal, &bearer, &ticket, result).await;
    }

    let session_can_ask = approval::session_can_ask(&parts.headers);
    let slot = Slot::default();
    parts.extensions.insert(slot.clone());
    let request = Request::from_parts(parts, Body::from(message.without_arguments()));
    let mut response = Box::pin(endpoint.rmcp.handle(request)).await.into_response();
    match (slot.take(), message.id()) {
        (Some(Accepted::Call(mut call)), Some(id)) => {
            call.can_ask |= session_can_ask && !call.is_self_contained;
            let reply = Reply::new(id, call.is_self_contained, portal.calls.unsent.clone());
            Ok(match datasets::call(&portal.calls, &bearer.caller, &call.name, message.arguments()).await {
                Some(outcome) => reply.respond(reply.result(outcome)),
                None => Box::pin(tools::call(Arc::clone(portal), bearer, call, message.arguments(), reply)).await,
            })
        }
        (accepted, _) => {
            if let Some(Accepted::ClientThatCanAsk) = accepted {
                response.headers_mut().extend(approval::session_that_can_ask().map(|id| (SESSION_HEADER, id)));
            }
            response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
            Ok(response)
        }
    }
}
