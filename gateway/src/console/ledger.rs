//! The guardrail ledger.

use cortex_host_core::runs::LedgerEntry;
use http::Uri;
use maud::{Markup, html};

use super::page::{self, Page};
use super::paging::{self, Paging};
use super::session::Session;
use super::widgets::{self, counted};

pub(super) async fn entries(session: Session, uri: Uri) -> Page {
    let paging = Paging::new(&session, &uri)?;
    let entries = session.runner()?.ledger(&session.caller, paging.page()).await?;
    let rows = entries.iter().map(|entry| (entry.id, row(entry))).collect();
    let content = paging.table(&["When", "User", "Agent", "Verdict", "Tokens in / out", "Took"], rows);
    let lead = match session.caller.is_admin() {
        true => {
            "Every run of an agent, and how its guardrails judged it. What was said is shown to its own user alone."
        }
        false => "Each run of an agent for you, and how its guardrails judged it.",
    };
    Ok(page::within(&session, "Ledger", "Guardrail ledger", lead, content))
}

fn row(LedgerEntry { at, person, agent, record, .. }: &LedgerEntry) -> Markup {
    let (verdict, tone) = match record.verdict.as_str() {
        "trimmed" => return paging::trimmed(*at, person, "the older runs"),
        "" => ("unfinished", ""),
        verdict @ ("answered" | "grounded" | "verified") => (verdict, "good"),
        "cancelled" => ("cancelled", "warning"),
        verdict => (verdict, "error"),
    };
    let said = |title: &str, text: &str| html! { @if !text.is_empty() { h3 { (title) } (widgets::snippet(text)) } };
    html! {
        tr {
            td.tight.muted { (widgets::moment(*at)) }
            td { (person) small { (record.client) } }
            td { details { summary {
                @if agent.is_empty() { "Orchestrator" } @else { code { (agent) } span.muted { " version " (record.version) } }
            } } }
            td.tight { span.badge.(tone) { (verdict.replace('_', " ")) } span.muted { " " (counted(record.calls.len(), "call")) } }
            td.tight.muted { (record.input_tokens) " / " (record.output_tokens) }
            td.tight.muted { (record.milliseconds) " ms" }
        }
        tr.more { td colspan="6" {
            @if !record.reason.is_empty() { (widgets::notice("error", &record.reason)) }
            (said("Task", &record.task))
            @for call in &record.calls {
                h3 {
                    @if call.name.is_empty() { "A tool that it does not have" } @else { code { (call.name) } } " "
                    span.badge.(match call.outcome.as_str() { "ok" => "good", "unfinished" => "warning", _ => "error" }) { (call.outcome.replace('_', " ")) }
                }
                @if !call.input.is_empty() { (widgets::snippet(&call.input)) }
            }
            (said(if tone == "good" { "Answer" } else { "The answer that was withheld" }, &record.answer))
            (said("The verifier's reply", &record.review))
            (widgets::trace(&record.trace_id))
        } }
    }
}
