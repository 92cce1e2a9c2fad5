//! Asks the person whether an OAuth client may act as them. They are asked every time.

use axum::extract::State;
use axum::response::{IntoResponse, Redirect};
use http::{StatusCode, Uri};
use maud::html;

use super::Shared;
use super::error::PageError;
use super::page::Page;
use super::session::{Session, SessionForm};
use super::widgets;
use crate::http::form::{Form, link};
use crate::paths::SIGN_IN;
use cortex_host_core::Error;
use cortex_host_core::oauth::{AuthorizationError, AuthorizationRequest};

pub(super) async fn ask(State(state): Shared, uri: Uri, session: Result<Session, PageError>) -> Page {
    let form = Form::of_query(&uri)?;
    let caller = session.as_ref().ok().map(|session| &session.caller);
    // Nobody is made to sign in for a request that must fail.
    let (authorization, session) = match state.host.oauth.check_request(&request(&form), caller).await {
        Ok(authorization) => (authorization, session?),
        Err(error) => return failed(error),
    };
    let authorization = authorization.ok_or_else(Error::internal)?;
    let name = authorization.client_name();
    let here = uri.path_and_query().map_or("", |path| path.as_str());
    let lifetime = widgets::roughly(state.host.oauth.grant_lifetime(&session.caller).await?);
    let content = html! {
        p.lead {
            "It will query the data and call the tools of " strong { (state.project) } " as you, with all of your access, for up to "
            (widgets::span(lifetime)) ". You can end that in Settings."
        }
        dl {
            dt { "Signed in as" }
            dd { (session.name()) " · " a href=(link(SIGN_IN, &[("next", here)])) { "change" } }
            dt { "Access goes to" }
            dd { strong { (authorization.destination()) } }
            dt { "Its name" }
            dd { @match authorization.publisher() {
                Some(host) => { "is published by " strong { (host) } }
                None => "is its own word, and is not verified",
            } }
        }
        (widgets::notice("warning", "Allow it only if you have just asked this client to connect."))
        form.pair method="post" action=(here) {
            (session.form_token())
            button name="decision" value="deny" { "Deny" }
            button.primary name="decision" value="allow" { "Allow" }
        }
    };
    Ok(widgets::alone(&format!("Allow “{name}” to act as you?"), content))
}

pub(super) async fn decide(State(state): Shared, uri: Uri, SessionForm(session, form): SessionForm) -> Page {
    let query = Form::of_query(&uri)?;
    let authorization = match state.host.oauth.check_request(&request(&query), Some(&session.caller)).await {
        Ok(authorization) => authorization.ok_or_else(Error::internal)?,
        Err(error) => return failed(error),
    };
    let back = match form.text("decision") {
        "allow" => state.host.oauth.allow(&session.caller, authorization).await?,
        _ => authorization.deny(),
    };
    Ok(Redirect::to(back.as_str()).into_response())
}

fn request(form: &Form) -> AuthorizationRequest<'_> {
    AuthorizationRequest {
        client_id: form.text("client_id"),
        response_type: form.text("response_type"),
        code_challenge: form.text("code_challenge"),
        code_challenge_method: form.text("code_challenge_method"),
        redirect_uri: form.get("redirect_uri"),
        state: form.get("state"),
        resource: form.get("resource"),
    }
}

fn failed(failure: AuthorizationError) -> Page {
    match failure {
        AuthorizationError::Untrusted(error) => Err(error.into()),
        AuthorizationError::ForClient { back, is_local: true, .. } => Ok(Redirect::to(back.as_str()).into_response()),
        AuthorizationError::ForClient { description, back, .. } => {
            let content = html! {
                (widgets::notice("error", &description))
                a.button.wide href=(back) { "Tell the client, at " (back.host_str().unwrap_or(back.scheme())) }
            };
            Ok((StatusCode::BAD_REQUEST, widgets::alone("The client's request is wrong", content)).into_response())
        }
    }
}
