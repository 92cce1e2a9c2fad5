//! The three tools through which a model finds, reads about and queries the datasets.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::calls::{Caller, Calls};
use crate::datasets::{DatasetCall, answer_json, dataset_json};
use crate::refusal::Refusal;

pub(crate) const TOOLS: [&str; 3] = ["list_datasets", "describe_dataset", "query_dataset"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct List {
    search: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Describe {
    dataset: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Query<'q> {
    dataset: String,
    #[serde(borrow)]
    query: &'q RawValue,
    time_zone: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct QueryOfOne<'q> {
    #[serde(borrow)]
    query: &'q RawValue,
    time_zone: Option<String>,
}

/// `None` if the tool is not one of them.
pub(crate) async fn call(
    calls: &Calls,
    caller: &Caller,
    tool: &str,
    arguments: &str,
) -> Option<Result<String, Refusal>> {
    calls.workers.as_ref()?;
    Some(match tool {
        "list_datasets" => list(calls, caller, arguments).await,
        "describe_dataset" => describe(calls, caller, arguments).await,
        "query_dataset" => query(calls, caller, arguments).await,
        _ => return None,
    })
}

async fn list(calls: &Calls, caller: &Caller, arguments: &str) -> Result<String, Refusal> {
    let List { search } = read(arguments, r#"{} or {"search": "text"}"#)?;
    let search = search.unwrap_or_default().to_lowercase();
    let mut datasets = calls.datasets(caller, None).await?;
    datasets.retain(|dataset| {
        let columns = dataset.columns.iter().map(|column| &column.name);
        columns.chain([&dataset.name, &dataset.description]).any(|text| text.to_lowercase().contains(&search))
    });
    let brief = datasets.into_iter().map(|dataset| json!({ "name": dataset.name, "description": dataset.description }));
    Ok(json!({ "datasets": brief.collect::<Value>() }).to_string())
}

async fn describe(calls: &Calls, caller: &Caller, arguments: &str) -> Result<String, Refusal> {
    let Describe { dataset } = read(arguments, r#"{"dataset": "name"}"#)?;
    described(calls, caller, &dataset).await
}

pub(crate) async fn described(calls: &Calls, caller: &Caller, dataset: &str) -> Result<String, Refusal> {
    let dataset = calls.datasets(caller, Some(dataset)).await?.pop().ok_or_else(Refusal::internal)?;
    let relations = dataset.relations.clone();
    let mut described = dataset_json(dataset);
    for relation in relations {
        described["relations"][&relation.name]["toMany"] = relation.to_many.into();
    }
    Ok(described.to_string())
}

async fn query(calls: &Calls, caller: &Caller, arguments: &str) -> Result<String, Refusal> {
    let Query { dataset, query, time_zone } = read(arguments, r#"{"dataset": "name", "query": {…}}"#)?;
    run(calls, caller, &dataset, QueryOfOne { query, time_zone }).await
}

/// For a tool that is tied to one dataset.
pub(crate) async fn query_one(
    calls: &Calls,
    caller: &Caller,
    dataset: &str,
    arguments: &str,
) -> Result<String, Refusal> {
    run(calls, caller, dataset, read(arguments, r#"{"query": {…}}"#)?).await
}

async fn run(calls: &Calls, caller: &Caller, dataset: &str, asked: QueryOfOne<'_>) -> Result<String, Refusal> {
    let QueryOfOne { query, time_zone } = asked;
    // Models often write a nested object as a string.
    let quoted = query.get().starts_with('"').then(|| serde_json::from_str::<String>(query.get()).ok()).flatten();
    let call = DatasetCall::of(quoted.as_deref().unwrap_or(query.get()).as_bytes(), time_zone.as_deref())?;
    let answer = calls.query(caller, dataset, &call).await.map_err(DatasetCall::without_context)?;
    String::from_utf8(answer_json(&answer)).map_err(|_| Refusal::internal())
}

pub(crate) fn read<'a, T: Deserialize<'a>>(arguments: &'a str, shape: &str) -> Result<T, Refusal> {
    let wrong =
        |error: serde_json::Error| format!("The arguments are wrong: {:.300}. Send {shape}.", error.to_string());
    serde_json::from_str(arguments).map_err(|error| Refusal::invalid(wrong(error)))
}
