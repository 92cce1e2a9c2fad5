//! Who is signed in, and that a form comes from one of their own pages.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, Request};
use cortex_host_core::identity::Caller;
use cortex_host_core::runs::Runner;
use cortex_host_core::{Error, Host, digest};
use http::header::{COOKIE, SET_COOKIE};
use http::request::Parts;
use http::{HeaderMap, HeaderName, Method};
use maud::{Markup, html};
use serde_json::Value;

use super::error::PageError;
use crate::http::address::Address;
use crate::http::form::Form;
use crate::paths::AUTHORIZE;
use crate::state::AppState;

/// Room for the largest query, with every byte escaped.
pub(super) const MAX_FORM_BYTES: usize = 1 << 20;

pub(super) const SESSION: Cookie = Cookie("cortex_session");

pub(super) struct Cookie(pub(super) &'static str);

/// A signed-in person.
pub(super) struct Session {
    pub(super) state: Arc<AppState>,
    pub(super) caller: Caller,
    form_token: String,
}

/// A form that was sent from one of the session's own pages.
pub(super) struct SessionForm(pub(super) Session, pub(super) Form);

impl Cookie {
    /// Of two with the name, one was planted by a neighbouring site, so neither counts.
    pub(super) fn get<'h>(&self, address: &Address, headers: &'h HeaderMap) -> Option<&'h str> {
        let name = format!("{}=", self.name(address));
        let cookies = headers.get_all(COOKIE).iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
        let mut values = cookies.filter_map(|cookie| cookie.trim_ascii().strip_prefix(name.as_bytes()));
        str::from_utf8(values.next().filter(|_| values.next().is_none())?).ok()
    }

    pub(super) fn set(&self, address: &Address, value: &str, lifetime: Duration) -> (HeaderName, String) {
        let (name, seconds) = (self.name(address), lifetime.as_secs());
        let secure = if address.is_secure() { "; Secure" } else { "" };
        (SET_COOKIE, format!("{name}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}"))
    }

    pub(super) fn clear(&self, address: &Address) -> (HeaderName, String) {
        self.set(address, "", Duration::ZERO)
    }

    fn name(&self, address: &Address) -> String {
        format!("{}{}", if address.is_secure() { "__Host-" } else { "" }, self.0)
    }
}

impl Session {
    /// What goes into each of their forms.
    pub(super) fn form_token(&self) -> Markup {
        html! { input type="hidden" name="csrf" value=(self.form_token); }
    }

    pub(super) fn host(&self) -> &Host {
        &self.state.host
    }

    pub(super) fn runner(&self) -> Result<&Runner, Error> {
        self.host().runner.as_deref().ok_or_else(|| Error::not_found("This host has no agents."))
    }

    pub(super) fn name(&self) -> String {
        let claims: Value = serde_json::from_str(self.caller.claims_json()).unwrap_or_default();
        let name =
            ["name", "email"].into_iter().find_map(|claim| claims[claim].as_str().filter(|name| !name.is_empty()));
        name.unwrap_or(&self.caller.person().subject).to_owned()
    }
}

impl FromRequestParts<Arc<AppState>> for Session {
    type Rejection = PageError;

    async fn from_request_parts(parts: &mut Parts, state: &Arc<AppState>) -> Result<Self, PageError> {
        let secret = SESSION.get(&state.address, &parts.headers).unwrap_or_default();
        let sign_in = || {
            let can_return = parts.method == Method::GET || parts.uri.path() == AUTHORIZE;
            PageError::SignIn(
                parts.uri.path_and_query().filter(|_| can_return).map_or("/console", |path| path.as_str()).to_owned(),
            )
        };
        let caller = state.host.authenticator.session_caller(secret).await?.ok_or_else(sign_in)?;
        Ok(Self { state: Arc::clone(state), caller, form_token: digest(&format!("form {secret}")) })
    }
}

impl FromRequest<Arc<AppState>> for SessionForm {
    type Rejection = PageError;

    async fn from_request(request: Request, state: &Arc<AppState>) -> Result<Self, PageError> {
        let (mut parts, body) = request.into_parts();
        let session = Session::from_request_parts(&mut parts, state).await?;
        let form = Form::of_body(body, MAX_FORM_BYTES).await?;
        // Comparing digests takes a time that tells nothing of the token.
        if digest(form.text("csrf")) != digest(&session.form_token) {
            return Err(Error::forbidden("This form is not from this session. Load the page again.").into());
        }
        Ok(Self(session, form))
    }
}
