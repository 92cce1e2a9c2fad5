//! The datasets and their relations, as far as the visitor may read them.

use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use cortex_host_proto::query::v1::Relation;
use maud::{Markup, html};

use super::page::{self, Page, counted};
use super::session::Visitor;
use crate::datasets::column_type;
use crate::form::link;
use crate::refusal::Refusal;

pub(super) async fn all(visitor: Visitor) -> Page {
    let datasets = visitor.portal.calls.datasets(&visitor.caller, None).await?;
    let content = html! {
        @if datasets.is_empty() { (page::empty("There is no dataset that you may read.")) }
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
    Ok(page::within(&visitor, "Datasets", "Datasets", "What an agent can query when it acts as you.", content))
}

pub(super) async fn one(visitor: Visitor, name: Result<Path<String>, PathRejection>) -> Page {
    let Path(name) = name.map_err(|_| Refusal::invalid("The dataset's name in the path is not UTF-8."))?;
    let dataset =
        visitor.portal.calls.datasets(&visitor.caller, Some(&name)).await?.pop().ok_or_else(Refusal::internal)?;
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
        (page::table(&["Name", "Type", "About"], columns))
        @if !dataset.relations.is_empty() {
            h2 { "Relations" }
            (page::table(&["Name", "Leads to", "On"], relations))
        }
    };
    Ok(page::within(&visitor, "Datasets", &name, &dataset.description, content))
}

fn chip(relation: &Relation) -> Markup {
    let (arrow, count) = if relation.to_many { ("⇉", "Many") } else { ("→", "One") };
    html! { a.chip href=(path(&relation.dataset)) title={ (count) " of " (relation.dataset) } { (arrow) " " (relation.name) } }
}

/// A dataset's name needs no escaping in a URL.
fn path(dataset: &str) -> String {
    format!("/console/datasets/{dataset}")
}
