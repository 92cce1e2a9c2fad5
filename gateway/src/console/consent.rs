//! Asks the person whether an OAuth client may act as them. They are asked every time.

use std::time::Duration;

use axum::extract::State;
use axum::response::{IntoResponse, Redirect};
use http::{StatusCode, Uri};
use maud::html;

use super::Shared;
use super::page::{self, Page, Trouble};
use super::session::{Posted, Visitor};
use super::sign_in;
use crate::form::{Form, link};
use crate::oauth::{Authorization, Failure};

pub(super) async fn ask(State(portal): Shared, uri: Uri, visitor: Result<Visitor, Trouble>) -> Page {
    let request = Form::of_query(&uri)?;
    let visitor = match visitor {
        Err(trouble) if Authorization::needs_a_fetch(&request) => return Err(trouble),
        visitor => visitor,
    };
    // Nobody is made to sign in for a request that must fail.
    let (authorization, visitor) = match Authorization::read(&portal, &request).await {
        Ok(authorization) => (authorization, visitor?),
        Err(failure) => return failed(failure),
    };
    let (name, here) = (&authorization.client.name, uri.path_and_query().map_or("", |path| path.as_str()));
    let lifetime = visitor.time_left().await?.map_or(Duration::MAX, page::roughly).min(portal.settings.grant_lifetime);
    let content = html! {
        p.lead {
            "It will query the data and call the tools of " strong { (portal.project) } " as you, with all of your access, for up to "
            (page::span(lifetime)) ". You can end that in Settings."
        }
        dl {
            dt { "Signed in as" }
            dd { (visitor.name()) " · " a href=(link(sign_in::PATH, &[("next", here)])) { "change" } }
            dt { "Access goes to" }
            dd { strong { (authorization.destination()) } }
            dt { "Its name" }
            dd { @match authorization.publisher() {
                Some(host) => { "is published by " strong { (host) } }
                None => "is its own word, and is not verified",
            } }
        }
        (page::notice("warning", "Allow it only if you have just asked this client to connect."))
        form.pair method="post" action=(here) {
            (visitor.form_token())
            button name="decision" value="deny" { "Deny" }
            button.primary name="decision" value="allow" { "Allow" }
        }
    };
    Ok(page::alone(&format!("Allow “{name}” to act as you?"), content))
}

pub(super) async fn decide(State(portal): Shared, uri: Uri, Posted(visitor, form): Posted) -> Page {
    let back = match Authorization::read(&portal, &Form::of_query(&uri)?).await {
        Ok(authorization) if form.text("decision") == "allow" => {
            authorization.allow(&portal, visitor.terms("")).await?
        }
        Ok(authorization) => authorization.deny(),
        Err(failure) => return failed(failure),
    };
    Ok(Redirect::to(back.as_str()).into_response())
}

fn failed(failure: Failure) -> Page {
    match failure {
        Failure::Untrusted(refusal) => Err(refusal.into()),
        Failure::ForClient { back, is_local: true, .. } => Ok(Redirect::to(back.as_str()).into_response()),
        Failure::ForClient { description, back, .. } => {
            let content = html! {
                (page::notice("error", &description))
                a.button.wide href=(back) { "Tell the client, at " (back.host_str().unwrap_or(back.scheme())) }
            };
            Ok((StatusCode::BAD_REQUEST, page::alone("The client's request is wrong", content)).into_response())
        }
    }
}
