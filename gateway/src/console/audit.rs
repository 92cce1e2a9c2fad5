//! The audit log: the signed-in person's own entries, or for an admin everyone's, with the SQL.

use axum::response::{IntoResponse, Redirect};
use cortex_host_core::audit::AuditEntry;
use cortex_host_core::identity::Person;
use http::Uri;
use maud::{Markup, html};

use super::page::{self, Page};
use super::paging::{self, Paging};
use super::session::{Session, SessionForm};
use super::widgets::{self, counted};
use crate::http::form::link;

pub(super) const ASSIGN_PATH: &str = "/console/audit/tenant";

pub(super) async fn entries(session: Session, uri: Uri) -> Page {
    let paging = Paging::new(&session, &uri)?;
    let audit = &session.host().audit;
    let rows =
        audit.entries(&session.caller, paging.page()).await?.iter().map(|(id, entry)| (*id, row(entry))).collect();
    let unassigned = match paging.page().subject {
        Some(subject) if audit.can_assign_tenant(&session.caller, subject).await? => Some(subject),
        _ => None,
    };
    let content = html! {
        @if !audit.is_enabled() { (widgets::notice("warning", "The audit log is turned off.")) }
        @if let Some(subject) = unassigned {
            (widgets::notice("warning", "Some of this user's entries have no known tenant, so only admins see them."))
            form.card.row method="post" action=(ASSIGN_PATH) {
                (session.form_token())
                input type="hidden" name="user" value=(subject);
                label.grow { "Their tenant" input name="tenant" required placeholder="tenant_id=1"; }
                button.primary { "Give them their entries, runs and agents" }
            }
        }
        (paging.table(&["When", "User", "Through", "Call", "Outcome", "Took"], rows))
    };
    let lead = if session.caller.is_admin() {
        "Everyone's queries and tool calls."
    } else {
        "The queries and tool calls made as you."
    };
    Ok(page::within(&session, "Audit log", "Audit log", lead, content))
}

pub(super) async fn assign_tenant(SessionForm(session, form): SessionForm) -> Page {
    let subject = form.text("user");
    session.host().audit.assign_tenant(&session.caller, subject, form.text("tenant").trim()).await?;
    Ok(Redirect::to(&link("/console/audit", &[("user", subject)])).into_response())
}

fn row(entry: &AuditEntry<'_>) -> Markup {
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
            td.tight.muted { (widgets::moment(entry.at)) }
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
            @if !entry.input.is_empty() { (widgets::snippet(&entry.input)) }
            @if !entry.statement.is_empty() { (widgets::snippet(&entry.statement)) }
            (widgets::trace(&entry.trace_id))
        } }
    }
}
