//! Runs a query as the signed-in person, just as MCP would, and shows it as a table.

use std::time::Instant;

use cortex_host_proto::query::v1::RunQueryResponse;
use http::Uri;
use indexmap::IndexMap;
use maud::{Markup, html};
use serde_json::value::RawValue;

use super::page::{self, Page};
use super::session::{Session, SessionForm};
use super::widgets::{self, counted};
use crate::http::form::Form;
use cortex_host_core::datasets::QueryRequest;

const FIRST_QUERY: &str = "{\n  \"limit\": 20\n}";

/// A page of the largest answer would be many times its size.
const MAX_CELLS: usize = 20_000;
const MAX_CELL_CHARACTERS: usize = 500;

/// A link only fills the form in, so that another site cannot make anyone run a query.
pub(super) async fn open(session: Session, uri: Uri) -> Page {
    show(&session, &Form::of_query(&uri)?, html! {}).await
}

pub(super) async fn run(SessionForm(session, form): SessionForm) -> Page {
    let start = Instant::now();
    let answer = async {
        let request = QueryRequest::new(form.text("query").as_bytes(), form.get("timeZone").map(str::trim))?;
        session.host().datasets.query(&session.caller, form.text("dataset"), &request).await
    };
    let outcome = match answer.await {
        Ok(answer) => html! {
            p.muted role="status" {
                (counted(answer.row_count as usize, "row")) " in " (start.elapsed().as_millis()) " ms"
                @if answer.truncated { ", and more matched" }
            }
            (rows(&answer))
            @if !answer.sql.is_empty() { h2 { "SQL" } (widgets::snippet(&answer.sql)) }
        },
        Err(error) => widgets::notice("error", &error.detail),
    };
    show(&session, &form, outcome).await
}

async fn show(session: &Session, form: &Form, outcome: Markup) -> Page {
    let datasets = match session.host().datasets.list(&session.caller).await {
        Ok(datasets) => datasets.into_iter().map(|dataset| dataset.name).collect(),
        // What was typed is not lost to an outage.
        Err(_) if form.get("query").is_some() => vec![form.text("dataset").to_owned()],
        Err(error) => return Err(error.into()),
    };
    let content = html! {
        form.card.stack method="post" action="/console/playground" {
            (session.form_token())
            div.row {
                label { "Dataset"
                    select name="dataset" {
                        @for name in &datasets { option selected[name == form.text("dataset")] { (name) } }
                    }
                }
                label { "Time zone" input name="timeZone" value=(form.text("timeZone")) placeholder="UTC"; }
                button.primary.last title="Ctrl+Enter" { "Run" }
            }
            textarea name="query" aria-label="Query" rows="8" spellcheck="false" { (form.get("query").unwrap_or(FIRST_QUERY)) }
        }
        (outcome)
    };
    Ok(page::within(session, "Playground", "Playground", "Run a query as yourself, just as an agent would.", content))
}

fn rows(answer: &RunQueryResponse) -> Markup {
    let rows: Vec<&RawValue> = serde_json::from_slice(&answer.rows_json).unwrap_or_default();
    let read = |row: &&RawValue| serde_json::from_str::<IndexMap<String, Box<RawValue>>>(row.get()).unwrap_or_default();
    let Some(first) = rows.first().map(read) else { return html! {} };
    let shown = MAX_CELLS / first.len().max(1);
    html! {
        div.scroll { table {
            thead { tr { @for (key, value) in &first { th.number[is_number(value)] { (key) } } } }
            tbody { @for row in rows.iter().take(shown) { tr { @for value in read(row).values() { (cell(value)) } } } }
        } }
        @if rows.len() > shown { p.muted { "The first " (shown) " rows are shown." } }
    }
}

/// Numbers stay as they were written, with all their digits.
fn cell(value: &RawValue) -> Markup {
    html! {
        @if let Ok(text) = serde_json::from_str::<String>(value.get()) {
            td { (format!("{text:.MAX_CELL_CHARACTERS$}")) @if text.chars().count() > MAX_CELL_CHARACTERS { "…" } }
        } @else {
            td.number[is_number(value)].muted[value.get() == "null"] { (value.get()) }
        }
    }
}

fn is_number(value: &RawValue) -> bool {
    value.get().ends_with(|last: char| last.is_ascii_digit())
}
