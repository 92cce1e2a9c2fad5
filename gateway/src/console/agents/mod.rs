//! The Agents page: the list, and for an agent's owner or an admin its manifest, access and versions.

mod editor;
mod fields;

use axum::extract::Path;
use axum::response::{IntoResponse, Redirect};
use http::{StatusCode, Uri};
use maud::{Markup, html};

use self::editor::{Editor, Tab};
use super::page::{self, Page, counted};
use super::session::{Posted, Visitor};
use crate::agents::{Agent, Grounding, Manifest, Rights};
use crate::form::{Form, link};
use crate::refusal::Refusal;

pub(super) async fn all(visitor: Visitor) -> Page {
    let (agents, stock) = (visitor.agents()?.visible_to(&visitor.caller).await?, visitor.agents()?.stock().await?);
    let content = html! {
        @if !stock.obstacle.is_empty() { (page::notice("warning", &stock.obstacle)) }
        @if agents.is_empty() { (page::empty("There is no agent for you. One is added by putting its manifest in the host's directory.")) }
        div.grid { @for agent in &agents { (card(agent)) } }
    };
    Ok(page::within(
        &visitor,
        "Agents",
        "Agents",
        "Each has a persona, tools and guardrails, and acts as whoever asks it.",
        content,
    ))
}

pub(super) async fn open(visitor: Visitor, Path(name): Path<String>, uri: Uri) -> Page {
    open_tab(&visitor, &name, Tab::Manifest, &uri).await
}

pub(super) async fn open_access(visitor: Visitor, Path(name): Path<String>, uri: Uri) -> Page {
    open_tab(&visitor, &name, Tab::Access, &uri).await
}

async fn open_tab(visitor: &Visitor, name: &str, tab: Tab, uri: &Uri) -> Page {
    let mut editor = Editor::open(visitor, name).await?;
    editor.is_just_saved = Form::of_query(uri)?.get("saved").is_some();
    editor.show(tab, None).await
}

pub(super) async fn save(Path(name): Path<String>, Posted(visitor, form): Posted) -> Page {
    let mut editor = Editor::open(&visitor, &name).await?;
    let saved = async {
        let manifest = fields::manifest(&form, &editor.agent.manifest)?;
        let endpoints = editor.endpoints().await?;
        save_version(&visitor, &form, &manifest, |endpoint| endpoints.iter().any(|offered| offered == endpoint)).await
    };
    let Err(refusal) = saved.await else { return Ok(back_to(Tab::Manifest, &name)) };
    // Only someone who has been told of the newer version may build on it.
    if refusal.status == StatusCode::CONFLICT {
        editor = Editor::open(&visitor, &name).await?;
    } else {
        editor.base = number(&form, "version");
    }
    editor.manifest = form;
    editor.show(Tab::Manifest, Some(refusal)).await
}

pub(super) async fn set_access(Path(name): Path<String>, Posted(visitor, form): Posted) -> Page {
    let mut editor = Editor::open(&visitor, &name).await?;
    let (Agent { rights, access: now, .. }, ops) = (&editor.agent, &visitor.portal.calls.ops);
    let refusal = match fields::access(&visitor, &form, now, *rights).await {
        // The rights were read at that revision too, so someone who has just lost them changes nothing.
        Ok(access) if access.revision == now.revision && ops.set_agent_access(&name, &access).await? => {
            return Ok(back_to(Tab::Access, &name));
        }
        Ok(_) => {
            editor = Editor::open(&visitor, &name).await?;
            conflict("Someone changed the access while you were editing it. Theirs is shown, and yours is not saved.")
        }
        Err(refusal) => {
            editor.typed_access = Some(form);
            refusal
        }
    };
    editor.show(Tab::Access, Some(refusal)).await
}

pub(super) async fn version(visitor: Visitor, Path((name, number)): Path<(String, String)>) -> Page {
    let agent = Editor::open(&visitor, &name).await?.agent;
    let (number, manifest) = stored(&visitor, &name, &number).await?;
    let content = html! {
        form.row method="post" {
            (visitor.form_token())
            input type="hidden" name="version" value=(agent.version);
            a.button href=(path(&name)) { "Back" }
            @if number != agent.version { button.primary { "Restore this version" } }
        }
        (page::snippet(&serde_json::to_string_pretty(&manifest).unwrap_or_default()))
    };
    let title = format!("{}, version {number}", manifest.display_name);
    Ok(page::within(&visitor, "Agents", &title, "Restoring a version saves it again, as the newest.", content))
}

pub(super) async fn restore(Path((name, number)): Path<(String, String)>, Posted(visitor, form): Posted) -> Page {
    Editor::open(&visitor, &name).await?;
    save_version(&visitor, &form, &stored(&visitor, &name, &number).await?.1, |_| true).await?;
    Ok(back_to(Tab::Manifest, &name))
}

async fn stored(visitor: &Visitor, name: &str, number: &str) -> Result<(i64, Manifest), Refusal> {
    let number = number.parse().unwrap_or_default();
    let missing = || Refusal::invalid("This agent has no such version.").with_status(StatusCode::NOT_FOUND);
    let json = visitor.portal.calls.ops.agent_version(name, number).await?.ok_or_else(missing)?;
    Ok((number, Manifest::read(&json).map_err(Refusal::invalid)?))
}

async fn save_version(
    visitor: &Visitor,
    form: &Form,
    manifest: &Manifest,
    allowed: impl Fn(&str) -> bool,
) -> Result<(), Refusal> {
    let (stock, ops) = (visitor.agents()?.stock().await?, &visitor.portal.calls.ops);
    let faults = stock.faults(manifest, allowed);
    if !faults.is_empty() {
        return Err(Refusal::invalid(format!("Nothing is saved. {}.", faults.join("; "))));
    }
    match ops
        .save_agent(&manifest.name, number(form, "version"), &visitor.caller.person.to_string(), &manifest.to_json())
        .await?
    {
        true => Ok(()),
        false => Err(conflict(
            "Someone saved a newer version while you were editing, so yours is not saved. Read theirs under Versions: \
             saving again replaces it.",
        )),
    }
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

/// A name needs no escaping in a URL.
fn path(name: &str) -> String {
    format!("/console/agents/{name}")
}

fn back_to(tab: Tab, name: &str) -> axum::response::Response {
    Redirect::to(&link(&tab.path(name), &[("saved", "yes")])).into_response()
}

/// No version or revision is 0.
fn number(form: &Form, field: &str) -> i64 {
    form.text(field).parse().unwrap_or_default()
}

fn conflict(why: &str) -> Refusal {
    Refusal::invalid(why).with_status(StatusCode::CONFLICT)
}
