//! The audit log: the visitor's own entries, or for an admin everyone's, with the SQL.

use cortex_host_ops::{Entry, Filter};
use http::Uri;
use maud::{Markup, html};

use super::page::{self, Page, counted};
use super::session::Visitor;
use crate::form::{Form, link};

const PAGE_SIZE: usize = 50;

pub(super) async fn entries(visitor: Visitor, uri: Uri) -> Page {
    let (form, ops) = (Form::of_query(&uri)?, &visitor.portal.calls.ops);
    let subject = if visitor.is_admin { form.get("user") } else { Some(visitor.caller.subject.as_str()) };
    let mut entries =
        ops.entries(Filter { subject, before: form.text("before").parse().ok() }, PAGE_SIZE as i64 + 1).await?;
    let has_older = entries.len() > PAGE_SIZE;
    entries.truncate(PAGE_SIZE);
    let rows = html! { @for (_, entry) in &entries { (row(entry, visitor.is_admin)) } };
    let content = html! {
        @if !ops.audits() { (page::notice("warning", "The audit log is turned off.")) }
        @if visitor.is_admin {
            form.row action="/console/audit" {
                input name="user" value=(form.text("user")) aria-label="User" placeholder="A user's id";
                button { "Filter" }
            }
        }
        @if entries.is_empty() {
            (page::empty("Nothing has been run yet."))
        } @else {
            (page::table(&["When", "User", "Through", "Call", "Outcome", "Took"], rows))
        }
        @if let Some((last, _)) = entries.last().filter(|_| has_older) {
            p { a.button href=(link("/console/audit", &[("user", form.text("user")), ("before", &last.to_string())])) { "Older" } }
        }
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
            small { @if entry.trace_id.is_empty() { "It was not traced." } @else { "Trace " code { (entry.trace_id) } } }
        } }
    }
}
