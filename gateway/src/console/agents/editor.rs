//! One agent's pages. Each has one form, so that saving it loses no other. A form that is refused comes back with what was written in it.

use axum::response::IntoResponse;
use cortex_host_core::Error;
use cortex_host_core::agents::{Agent, AgentEditor, AgentVersion, Rights};
use maud::{Markup, html};

use super::fields;
use crate::console::page::{self, Page};
use crate::console::session::Session;
use crate::console::widgets;
use crate::http::form::{Form, link};
use crate::http::response::status_of;

pub(super) struct EditorPage<'e> {
    session: &'e Session,
    pub(super) editor: AgentEditor<'e>,
    /// What the manifest's form shows, and the version that it builds on.
    pub(super) manifest: Form,
    pub(super) base: i64,
    pub(super) is_just_saved: bool,
    /// The form for the access, as it was sent and refused.
    pub(super) typed_access: Option<Form>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tab {
    Manifest,
    Access,
}

impl Tab {
    pub(super) fn path(self, name: &str) -> String {
        path(name) + if self == Self::Access { "/access" } else { "" }
    }
}

/// A name needs no escaping in a URL.
pub(super) fn path(name: &str) -> String {
    format!("/console/agents/{name}")
}

impl<'e> EditorPage<'e> {
    pub(super) async fn open(session: &'e Session, name: &str) -> Result<Self, Error> {
        let editor = AgentEditor::open(session.runner()?.agents(), &session.caller, name).await?;
        let Agent { manifest, version, .. } = editor.agent();
        Ok(Self {
            session,
            manifest: fields::form(manifest),
            base: *version,
            editor,
            is_just_saved: false,
            typed_access: None,
        })
    }

    pub(super) async fn show(&self, tab: Tab, error: Option<Error>) -> Page {
        let Agent { manifest, version, faults, .. } = self.editor.agent();
        let content = html! {
            p.chips {
                @for (other, label) in [(Tab::Manifest, "Manifest"), (Tab::Access, "Access")] {
                    a.chip href=(other.path(&manifest.name)) aria-current=[(other == tab).then_some("page")] { (label) }
                }
            }
            @if let Some(error) = &error { (widgets::notice("error", &error.detail)) }
            @if self.is_just_saved { (widgets::notice("good", "It is saved, and holds from the next run.")) }
            @if !faults.is_empty() { (widgets::notice("warning", &format!("This version cannot run. {}.", faults.join("; ")))) }
            @if tab == Tab::Access {
                (self.access_form())
            } @else {
                (self.manifest_form(&self.editor.allowed_endpoints().await?, &self.session.runner()?.agents().endpoints().await?.models))
                h2 { "Versions" }
                (self.versions(&self.editor.versions().await?))
            }
        };
        let lead = format!("Version {version} of {}. A change to its file becomes a version too.", manifest.name);
        let page = page::within(self.session, "Agents", &manifest.display_name, &lead, content);
        Ok((error.as_ref().map(status_of).unwrap_or_default(), page).into_response())
    }

    fn manifest_form(&self, endpoints: &[String], models: &[String]) -> Markup {
        let rows: Vec<_> = fields::tool_rows(&self.manifest).collect();
        let name = &self.editor.agent().manifest.name;
        html! {
            form #manifest method="post" action=(path(name)) {
                (self.session.form_token())
                input type="hidden" name="version" value=(self.base);
                section.card.stack {
                    h2 { "Identity" }
                    div.row {
                        label.grow { "Display name" (self.input("display_name")) }
                        label { "Icon" (self.input("icon")) }
                        label { "Model"
                            @if models.is_empty() { (self.input("model")) } @else { (self.choice("model", "The default", models)) }
                        }
                    }
                    label { "Description, which tells others when to delegate to it" (self.area("description", 2)) }
                    label { "Persona" (self.area("persona_prompt", 7)) }
                }
                section.card.stack {
                    h2 { "Tools" }
                    @for row in &rows { (self.tool(*row, endpoints, true)) }
                    details { summary { "Attach an endpoint" } (self.tool(rows.last().map_or(0, |last| last + 1), endpoints, false)) }
                }
                section.card.stack {
                    h2 { "Guardrails" }
                    label { "Scope: what it may deal with" (self.area("scope", 2)) }
                    div.row {
                        label { "Most tool calls in a run"
                            input name="max_tool_calls" type="number" min="1" max="100" value=(self.manifest.text("max_tool_calls"));
                        }
                        (self.tick("grounding", "An answer needs a tool's result"))
                        (self.tick("verify", "A second call of the model checks the answer"))
                    }
                }
                div.row {
                    button.primary { "Save a new version" }
                    a.button href=(link("/console/chat", &[("agent", name)])) { "Chat" }
                }
            }
        }
    }

    fn tool(&self, row: usize, endpoints: &[String], can_go: bool) -> Markup {
        let field = |name| fields::of_tool(row, name);
        html! {
            div.tool.stack {
                div.row {
                    label { "Name" (self.input(&field("name"))) }
                    label.grow { "Endpoint" (self.choice(&field("endpoint"), "", endpoints)) }
                    @if can_go { (self.tick(&field("remove"), "Remove")) }
                }
                label { "Description" (self.area(&field("description"), 2)) }
                details {
                    summary.muted { "Input schema, if it is to be narrower than the endpoint's" }
                    textarea name=(field("input_schema")) rows="6" aria-label="Input schema" { (self.manifest.text(&field("input_schema"))) }
                }
            }
        }
    }

    fn access_form(&self) -> Markup {
        let Agent { manifest, access, rights, .. } = self.editor.agent();
        let typed = |field| self.typed_access.as_ref().and_then(|form| form.get(field)).map(str::to_owned);
        let owner = typed("owner").unwrap_or_else(|| access.owner.to_string());
        let shares =
            typed("shares").unwrap_or_else(|| access.shares.iter().map(|share| format!("{share}\n")).collect());
        let is_private = typed("visibility").map_or(access.is_private, |visibility| visibility != "everyone");
        html! {
            form #access .card.stack method="post" action=(Tab::Access.path(&manifest.name)) {
                (self.session.form_token())
                input type="hidden" name="revision" value=(access.revision);
                div.row {
                    label.grow { "Who may use it"
                        select name="visibility" {
                            option value="everyone" { "Everyone who is signed in" }
                            option value="private" selected[is_private] { "Its owner, the admins and those below" }
                        }
                    }
                    label.grow { "Owner, who may edit it"
                        input name="owner" value=(owner) placeholder="Nobody" disabled[*rights < Rights::Administer];
                    }
                }
                label { "Shared with, one user's id on each line" textarea name="shares" rows="3" { (shares.trim_end()) } }
                small { "An id alone is of the owner's tenant, or else of yours. An admin may name another, as in 7 (tenant_id=2)." }
                div { button.primary { "Save the access" } }
            }
        }
    }

    fn versions(&self, versions: &[AgentVersion]) -> Markup {
        let rows = html! {
            @for AgentVersion { number, at, author } in versions {
                tr {
                    td {
                        a href={ (path(&self.editor.agent().manifest.name)) "/versions/" (number) } { "Version " (number) }
                        @if *number == self.editor.agent().version { " " span.badge.good { "current" } }
                    }
                    td.tight.muted { (widgets::moment(*at)) }
                    td { @if author.is_empty() { span.muted { "its file" } } (author) }
                }
            }
        };
        widgets::table(&["Version", "Saved", "By"], rows)
    }

    fn input(&self, field: &str) -> Markup {
        html! { input name=(field) value=(self.manifest.text(field)); }
    }

    fn area(&self, field: &str, rows: u8) -> Markup {
        html! { textarea.prose name=(field) rows=(rows) { (self.manifest.text(field)) } }
    }

    fn tick(&self, field: &str, label: &str) -> Markup {
        html! { label.tick { input type="checkbox" name=(field) checked[self.manifest.get(field).is_some()]; (label) } }
    }

    /// A value that is no longer on offer stays chosen, so that saving does not change it unseen.
    fn choice(&self, field: &str, none: &str, offered: &[String]) -> Markup {
        let chosen = self.manifest.get(field);
        let stray = chosen.filter(|chosen| !offered.iter().any(|option| option == chosen));
        html! {
            select name=(field) {
                option value="" { (none) }
                @for option in offered.iter().map(String::as_str).chain(stray) {
                    option value=(option) selected[chosen == Some(option)] { (option) }
                }
            }
        }
    }
}
