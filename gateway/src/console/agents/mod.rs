//! The Agents page: the list, and for an agent's owner or an admin its manifest, access and versions.

mod editor;
mod fields;

use axum::extract::Path;
use axum::response::{IntoResponse, Redirect};
use http::Uri;
use maud::{Markup, html};

use self::editor::{EditorPage, Tab, path};
use super::page::{self, Page};
use super::session::{Session, SessionForm};
use super::widgets::{self, counted};
use crate::http::form::{Form, link};
use cortex_host_core::ErrorKind;
use cortex_host_core::agents::{Agent, Grounding, Rights};

pub(super) async fn all(session: Session) -> Page {
    let registry = session.runner()?.agents();
    let agents = registry.visible_to(&session.caller).await?;
    let endpoints = registry.endpoints().await?;
    let content = html! {
        @if let Some(obstacle) = &endpoints.obstacle { (widgets::notice("warning", obstacle)) }
        @if agents.is_empty() { (widgets::empty("There is no agent for you. One is added by putting its manifest in the host's directory.")) }
        div.grid { @for agent in &agents { (card(agent)) } }
    };
    Ok(page::within(
        &session,
        "Agents",
        "Agents",
        "Each has a persona, tools and guardrails, and acts as whoever asks it.",
        content,
    ))
}

pub(super) async fn open(session: Session, Path(name): Path<String>, uri: Uri) -> Page {
    open_tab(&session, &name, Tab::Manifest, &uri).await
}

pub(super) async fn open_access(session: Session, Path(name): Path<String>, uri: Uri) -> Page {
    open_tab(&session, &name, Tab::Access, &uri).await
}

async fn open_tab(session: &Session, name: &str, tab: Tab, uri: &Uri) -> Page {
    let mut page = EditorPage::open(session, name).await?;
    page.is_just_saved = Form::of_query(uri)?.get("saved").is_some();
    page.show(tab, None).await
}

pub(super) async fn save(Path(name): Path<String>, SessionForm(session, form): SessionForm) -> Page {
    let mut page = EditorPage::open(&session, &name).await?;
    let base = fields::number(&form, "version");
    let saved = async { page.editor.save(base, fields::manifest(&form, &page.editor.agent().manifest)?).await };
    let Err(error) = saved.await else { return Ok(back_to(Tab::Manifest, &name)) };
    // Only someone who has been told of the newer version may build on it.
    if error.kind == ErrorKind::Conflict {
        page = EditorPage::open(&session, &name).await?;
    } else {
        page.base = base;
    }
    page.manifest = form;
    page.show(Tab::Manifest, Some(error)).await
}

pub(super) async fn set_access(Path(name): Path<String>, SessionForm(session, form): SessionForm) -> Page {
    let mut page = EditorPage::open(&session, &name).await?;
    let Err(error) = page.editor.set_access(fields::access(&form)).await else {
        return Ok(back_to(Tab::Access, &name));
    };
    if error.kind == ErrorKind::Conflict {
        page = EditorPage::open(&session, &name).await?;
    } else {
        page.typed_access = Some(form);
    }
    page.show(Tab::Access, Some(error)).await
}

pub(super) async fn version(session: Session, Path((name, number)): Path<(String, String)>) -> Page {
    let editor = EditorPage::open(&session, &name).await?.editor;
    let number = number.parse().unwrap_or_default();
    let manifest = editor.version(number).await?;
    let agent = editor.agent();
    let content = html! {
        form.row method="post" {
            (session.form_token())
            input type="hidden" name="version" value=(agent.version);
            a.button href=(path(&name)) { "Back" }
            @if number != agent.version { button.primary { "Restore this version" } }
        }
        (widgets::snippet(&serde_json::to_string_pretty(&manifest).unwrap_or_default()))
    };
    let title = format!("{}, version {number}", manifest.display_name);
    Ok(page::within(&session, "Agents", &title, "Restoring a version saves it again, as the newest.", content))
}

pub(super) async fn restore(
    Path((name, number)): Path<(String, String)>,
    SessionForm(session, form): SessionForm,
) -> Page {
    let editor = EditorPage::open(&session, &name).await?.editor;
    editor.restore(fields::number(&form, "version"), number.parse().unwrap_or_default()).await?;
    Ok(back_to(Tab::Manifest, &name))
}

fn card(Agent { manifest, access, rights, faults, .. }: &Agent) -> Markup {
    html! {
        section.card.agent {
            h2 {
                (manifest.display_name)
                @if access.is_private { span.badge { "private" } }
                @if !faults.is_empty() { span.badge.error { "cannot run" } }
            }
            small { code { "delegate_to_" (manifest.name) } }
            p.muted.grow { (manifest.description.as_deref().unwrap_or_default()) }
            p.chips {
                span.chip { (counted(manifest.tools.len(), "tool")) }
                @if manifest.guardrails.grounding == Grounding::Tools { span.chip { "grounded" } }
                @if manifest.guardrails.verify { span.chip { "verified" } }
            }
            div.row {
                @if faults.is_empty() { a.button.primary href=(link("/console/chat", &[("agent", &manifest.name)])) { "Chat" } }
                @if *rights >= Rights::Edit { a.button href=(path(&manifest.name)) { "Edit" } }
            }
        }
    }
}

fn back_to(tab: Tab, name: &str) -> axum::response::Response {
    Redirect::to(&link(&tab.path(name), &[("saved", "yes")])).into_response()
}
