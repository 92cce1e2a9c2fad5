//! Signing in, through the application's provider or with an end-user token, and signing out.

use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use cortex_host_core::identity::{NewSession, SignInAttempt};
use cortex_host_core::{Error, random};
use http::{HeaderMap, Uri};
use maud::html;

use super::Shared;
use super::page::Page;
use super::session::{Cookie, MAX_FORM_BYTES, SESSION, SessionForm};
use super::widgets;
use crate::http::form::{Form, link};
use crate::http::response::status_of;
use crate::paths::{AUTHORIZE, SIGN_IN};
use crate::state::AppState;

pub(super) const PROVIDER_PATH: &str = "/console/sign-in/provider";
pub(super) const CALLBACK_PATH: &str = "/console/sign-in/callback";

/// Holds an attempt's secret, and where to go afterwards.
const ATTEMPT: Cookie = Cookie("cortex_sign_in");
const ATTEMPT_LIFETIME: Duration = Duration::from_secs(15 * 60);

/// In base64 it must fit a cookie.
const MAX_NEXT_BYTES: usize = 2900;

pub(super) async fn open(State(state): Shared, uri: Uri) -> Page {
    Ok(choices(&state, next(Form::of_query(&uri)?.text("next")), None))
}

fn choices(state: &AppState, next: &str, fault: Option<&str>) -> Response {
    let has_provider = state.host.sessions.has_provider();
    let content = html! {
        p.lead { "You will see what your own account may see, and nothing else." }
        @if let Some(fault) = fault { (widgets::notice("error", fault)) }
        @if has_provider {
            a.button.primary.wide href=(link(PROVIDER_PATH, &[("next", next)])) { "Continue with single sign-on" }
        }
        @if !state.sample_users.is_empty() {
            form.stack method="post" action=(SIGN_IN) {
                input type="hidden" name="next" value=(next);
                @for (name, token) in &state.sample_users { button.wide name="token" value=(token) { (name) } }
            }
        }
        @if state.host.sessions.takes_tokens() {
            details open[fault.is_some() || (!has_provider && state.sample_users.is_empty())] {
                summary { "Use an end-user token" }
                form.stack method="post" action=(SIGN_IN) {
                    input type="hidden" name="next" value=(next);
                    input type="password" name="token" aria-label="End-user token" autocomplete="off" required
                        placeholder="The token that your application gives you";
                    button.primary.wide { "Sign in" }
                }
            }
        } @else if !has_provider {
            (widgets::notice("warning", "Nobody can sign in yet. The host needs [sign_in], or a resolver that verifies tokens."))
        }
    };
    widgets::alone(&format!("Sign in to {}", state.project), content)
}

pub(super) async fn with_token(State(state): Shared, body: Body) -> Page {
    let form = Form::of_body(body, MAX_FORM_BYTES).await?;
    let next = next(form.text("next"));
    Ok(match state.host.sessions.sign_in_with_token(form.text("token").trim()).await {
        Ok(session) => signed_in(&state, &session, next),
        Err(error) => (status_of(&error), choices(&state, next, Some(&error.detail))).into_response(),
    })
}

pub(super) async fn to_provider(State(state): Shared, uri: Uri) -> Page {
    let form = Form::of_query(&uri)?;
    let secret = random::<32>();
    let next = next(form.text("next"));
    if next.len() > MAX_NEXT_BYTES {
        return Err(Error::invalid("This address is too long to come back to. Sign in at /console first.").into());
    }
    let url = state
        .host
        .sessions
        .provider_url(&SignInAttempt { secret: &secret, callback: state.address.of(CALLBACK_PATH) })
        .await?;
    let cookie = ATTEMPT.set(&state.address, &format!("{secret}.{}", URL_SAFE_NO_PAD.encode(next)), ATTEMPT_LIFETIME);
    Ok(([cookie], Redirect::to(url.as_str())).into_response())
}

pub(super) async fn from_provider(State(state): Shared, uri: Uri, headers: HeaderMap) -> Page {
    let form = Form::of_query(&uri)?;
    let cookie = ATTEMPT.get(&state.address, &headers).and_then(|value| value.split_once('.'));
    let (secret, then) = cookie.unwrap_or_default();
    let attempt = SignInAttempt { secret, callback: state.address.of(CALLBACK_PATH) };
    if !attempt.has_state(form.text("state")) {
        let why = format!("This sign-in was not begun in this browser at {}, or took too long.", state.address.url);
        return Err(Error::forbidden(why).into());
    }
    let Some(code) = form.get("code") else {
        let error = form.get("error").unwrap_or("no code");
        return Err(Error::forbidden(format!("The identity provider answered with {error:.100}.")).into());
    };
    let then = URL_SAFE_NO_PAD.decode(then).ok().and_then(|then| String::from_utf8(then).ok()).unwrap_or_default();
    let session = state.host.sessions.sign_in_with_code(&attempt, code, form.get("iss")).await?;
    Ok((AppendHeaders([ATTEMPT.clear(&state.address)]), signed_in(&state, &session, next(&then))).into_response())
}

pub(super) async fn sign_out(SessionForm(session, _): SessionForm) -> Page {
    session.host().sessions.sign_out(&session.caller).await?;
    Ok(([SESSION.clear(&session.state.address)], Redirect::to(SIGN_IN)).into_response())
}

fn signed_in(state: &AppState, session: &NewSession, next: &str) -> Response {
    ([SESSION.set(&state.address, &session.secret, session.lifetime)], Redirect::to(next)).into_response()
}

/// Only one of our own pages.
fn next(asked: &str) -> &str {
    let is_ours = ["/console", AUTHORIZE].iter().any(|path| asked.starts_with(path));
    let is_plain = asked.bytes().all(|byte| byte.is_ascii_graphic());
    // A browser would resolve dot segments, which could leave a path that starts with two slashes.
    let path = asked.split('?').next().unwrap_or_default();
    if is_ours && is_plain && !path.contains(['.', '%', '\\']) { asked } else { "/console" }
}
