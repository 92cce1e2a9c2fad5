//! Who is signed in, and that a form comes from one of their own pages.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, Request};
use cortex_host_ops::{Grant, Person, Purpose, Terms, digest};
use http::header::{COOKIE, SET_COOKIE};
use http::request::Parts;
use http::{HeaderMap, HeaderName, Method, StatusCode};
use maud::{Markup, html};
use serde_json::Value;

use super::page::Trouble;
use crate::agents::Agents;
use crate::calls::{Caller, Protocol};
use crate::form::Form;
use crate::json::Quoted;
use crate::oauth::AUTHORIZE;
use crate::portal::{Address, Portal};
use crate::refusal::Refusal;

/// Room for the largest query, with every byte escaped.
pub(super) const MAX_FORM_BYTES: usize = 1 << 20;

pub(super) const SESSION: Cookie = Cookie("cortex_session");

pub(super) struct Cookie(pub(super) &'static str);

/// A signed-in person.
pub(super) struct Visitor {
    pub(super) portal: Arc<Portal>,
    pub(super) session: Grant,
    pub(super) caller: Caller,
    pub(super) is_admin: bool,
    form_token: String,
}

/// A form that its visitor has sent.
pub(super) struct Posted(pub(super) Visitor, pub(super) Form);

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

impl Visitor {
    /// What goes into each of their forms.
    pub(super) fn form_token(&self) -> Markup {
        html! { input type="hidden" name="csrf" value=(self.form_token); }
    }

    pub(super) fn agents(&self) -> Result<&Arc<Agents>, Refusal> {
        let none = || Refusal::invalid("This host has no agents.").with_status(StatusCode::NOT_FOUND);
        self.portal.agents.as_ref().ok_or_else(none)
    }

    /// Their own access, to hand on.
    pub(super) fn terms(&self, label: &str) -> Terms {
        Terms {
            label: label.to_owned(),
            person: self.caller.person.clone(),
            is_known: true,
            ..self.session.terms.clone()
        }
    }

    /// How long what they hand on can last. `None` means that the host can ask about them again.
    pub(super) async fn time_left(&self) -> Result<Option<Duration>, Refusal> {
        self.portal.calls.people.time_left(&self.session.terms).await
    }

    /// Reads `sub (tenant)`. A bare `sub` is of the tenant of `beside`.
    pub(super) async fn person_named(&self, text: &str, beside: &Person) -> Result<Person, Refusal> {
        let tenancy = &self.portal.calls.people.tenants.settled().await?.tenancy;
        match text.strip_suffix(')').and_then(|text| text.rsplit_once(" (")).filter(|_| !tenancy.names().is_empty()) {
            Some((subject, tenant)) => {
                Ok(Person { subject: subject.to_owned(), tenant: tenancy.parse(tenant).map_err(Refusal::invalid)? })
            }
            None if beside.has_tenant() => Ok(Person { subject: text.to_owned(), tenant: beside.tenant.clone() }),
            None => Err(Refusal::invalid(format!("Say which tenant {} is of, in parentheses after it.", Quoted(text)))),
        }
    }

    pub(super) fn name(&self) -> String {
        let claims: Value = serde_json::from_str(&self.caller.claims).unwrap_or_default();
        let name =
            ["name", "email"].into_iter().find_map(|claim| claims[claim].as_str().filter(|name| !name.is_empty()));
        name.unwrap_or(&self.caller.person.subject).to_owned()
    }
}

impl FromRequestParts<Arc<Portal>> for Visitor {
    type Rejection = Trouble;

    async fn from_request_parts(parts: &mut Parts, portal: &Arc<Portal>) -> Result<Self, Trouble> {
        let secret = SESSION.get(&portal.address, &parts.headers).unwrap_or_default();
        let sign_in = || {
            let can_return = parts.method == Method::GET || parts.uri.path() == AUTHORIZE;
            Trouble::SignIn(
                parts.uri.path_and_query().filter(|_| can_return).map_or("/console", |path| path.as_str()).to_owned(),
            )
        };
        let found = portal.calls.ops.find(secret, Purpose::Session).await?.ok_or_else(sign_in)?;
        let caller = portal.holder(&found.grant, Protocol::Console).await?;
        Ok(Self {
            portal: Arc::clone(portal),
            session: found.grant,
            is_admin: portal.settings.admins.include(&caller.claims),
            caller,
            form_token: digest(&format!("form {secret}")),
        })
    }
}

impl FromRequest<Arc<Portal>> for Posted {
    type Rejection = Trouble;

    async fn from_request(request: Request, portal: &Arc<Portal>) -> Result<Self, Trouble> {
        let (mut parts, body) = request.into_parts();
        let visitor = Visitor::from_request_parts(&mut parts, portal).await?;
        let form = Form::of_body(body, MAX_FORM_BYTES).await?;
        // Comparing digests takes a time that tells nothing of the token.
        if digest(form.text("csrf")) != digest(&visitor.form_token) {
            return Err(Refusal::forbidden("This form is not from this session. Load the page again.").into());
        }
        Ok(Self(visitor, form))
    }
}
