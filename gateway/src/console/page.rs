//! The frame of a signed-in person's page, with the navigation.

use axum::response::Response;
use maud::{Markup, html};

use super::error::PageError;
use super::session::Session;
use super::widgets::{document, logo, notice, snippet};

/// Each section's name and path, and whether it needs a host that has agents.
const SECTIONS: &[(&str, &str, bool)] = &[
    ("Datasets", "/console", false),
    ("Playground", "/console/playground", false),
    ("Tools", "/console/tools", false),
    ("Agents", "/console/agents", true),
    ("Chat", "/console/chat", true),
    ("Ledger", "/console/ledger", true),
    ("Audit log", "/console/audit", false),
    ("Settings", "/console/settings", false),
];

pub(super) type Page = Result<Response, PageError>;

/// A page of one of the console's sections.
pub(super) fn within(session: &Session, section: &str, title: &str, lead: &str, content: Markup) -> Response {
    let has_agents = session.host().runner.is_some();
    let refused_reload = session.host().refused_reload(&session.caller);
    let body = html! {
        div.shell {
            aside {
                a.brand href="/console" { (logo()) span { (session.state.project) small { "cortex-host" } } }
                nav {
                    @for (name, path, _) in SECTIONS.iter().copied().filter(|(.., is_for_agents)| has_agents || !is_for_agents) {
                        a href=(path) aria-current=[(name == section).then_some("page")] { (name) }
                    }
                }
                form.who method="post" action="/console/sign-out" {
                    (session.form_token())
                    span { (session.name()) @if session.caller.is_admin() { " " span.badge { "admin" } } }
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
