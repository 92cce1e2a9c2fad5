//! The datasets and their relations, as far as the signed-in person may read them.

use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use cortex_host_proto::query::v1::Relation;
use maud::{Markup, html};

use super::page::{self, Page};
use super::session::Session;
use super::widgets::{self, counted};
use crate::http::form::link;
use cortex_host_core::Error;
use cortex_host_core::datasets::column_type;

pub(super) async fn all(session: Session) -> Page {
    let datasets = session.host().datasets.list(&session.caller).await?;
    let content = html! {
        @if datasets.is_empty() { (widgets::empty("There is no dataset that you may read.")) }
        div.grid {
            @for dataset in &datasets {
                section.card {
                    h2 { a href=(path(&dataset.name)) { (dataset.name) } small { (counted(dataset.columns.len(), "column")) } }
                    p.muted { (dataset.description) }
                    div.chips { @for relation in &dataset.relations { (chip(relation)) } }
                }
            }
        }
    };
    Ok(page::within(&session, "Datasets", "Datasets", "What an agent can query when it acts as you.", content))
}

pub(super) async fn one(session: Session, name: Result<Path<String>, PathRejection>) -> Page {
    let Path(name) = name.map_err(|_| Error::invalid("The dataset's name in the path is not UTF-8."))?;
    let dataset = session.host().datasets.describe(&session.caller, &name).await?;
    let columns = html! {
        @for column in &dataset.columns {
            tr {
                td { code { (column.name) } }
                td.muted { (column_type(column.r#type())) }
                td { div.chips { (column.description) @for value in &column.values { code.chip { (value) } } } }
            }
        }
    };
    let relations = html! {
        @for relation in &dataset.relations {
            tr {
                td { code { (relation.name) } }
                td { (if relation.to_many { "many " } else { "one of " }) a href=(path(&relation.dataset)) { (relation.dataset) } }
                td.muted {
                    @if relation.through.is_empty() {
                        code { (relation.local_column) " = " (relation.name) "." (relation.remote_column) }
                    } @else { "through " code { (relation.through) } }
                }
            }
        }
    };
    let content = html! {
        p.row {
            a.button.primary href=(link("/console/playground", &[("dataset", &name)])) { "Query it" }
            span.muted { "An answer has at most " (dataset.max_rows) " rows." }
        }
        h2 { "Columns" }
        (widgets::table(&["Name", "Type", "About"], columns))
        @if !dataset.relations.is_empty() {
            h2 { "Relations" }
            (widgets::table(&["Name", "Leads to", "On"], relations))
        }
    };
    Ok(page::within(&session, "Datasets", &name, &dataset.description, content))
}

fn chip(relation: &Relation) -> Markup {
    let (arrow, count) = if relation.to_many { ("⇉", "Many") } else { ("→", "One") };
    html! { a.chip href=(path(&relation.dataset)) title={ (count) " of " (relation.dataset) } { (arrow) " " (relation.name) } }
}

/// A dataset's name needs no escaping in a URL.
fn path(dataset: &str) -> String {
    format!("/console/datasets/{dataset}")
}
