//! The three tools through which a model finds, reads about and queries the datasets.

pub(crate) use cortex_host_manifest::DATASET_TOOLS as NAMES;
use cortex_host_manifest::{DESCRIBE_DATASET, LIST_DATASETS, QUERY_DATASET};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::datasets::{Datasets, QueryRequest, answer_json, dataset_json};
use crate::error::Error;
use crate::identity::Caller;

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
struct SingleDatasetInput<'q> {
    #[serde(borrow)]
    query: &'q RawValue,
    time_zone: Option<String>,
}

pub(super) async fn call(datasets: &Datasets, caller: &Caller, tool: &str, arguments: &str) -> Result<String, Error> {
    match tool {
        LIST_DATASETS => list(datasets, caller, arguments).await,
        DESCRIBE_DATASET => describe(datasets, caller, arguments).await,
        QUERY_DATASET => query(datasets, caller, arguments).await,
        _ => Err(Error::internal()),
    }
}

async fn list(datasets: &Datasets, caller: &Caller, arguments: &str) -> Result<String, Error> {
    let List { search } = read(arguments, r#"{} or {"search": "text"}"#)?;
    let search = search.unwrap_or_default().to_lowercase();
    let mut datasets = datasets.list(caller).await?;
    datasets.retain(|dataset| {
        let columns = dataset.columns.iter().map(|column| &column.name);
        columns.chain([&dataset.name, &dataset.description]).any(|text| text.to_lowercase().contains(&search))
    });
    let brief = datasets.into_iter().map(|dataset| json!({ "name": dataset.name, "description": dataset.description }));
    Ok(json!({ "datasets": brief.collect::<Value>() }).to_string())
}

async fn describe(datasets: &Datasets, caller: &Caller, arguments: &str) -> Result<String, Error> {
    let Describe { dataset } = read(arguments, r#"{"dataset": "name"}"#)?;
    described(datasets, caller, &dataset).await
}

pub(crate) async fn described(datasets: &Datasets, caller: &Caller, dataset: &str) -> Result<String, Error> {
    let dataset = datasets.describe(caller, dataset).await?;
    let relations = dataset.relations.clone();
    let mut described = dataset_json(dataset);
    for relation in relations {
        described["relations"][&relation.name]["toMany"] = relation.to_many.into();
    }
    Ok(described.to_string())
}

async fn query(datasets: &Datasets, caller: &Caller, arguments: &str) -> Result<String, Error> {
    let Query { dataset, query, time_zone } = read(arguments, r#"{"dataset": "name", "query": {…}}"#)?;
    run(datasets, caller, &dataset, SingleDatasetInput { query, time_zone }).await
}

/// For a tool that is tied to one dataset.
pub(super) async fn query_one(
    datasets: &Datasets,
    caller: &Caller,
    dataset: &str,
    arguments: &str,
) -> Result<String, Error> {
    run(datasets, caller, dataset, read(arguments, r#"{"query": {…}}"#)?).await
}

async fn run(
    datasets: &Datasets,
    caller: &Caller,
    dataset: &str,
    asked: SingleDatasetInput<'_>,
) -> Result<String, Error> {
    let SingleDatasetInput { query, time_zone } = asked;
    // Models often write a nested object as a string.
    let quoted = query.get().starts_with('"').then(|| serde_json::from_str::<String>(query.get()).ok()).flatten();
    let request = QueryRequest::new(quoted.as_deref().unwrap_or(query.get()).as_bytes(), time_zone.as_deref())?;
    let answer = datasets.query(caller, dataset, &request).await?;
    String::from_utf8(answer_json(&answer)).map_err(|_| Error::internal())
}

pub(crate) fn read<'a, T: Deserialize<'a>>(arguments: &'a str, shape: &str) -> Result<T, Error> {
    let wrong =
        |error: serde_json::Error| format!("The arguments are wrong: {:.300}. Send {shape}.", error.to_string());
    serde_json::from_str(arguments).map_err(|error| Error::invalid(wrong(error)))
}
