//! One agent's pages. Each has one form, so that saving it loses no other. A form that is refused comes back with what was written in it.

use axum::response::IntoResponse;
use cortex_host_ops::Version;
use maud::{Markup, html};

use super::{fields, path};
use crate::agents::{Agent, Rights};
use crate::console::page::{self, Page};
use crate::console::session::Visitor;
use crate::form::{Form, link};
use crate::refusal::Refusal;

pub(super) struct Editor<'e> {
    visitor: &'e Visitor,
    pub(super) agent: Agent,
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

impl<'e> Editor<'e> {
    pub(super) async fn open(visitor: &'e Visitor, name: &str) -> Result<Self, Refusal> {
        let agent = visitor.agents()?.find(&visitor.caller, name).await?;
        if agent.rights < Rights::Edit {
            return Err(Refusal::forbidden("Only an agent's owner, or an admin, may edit it."));
        }
        Ok(Self {
            visitor,
            manifest: fields::form(&agent.manifest),
            base: agent.version,
            agent,
            is_just_saved: false,
            typed_access: None,
        })
    }

    /// Those that the visitor may use, and those that the agent has already.
    pub(super) async fn endpoints(&self) -> Result<Vec<String>, Refusal> {
        let agents = self.visitor.agents()?;
        let (datasets, stock) = (agents.calls.datasets(&self.visitor.caller, None).await?, agents.stock().await?);
        let tools = agents.calls.tools.shown_to(&self.visitor.caller, &stock.tools);
        let mut endpoints: Vec<_> = (datasets.iter().map(|dataset| format!("dataset.{}", dataset.name)))
            .chain(tools.iter().map(|tool| format!("tool.{}", tool.name)))
            .chain(self.agent.manifest.tools.iter().map(|tool| tool.endpoint.clone()))
            .collect();
        endpoints.sort();
        endpoints.dedup();
        Ok(endpoints)
    }

    pub(super) async fn show(&self, tab: Tab, refusal: Option<Refusal>) -> Page {
        let (agents, Agent { manifest, version, faults, .. }) = (self.visitor.agents()?, &self.agent);
        let content = html! {
            p.chips {
                @for (other, label) in [(Tab::Manifest, "Manifest"), (Tab::Access, "Access")] {
                    a.chip href=(other.path(&manifest.name)) aria-current=[(other == tab).then_some("page")] { (label) }
                }
            }
            @if let Some(refusal) = &refusal { (page::notice("error", &refusal.detail)) }
            @if self.is_just_saved { (page::notice("good", "It is saved, and holds from the next run.")) }
            @if !faults.is_empty() { (page::notice("warning", &format!("This version cannot run. {}.", faults.join("; ")))) }
            @if tab == Tab::Access {
                (self.access_form())
            } @else {
                (self.manifest_form(&self.endpoints().await?, &agents.stock().await?.models))
                h2 { "Versions" }
                (self.versions(&agents.calls.ops.agent_versions(&manifest.name).await?))
            }
        };
        let lead = format!("Version {version} of {}. A change to its file becomes a version too.", manifest.name);
        let page = page::within(self.visitor, "Agents", &manifest.display_name, &lead, content);
        Ok((refusal.map(|refusal| refusal.status).unwrap_or_default(), page).into_response())
    }

    fn manifest_form(&self, endpoints: &[String], models: &[String]) -> Markup {
        let (rows, name): (Vec<_>, _) = (fields::tool_rows(&self.manifest).collect(), &self.agent.manifest.name);
        html! {
            form #manifest method="post" action=(path(name)) {
                (self.visitor.form_token())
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
        let Agent { manifest, access, rights, .. } = &self.agent;
        let typed = |field| self.typed_access.as_ref().and_then(|form| form.get(field)).map(str::to_owned);
        let owner = typed("owner").unwrap_or_else(|| access.owner.to_string());
        let shares =
            typed("shares").unwrap_or_else(|| access.shares.iter().map(|share| format!("{share}\n")).collect());
        let is_private = typed("visibility").map_or(access.is_private, |visibility| visibility != "everyone");
        html! {
            form #access .card.stack method="post" action=(Tab::Access.path(&manifest.name)) {
                (self.visitor.form_token())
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

    fn versions(&self, versions: &[Version]) -> Markup {
        let rows = html! {
            @for Version { number, at, author } in versions {
                tr {
                    td {
                        a href={ (path(&self.agent.manifest.name)) "/versions/" (number) } { "Version " (number) }
                        @if *number == self.agent.version { " " span.badge.good { "current" } }
                    }
                    td.tight.muted { (page::moment(*at)) }
                    td { @if author.is_empty() { span.muted { "its file" } } (author) }
                }
            }
        };
        page::table(&["Version", "Saved", "By"], rows)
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
