//! The audit log: the visitor's own entries, or for an admin everyone's, with the SQL.

use axum::response::{IntoResponse, Redirect};
use cortex_host_ops::{Entry, Filter, Person};
use http::Uri;
use maud::{Markup, html};

use super::page::{self, Page, counted};
use super::paging::{self, Paging};
use super::session::{Posted, Visitor};
use crate::form::link;
use crate::refusal::Refusal;

pub(super) const ASSIGN_PATH: &str = "/console/audit/tenant";

pub(super) async fn entries(visitor: Visitor, uri: Uri) -> Page {
    let (paging, ops) = (Paging::new(&visitor, &uri)?, &visitor.portal.calls.ops);
    let entries = ops.entries(paging.filter(), paging::TO_READ).await?;
    let rows = entries.iter().map(|(id, entry)| (*id, row(entry, visitor.is_admin))).collect();
    let unassigned = match paging.filter().subject.filter(|_| visitor.is_admin) {
        Some(subject) => ops.entries(Filter { subject: Some(subject), tenant: Some(""), before: None }, 1).await?.pop(),
        None => None,
    };
    let content = html! {
        @if !ops.audits() { (page::notice("warning", "The audit log is turned off.")) }
        @if let Some((_, entry)) = unassigned {
            (page::notice("warning", "Some of this user's entries have no known tenant, so only admins see them."))
            form.card.row method="post" action=(ASSIGN_PATH) {
                (visitor.form_token())
                input type="hidden" name="user" value=(entry.subject);
                label.grow { "Their tenant" input name="tenant" required placeholder="tenant_id=1"; }
                button.primary { "Give them their entries, runs and agents" }
            }
        }
        (paging.table(&["When", "User", "Through", "Call", "Outcome", "Took"], rows))
    };
    let lead =
        if visitor.is_admin { "Everyone's queries and tool calls." } else { "The queries and tool calls made as you." };
    Ok(page::within(&visitor, "Audit log", "Audit log", lead, content))
}

pub(super) async fn assign_tenant(Posted(visitor, form): Posted) -> Page {
    if !visitor.is_admin {
        return Err(Refusal::forbidden("Only an admin may name a user's tenant.").into());
    }
    let (calls, subject) = (&visitor.portal.calls, form.text("user"));
    let tenant =
        calls.people.tenants.settled().await?.tenancy.parse(form.text("tenant").trim()).map_err(Refusal::invalid)?;
    calls.ops.assign_tenant(&Person { subject: subject.replace('\0', ""), tenant }).await?;
    Ok(Redirect::to(&link("/console/audit", &[("user", subject)])).into_response())
}

fn row(entry: &Entry<'_>, is_admin: bool) -> Markup {
    let person = Person { subject: entry.subject.to_string(), tenant: entry.tenant.to_string() };
    match &*entry.action {
        "lost" => return paging::gap(entry.at, &format!("Entries that could not be written: {}.", entry.count)),
        "unclean_stop" => {
            return paging::gap(entry.at, "A gateway stopped uncleanly. Entries from about this time may be missing.");
        }
        "trimmed" => return paging::trimmed(entry.at, &person, &counted(entry.count as usize, "older call")),
        _ => {}
    }
    let tone = match &*entry.outcome {
        "ok" => "good",
        "asked" | "started" | "declined" | "cancelled" => "warning",
        _ => "error",
    };
    html! {
        tr {
            td.tight.muted { (page::moment(entry.at)) }
            td { @if entry.subject.is_empty() { span.muted { "none" } } (person) }
            td { (entry.protocol) small { (entry.client) } }
            td { details { summary { span.muted { (entry.action) " " } code { (entry.target) } } } }
            td.tight {
                span.badge.(tone) { (entry.outcome.replace('_', " ")) }
                @if entry.action == "query" && entry.outcome == "ok" { span.muted { " " (counted(entry.count as usize, "row")) } }
            }
            td.tight.muted { (entry.milliseconds) " ms" }
        }
        tr.more { td colspan="6" {
            @if !entry.input.is_empty() { (page::snippet(&entry.input)) }
            @if is_admin && !entry.statement.is_empty() { (page::snippet(&entry.statement)) }
            (page::trace(&entry.trace_id))
        } }
    }
}
