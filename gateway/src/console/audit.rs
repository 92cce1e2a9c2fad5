//! The audit log: the visitor's own entries, or for an admin everyone's, with the SQL.

use cortex_host_ops::Entry;
use http::Uri;
use maud::{Markup, html};

use super::page::{self, Page, counted};
use super::paging::{self, Paging};
use super::session::Visitor;

pub(super) async fn entries(visitor: Visitor, uri: Uri) -> Page {
    let (paging, ops) = (Paging::new(&visitor, &uri)?, &visitor.portal.calls.ops);
    let entries = ops.entries(paging.filter(), paging::TO_READ).await?;
    let rows = entries.iter().map(|(id, entry)| (*id, row(entry, visitor.is_admin))).collect();
    let content = html! {
        @if !ops.audits() { (page::notice("warning", "The audit log is turned off.")) }
        (paging.table(&["When", "User", "Through", "Call", "Outcome", "Took"], rows))
    };
    let lead =
        if visitor.is_admin { "Everyone's queries and tool calls." } else { "The queries and tool calls made as you." };
    Ok(page::within(&visitor, "Audit log", "Audit log", lead, content))
}

fn row(entry: &Entry<'_>, is_admin: bool) -> Markup {
    if entry.action == "lost" {
        let text = format!("Entries that could not be written: {}.", entry.count);
        return html! { tr { td.tight { (page::moment(entry.at)) } td colspan="5" { (page::notice("error", &text)) } } };
    }
    let tone = match &*entry.outcome {
        "ok" => "good",
        "asked" | "declined" | "cancelled" => "warning",
        _ => "error",
    };
    html! {
        tr {
            td.tight.muted { (page::moment(entry.at)) }
            td { @if entry.subject.is_empty() { span.muted { "none" } } (entry.subject) }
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
