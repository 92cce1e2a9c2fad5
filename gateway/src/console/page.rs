//! The frame of every page, and the pieces that several have.

use std::time::Duration;

use axum::response::{Html, IntoResponse, Redirect, Response};
use maud::{DOCTYPE, Markup, html};

use super::session::Visitor;
use super::sign_in;
use crate::form::link;
use crate::refusal::Refusal;

/// Each with whether it is there only on a host that has agents.
const SECTIONS: [(&str, &str, bool); 8] = [
    ("Datasets", "/console", false),
    ("Playground", "/console/playground", false),
    ("Tools", "/console/tools", false),
    ("Agents", "/console/agents", true),
    ("Chat", "/console/chat", true),
    ("Ledger", "/console/ledger", true),
    ("Audit log", "/console/audit", false),
    ("Settings", "/console/settings", false),
];

pub(super) type Page = Result<Response, Trouble>;

pub(super) enum Trouble {
    Refused(Refusal),
    /// With the path to come back to.
    SignIn(String),
}

impl<Cause: Into<Refusal>> From<Cause> for Trouble {
    fn from(cause: Cause) -> Self {
        Self::Refused(cause.into())
    }
}

impl IntoResponse for Trouble {
    fn into_response(self) -> Response {
        match self {
            Self::SignIn(next) => Redirect::to(&link(sign_in::PATH, &[("next", &next)])).into_response(),
            Self::Refused(refusal) => {
                let content = html! {
                    (notice("error", &refusal.detail))
                    p { a href="/console" { "Go to the console" } " or " a href=(sign_in::PATH) { "sign in again" } "." }
                };
                (refusal.status, alone("That did not work", content)).into_response()
            }
        }
    }
}

/// A page of one of the console's sections.
pub(super) fn within(visitor: &Visitor, section: &str, title: &str, lead: &str, content: Markup) -> Response {
    let has_agents = visitor.portal.agents.is_some();
    let refused_reload = visitor.portal.settings.refused_reload.borrow().clone().filter(|_| visitor.is_admin);
    let body = html! {
        div.shell {
            aside {
                a.brand href="/console" { (logo()) span { (visitor.portal.project) small { "cortex-host" } } }
                nav {
                    @for (name, path, _) in SECTIONS.into_iter().filter(|(.., is_for_agents)| has_agents || !is_for_agents) {
                        a href=(path) aria-current=[(name == section).then_some("page")] { (name) }
                    }
                }
                form.who method="post" action="/console/sign-out" {
                    (visitor.form_token())
                    span { (visitor.name()) @if visitor.is_admin { " " span.badge { "admin" } } }
                    button.plain { "Sign out" }
                }
            }
            main {
                @if let Some(cause) = refused_reload {
                    (notice("error", "The new configuration is refused, so the last good one is still being served."))
                    (snippet(&cause))
                }
                header { h1 { (title) } p.lead { (lead) } }
                (content)
            }
        }
    };
    document(title, body)
}

/// A page with no navigation.
pub(super) fn alone(title: &str, content: Markup) -> Response {
    document(title, html! { main.alone { section.card { (logo()) h1 { (title) } (content) } } })
}

fn document(title: &str, body: Markup) -> Response {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · cortex-host" }
                link rel="icon" href="/console/icon.svg";
                link rel="stylesheet" href="/console/style.css";
                script src="/console/script.js" defer {}
            }
            body { (body) }
        }
    };
    Html(document.into_string()).into_response()
}

fn logo() -> Markup {
    html! { img.logo src="/console/icon.svg" alt="" width="32" height="32"; }
}

/// `tone` is `error`, `warning` or `good`.
pub(super) fn notice(tone: &str, text: &str) -> Markup {
    html! { p.notice.(tone) role=(if tone == "error" { "alert" } else { "status" }) { (text) } }
}

pub(super) fn table(headings: &[&str], rows: Markup) -> Markup {
    html! { div.scroll { table { thead { tr { @for heading in headings { th { (heading) } } } } tbody { (rows) } } } }
}

pub(super) fn empty(text: &str) -> Markup {
    html! { p.empty { (text) } }
}

pub(super) fn snippet(text: &str) -> Markup {
    html! { div.snippet { pre { (text) } button.copy type="button" hidden { "Copy" } } }
}

/// In UTC, until the script has put it in the reader's zone.
pub(super) fn moment(milliseconds: i64) -> Markup {
    let moment = jiff::Timestamp::from_second(milliseconds / 1000).unwrap_or_default();
    html! { time datetime=(moment) { (moment.strftime("%Y-%m-%d %H:%M:%S UTC")) } }
}

pub(super) fn trace(id: &str) -> Markup {
    html! { small { @if id.is_empty() { "It was not traced." } @else { "Trace " code { (id) } } } }
}

pub(super) fn counted(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

/// Rounded down to what [`span`] says in few words.
pub(super) fn roughly(length: Duration) -> Duration {
    let unit = [24 * 3600, 3600, 60].into_iter().find(|unit| length.as_secs() >= 2 * unit).unwrap_or(1);
    Duration::from_secs((length.as_secs() / unit * unit).max(1))
}

pub(super) fn span(length: Duration) -> String {
    let units = [(24 * 3600, "day"), (3600, "hour"), (60, "minute")];
    let (size, unit) =
        units.into_iter().find(|(size, _)| length.as_secs().is_multiple_of(*size)).unwrap_or((1, "second"));
    counted((length.as_secs() / size) as usize, unit)
}
