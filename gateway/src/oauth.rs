//! The OAuth 2.1 endpoints. People sign in, and give their consent, in the console's pages.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use cortex_host_core::oauth::{
    AUTH_METHODS, ClientCredentials, GRANT_TYPES, MAX_METADATA_BYTES, OAuthCode, OAuthError, REGISTRATION_WINDOW,
    TokenRequest,
};
use http::header::{AUTHORIZATION, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderMap, Method, StatusCode};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tower_http::cors::{AllowHeaders, Any, CorsLayer};

use crate::http::body;
use crate::http::form::Form;
use crate::http::response::{HttpError, json_response, status_of};
use crate::http::router::with_cors;
use crate::paths::{AUTHORIZE, RESOURCE_METADATA};
use crate::state::AppState;

const MAX_FORM_BYTES: usize = 16 * 1024;

type Shared = State<Arc<AppState>>;

/// OAuth's own error body, with its status.
struct ErrorResponse(StatusCode, OAuthError);

/// None of these routes reads a cookie, so any site's page may call them.
pub(crate) fn routes(state: &Arc<AppState>) -> Router {
    let address = &state.address;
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
    let with_metadata = |router: Router<_>, path: &str| {
        let resource = json!({
            "resource": address.of(path),
            "resource_name": state.project,
            "authorization_servers": [address.url],
            "bearer_methods_supported": ["header"],
        });
        router.route(&format!("{RESOURCE_METADATA}{path}"), fixed(resource))
    };
    let cors = CorsLayer::new().allow_origin(Any).allow_methods([Method::GET, Method::POST]);
    let routes = (state.mcp_paths.all().fold(Router::new(), with_metadata))
        .route("/.well-known/oauth-authorization-server", fixed(server))
        .route("/oauth/register", post(register))
        .route("/oauth/token", post(token))
        .route("/oauth/revoke", post(revoke))
        .with_state(Arc::clone(state));
    with_cors(routes, cors.allow_headers(AllowHeaders::mirror_request()))
}

async fn register(State(state): Shared, body: Body) -> Result<Response, ErrorResponse> {
    let client = state.host.oauth.register(&body::read(body, MAX_METADATA_BYTES).await?).await?;
    let mut answer = json!({
        "client_id": client.client_id,
        "client_id_issued_at": client.client_id_issued_at,
        "client_name": client.client_name,
        "redirect_uris": client.redirect_uris,
        "token_endpoint_auth_method": client.token_endpoint_auth_method,
        "grant_types": GRANT_TYPES,
        "response_types": ["code"],
    });
    if let Some(secret) = client.client_secret {
        answer["client_secret"] = secret.into();
        answer["client_secret_expires_at"] = 0.into();
    }
    Ok((StatusCode::CREATED, json_response(answer.to_string())).into_response())
}

async fn token(State(state): Shared, headers: HeaderMap, body: Body) -> Result<Response, ErrorResponse> {
    let form = Form::of_body(body, MAX_FORM_BYTES).await?;
    let request = TokenRequest {
        grant_type: form.get("grant_type"),
        code: form.get("code"),
        code_verifier: form.get("code_verifier"),
        redirect_uri: form.get("redirect_uri"),
        refresh_token: form.get("refresh_token"),
        resource: form.get("resource"),
    };
    let tokens = state.host.oauth.exchange(client_credentials(&headers, &form), request).await?;
    let answer = json!({
        "access_token": tokens.access,
        "token_type": "Bearer",
        "expires_in": tokens.lifetime.as_secs(),
        "refresh_token": tokens.refresh,
    });
    Ok(json_response(answer.to_string()))
}

async fn revoke(State(state): Shared, headers: HeaderMap, body: Body) -> Result<StatusCode, ErrorResponse> {
    let form = Form::of_body(body, MAX_FORM_BYTES).await?;
    state.host.oauth.revoke(client_credentials(&headers, &form), form.get("token")).await?;
    Ok(StatusCode::OK)
}

fn client_credentials(headers: &HeaderMap, form: &Form) -> ClientCredentials {
    let basic = || {
        let (scheme, encoded) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        let decoded = STANDARD.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("Basic"))?;
        let (id, secret) = str::from_utf8(&decoded).ok()?.split_once(':')?;
        Some([id, secret].map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned()))
    };
    let [id, secret] = basic().unwrap_or_else(|| ["client_id", "client_secret"].map(|name| form.text(name).to_owned()));
    ClientCredentials { id, secret, assertion: form.get("client_assertion").map(str::to_owned) }
}

impl From<OAuthError> for ErrorResponse {
    fn from(refused: OAuthError) -> Self {
        Self(
            if refused.code == OAuthCode::InvalidClient { StatusCode::UNAUTHORIZED } else { status_of(&refused.error) },
            refused,
        )
    }
}

impl From<HttpError> for ErrorResponse {
    fn from(HttpError { status, error }: HttpError) -> Self {
        Self(status, error.into())
    }
}

impl IntoResponse for ErrorResponse {
    fn into_response(self) -> Response {
        let Self(status, OAuthError { code, error }) = self;
        let advice = match status {
            StatusCode::UNAUTHORIZED => Some([(WWW_AUTHENTICATE, r#"Basic realm="oauth""#.to_owned())]),
            StatusCode::TOO_MANY_REQUESTS => Some([(RETRY_AFTER, REGISTRATION_WINDOW.as_secs().to_string())]),
            _ => None,
        };
        (status, advice, json_response(json!({ "error": code, "error_description": error.detail }).to_string()))
            .into_response()
    }
}
