//! Signing in, through the application's provider or with an end-user token, and signing out.

use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use cortex_host_ops::{Kind, Terms, random};
use http::{HeaderMap, Uri};
use maud::html;
use serde_json::Value;

use super::Shared;
use super::page::{self, Page};
use super::session::{Cookie, MAX_FORM_BYTES, Posted, SESSION};
use crate::form::{Form, link};
use crate::identity::{self, Attempt, Identity, MAX_TOKEN_BYTES, Provider};
use crate::oauth::AUTHORIZE;
use crate::portal::Portal;
use crate::refusal::Refusal;

pub(super) const PATH: &str = "/console/sign-in";
pub(super) const PROVIDER_PATH: &str = "/console/sign-in/provider";
pub(super) const CALLBACK_PATH: &str = "/console/sign-in/callback";

/// Holds an attempt's secret, and where to go afterwards.
const ATTEMPT: Cookie = Cookie("cortex_sign_in");
const ATTEMPT_LIFETIME: Duration = Duration::from_secs(15 * 60);

const LABEL: &str = "Console";

/// In base64 it must fit a cookie.
const MAX_NEXT_BYTES: usize = 2900;

pub(super) async fn open(State(portal): Shared, uri: Uri) -> Page {
    Ok(choices(&portal, next(Form::of_query(&uri)?.text("next")), None))
}

fn choices(portal: &Portal, next: &str, fault: Option<&str>) -> Response {
    let (settings, takes_tokens) = (&portal.settings, token_resolver(portal).is_some());
    let content = html! {
        p.lead { "You will see what your own account may see, and nothing else." }
        @if let Some(fault) = fault { (page::notice("error", fault)) }
        @if settings.provider.is_some() {
            a.button.primary.wide href=(link(PROVIDER_PATH, &[("next", next)])) { "Continue with single sign-on" }
        }
        @if !settings.sample_users.is_empty() {
            form.stack method="post" action=(PATH) {
                input type="hidden" name="next" value=(next);
                @for (name, token) in &settings.sample_users { button.wide name="token" value=(token) { (name) } }
            }
        }
        @if takes_tokens {
            details open[fault.is_some() || (settings.provider.is_none() && settings.sample_users.is_empty())] {
                summary { "Use an end-user token" }
                form.stack method="post" action=(PATH) {
                    input type="hidden" name="next" value=(next);
                    input type="password" name="token" aria-label="End-user token" autocomplete="off" required
                        placeholder="The token that your application gives you";
                    button.primary.wide { "Sign in" }
                }
            }
        } @else if settings.provider.is_none() {
            (page::notice("warning", "Nobody can sign in yet. The host needs [sign_in], or a resolver that verifies tokens."))
        }
    };
    page::alone(&format!("Sign in to {}", portal.project), content)
}

pub(super) async fn with_token(State(portal): Shared, body: Body) -> Page {
    let form = Form::of_body(body, MAX_FORM_BYTES).await?;
    let identity = token_resolver(&portal).ok_or_else(|| Refusal::forbidden("This host signs nobody in by token."))?;
    let (token, next) = (form.text("token").trim(), next(form.text("next")));
    let signed_in = async {
        if !(1..=MAX_TOKEN_BYTES).contains(&token.len()) {
            return Err(Refusal::invalid(format!("Give a token of up to {} KiB.", MAX_TOKEN_BYTES / 1024)));
        }
        let claims = identity.verified_claims(token).await?;
        if is_for_mcp_alone(&portal, &claims) {
            return Err(Refusal::forbidden("This token is made out to MCP alone, so it signs nobody in."));
        }
        start_session(&portal, identity::terms(&claims, LABEL)?, next).await
    };
    let again = |refusal: Refusal| (refusal.status, choices(&portal, next, Some(&refusal.detail))).into_response();
    Ok(signed_in.await.unwrap_or_else(again))
}

/// A client that was given such a token must not turn it into a session, which can mint tokens that last.
fn is_for_mcp_alone(portal: &Portal, claims: &str) -> bool {
    let (claims, prefix) = (serde_json::from_str::<Value>(claims).unwrap_or_default(), portal.address.of("/mcp"));
    let audiences = claims["aud"].as_array().map_or(std::slice::from_ref(&claims["aud"]), Vec::as_slice);
    !audiences.is_empty() && audiences.iter().all(|named| named.as_str().is_some_and(|url| url.starts_with(&prefix)))
}

pub(super) async fn to_provider(State(portal): Shared, uri: Uri) -> Page {
    let (form, secret) = (Form::of_query(&uri)?, random::<32>());
    let next = next(form.text("next"));
    if next.len() > MAX_NEXT_BYTES {
        return Err(Refusal::invalid("This address is too long to come back to. Sign in at /console first.").into());
    }
    let url =
        provider(&portal)?.start(&Attempt { secret: &secret, callback: portal.address.of(CALLBACK_PATH) }).await?;
    let cookie = ATTEMPT.set(&portal.address, &format!("{secret}.{}", URL_SAFE_NO_PAD.encode(next)), ATTEMPT_LIFETIME);
    Ok(([cookie], Redirect::to(url.as_str())).into_response())
}

pub(super) async fn from_provider(State(portal): Shared, uri: Uri, headers: HeaderMap) -> Page {
    let (form, provider) = (Form::of_query(&uri)?, provider(&portal)?);
    let cookie = ATTEMPT.get(&portal.address, &headers).and_then(|value| value.split_once('.'));
    let (secret, then) = cookie.unwrap_or_default();
    let attempt = Attempt { secret, callback: portal.address.of(CALLBACK_PATH) };
    if secret.is_empty() || form.text("state") != attempt.derived("state") {
        let why = format!("This sign-in was not begun in this browser at {}, or took too long.", portal.address.url);
        return Err(Refusal::forbidden(why).into());
    }
    let Some(code) = form.get("code").filter(|_| form.get("iss").is_none_or(|issuer| issuer == provider.issuer)) else {
        let error = form.get("error").unwrap_or("no code of its own");
        return Err(Refusal::forbidden(format!("The identity provider answered with {error:.100}.")).into());
    };
    let then = URL_SAFE_NO_PAD.decode(then).ok().and_then(|then| String::from_utf8(then).ok()).unwrap_or_default();
    let confirmed = provider.finish(&attempt, code).await?;
    let mut terms = identity::terms(&confirmed.claims, LABEL)?;
    if !confirmed.refresh_token.is_empty() {
        terms.sign_in = Some(portal.calls.ops.keep_sign_in(&confirmed).await?);
    }
    let signed_in = start_session(&portal, terms, next(&then)).await?;
    Ok((AppendHeaders([ATTEMPT.clear(&portal.address)]), signed_in).into_response())
}

pub(super) async fn sign_out(Posted(visitor, _): Posted) -> Page {
    visitor.portal.calls.ops.revoke(&visitor.session).await?;
    Ok(([SESSION.clear(&visitor.portal.address)], Redirect::to(PATH)).into_response())
}

async fn start_session(portal: &Portal, terms: Terms, next: &str) -> Result<Response, Refusal> {
    if terms.person.subject.is_empty() {
        return Err(Refusal::forbidden("To sign in, a user needs the claim 'sub'."));
    }
    let (people, lifetime) = (&portal.calls.people, portal.settings.session_lifetime);
    let terms = people.terms_of(terms).await?;
    let vouched = people.time_left(&terms).await?.map_or(lifetime, |left| left.min(lifetime));
    let secret = portal.calls.ops.grant(Kind::Session, &terms, vouched, "").await?;
    Ok(([SESSION.set(&portal.address, &secret, lifetime)], Redirect::to(next)).into_response())
}

fn provider(portal: &Portal) -> Result<&Provider, Refusal> {
    portal.settings.provider.as_deref().ok_or_else(|| Refusal::invalid("This host has no identity provider."))
}

fn token_resolver(portal: &Portal) -> Option<&Identity> {
    portal.identity.as_deref().filter(|identity| portal.settings.signs_in_with_token && identity.verifies())
}

/// Only one of our own pages.
fn next(asked: &str) -> &str {
    let is_ours = ["/console", AUTHORIZE].iter().any(|path| asked.starts_with(path));
    let is_plain = asked.bytes().all(|byte| byte.is_ascii_graphic());
    // A browser would resolve dot segments, which could leave a path that starts with two slashes.
    let path = asked.split('?').next().unwrap_or_default();
    if is_ours && is_plain && !path.contains(['.', '%', '\\']) { asked } else { "/console" }
}
