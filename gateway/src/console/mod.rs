//! The pages for people: the console, signing in, and OAuth's consent.
//!
//! They are written on the server by maud, which escapes every value. No page has an inline script or style.

mod agents;
mod audit;
mod chat;
mod consent;
mod datasets;
mod error;
mod ledger;
mod page;
mod paging;
mod playground;
mod session;
mod settings;
mod sign_in;
mod tools;
mod widgets;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use http::Method;
use http::header::{self, HeaderValue};

use self::error::PageError;
use crate::paths::{AUTHORIZE, SIGN_IN};
use crate::state::AppState;
use cortex_host_core::Error;

macro_rules! policy {
    ($($more:literal)?) => {
        concat!("default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; base-uri 'none'; frame-ancestors 'none'", $($more)?)
    };
}

const POLICY: &str = policy!("; form-action 'self'; connect-src 'self'");

/// Browsers apply `form-action` to each redirect after a form too, and this form's lead on to the client.
const CONSENT_POLICY: &str = policy!();

type Shared = State<Arc<AppState>>;

pub(crate) fn routes(state: &Arc<AppState>) -> Router {
    let asset = |kind: &'static str, content: &'static str| get(([(header::CONTENT_TYPE, kind)], content));
    Router::new()
        .route("/", get(Redirect::to("/console")))
        .route("/console/", get(Redirect::to("/console")))
        .route("/console", get(datasets::all))
        .route("/console/datasets/{name}", get(datasets::one))
        .route("/console/playground", get(playground::open).post(playground::run))
        .route("/console/tools", get(tools::all))
        .route("/console/agents", get(agents::all))
        .route("/console/agents/{name}", get(agents::open).post(agents::save))
        .route("/console/agents/{name}/access", get(agents::open_access).post(agents::set_access))
        .route("/console/agents/{name}/versions/{version}", get(agents::version).post(agents::restore))
        .route("/console/chat", get(chat::open).post(chat::say))
        .route("/console/chat/approval", post(chat::answer))
        .route("/console/ledger", get(ledger::entries))
        .route("/console/audit", get(audit::entries))
        .route(audit::ASSIGN_PATH, post(audit::assign_tenant))
        .route("/console/settings", get(settings::open).post(settings::mint))
        .route("/console/settings/revoke", post(settings::revoke))
        .route(SIGN_IN, get(sign_in::open).post(sign_in::with_token))
        .route(sign_in::PROVIDER_PATH, get(sign_in::to_provider))
        .route(sign_in::CALLBACK_PATH, get(sign_in::from_provider))
        .route("/console/sign-out", post(sign_in::sign_out))
        .route(AUTHORIZE, get(consent::ask).post(consent::decide))
        .route("/console/style.css", asset("text/css; charset=utf-8", include_str!("style.css")))
        .route("/console/script.js", asset("text/javascript; charset=utf-8", include_str!("script.js")))
        .route("/console/chat.js", asset("text/javascript; charset=utf-8", include_str!("chat.js")))
        .route("/console/icon.svg", asset("image/svg+xml", include_str!("icon.svg")))
        .route_layer(middleware::from_fn_with_state(Arc::clone(state), guard))
        .with_state(Arc::clone(state))
}

/// The origin's check is what protects the sign-in form, which has no session to derive a token from.
async fn guard(State(state): Shared, request: Request, next: Next) -> Response {
    let policy = if request.uri().path() == AUTHORIZE { CONSENT_POLICY } else { POLICY };
    let mut response = match state.address.check_host(request.headers()) {
        Err(error) => PageError::from(error).into_response(),
        Ok(()) if request.method() == Method::POST && !state.address.is_from_own_page(request.headers()) => {
            let why = format!("This form was not sent from a page of {}.", state.address.url);
            PageError::from(Error::forbidden(why)).into_response()
        }
        Ok(()) => next.run(request).await,
    };
    let headers = [
        (header::CONTENT_SECURITY_POLICY, policy),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_FRAME_OPTIONS, "DENY"),
        // With none at all, a browser would hide the origin of our own forms.
        (header::REFERRER_POLICY, "same-origin"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
