//! The OAuth 2.1 server that issues MCP's tokens. People sign in, and give their consent, in the console's pages.

mod authorize;
mod document;
mod fault;
mod redirect;
mod register;
mod token;

use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use axum::routing::{get, post};
use axum::{Extension, Router};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::Method;
use serde_json::{Value, json};
use tower_http::cors::{AllowHeaders, Any, CorsLayer};

pub(crate) use self::authorize::{AUTHORIZE, Authorization, Failure};
use crate::portal::Portal;
use crate::refusal::json_response;
use crate::router::with_cors;

pub(crate) const RESOURCE_METADATA: &str = "/.well-known/oauth-protected-resource";

const MAX_BODY_BYTES: usize = 16 * 1024;
const GRANT_TYPES: [&str; 2] = ["authorization_code", "refresh_token"];
const AUTH_METHODS: [&str; 3] = ["none", "client_secret_post", "client_secret_basic"];

/// None of these routes reads a cookie, so any site's page may call them.
pub(crate) fn routes(portal: &Arc<Portal>) -> Router {
    let address = &portal.address;
    let fixed = |document: Value| get(move || std::future::ready(json_response(document.to_string())));
    let server = json!({
        "issuer": address.url,
        "authorization_endpoint": address.of(AUTHORIZE),
        "token_endpoint": address.of("/oauth/token"),
        "registration_endpoint": address.of("/oauth/register"),
        "revocation_endpoint": address.of("/oauth/revoke"),
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": GRANT_TYPES,
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": AUTH_METHODS,
        "revocation_endpoint_auth_methods_supported": AUTH_METHODS,
        "client_id_metadata_document_supported": true,
        "authorization_response_iss_parameter_supported": true,
    });
    let with_metadata = |router: Router<_>, path: String| {
        let resource = json!({
            "resource": address.of(&path),
            "resource_name": portal.project,
            "authorization_servers": [address.url],
            "bearer_methods_supported": ["header"],
        });
        router.route(&format!("{RESOURCE_METADATA}{path}"), fixed(resource))
    };
    let cors = CorsLayer::new().allow_origin(Any).allow_methods([Method::GET, Method::POST]);
    let routes = (portal.mcp_paths().into_iter().fold(Router::new(), with_metadata))
        .route("/.well-known/oauth-authorization-server", fixed(server))
        .route("/oauth/register", post(register::register).layer(Extension(register::Rate::default())))
        .route("/oauth/token", post(token::token))
        .route("/oauth/revoke", post(token::revoke))
        .with_state(Arc::clone(portal));
    with_cors(routes, cors.allow_headers(AllowHeaders::mirror_request()))
}

/// PKCE's S256.
pub(crate) fn challenge_of(verifier: &str) -> String {
    URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier.as_bytes()))
}

/// A resource as we write it. Clients vary the case of its host, and a slash at its end.
fn canonical(resource: &str) -> String {
    url::Url::parse(resource).map(|url| url.as_str().trim_end_matches('/').to_owned()).unwrap_or_default()
}
