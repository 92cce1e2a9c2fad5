//! What goes around a query and its rows: the request's body, the answer, and the manifest.

use cortex_host_proto::query::v1 as wire;
use serde_json::{Map, Value, json};
use tonic::Status;

use super::fields::{Fault, Fields, Read, fault, find, text};
use super::{query, spelling};
use crate::body;
use crate::json::{Json, ParseError};
use crate::refusal::Refusal;

pub(crate) const MAX_BODY_BYTES: usize = 256 * 1024;

/// Counted from the query, which is one level inside the body.
const MAX_LEVELS: usize = 32;

/// The body of `POST /api/datasets/{name}`, known to be JSON.
pub struct DatasetCall(Json);

impl DatasetCall {
    /// Checks the body's size, syntax and depth.
    pub fn parse(body: &[u8]) -> Result<Self, Refusal> {
        if body.len() > MAX_BODY_BYTES {
            return Err(body::too_large(MAX_BODY_BYTES));
        }
        Json::parse(body, MAX_LEVELS + 1).map(Self).map_err(|error| unreadable("The body", error))
    }

    /// A call that did not come as a body. `query` is JSON.
    pub(crate) fn of(query: &[u8], time_zone: Option<&str>) -> Result<Self, Refusal> {
        if query.len() > MAX_BODY_BYTES {
            return Err(Refusal::invalid(format!("query: It is larger than {} KiB.", MAX_BODY_BYTES / 1024)));
        }
        let query = Json::parse(query, MAX_LEVELS).map_err(|error| unreadable("The query", error))?;
        let zone = time_zone.map(|zone| ("timeZone".to_owned(), Json::Text(zone.to_owned())));
        let context = Json::Object(zone.into_iter().collect());
        Ok(Self(Json::Object(vec![("query".to_owned(), query), ("context".to_owned(), context)])))
    }

    /// The caller of such a call wrote no `context`.
    pub(crate) fn without_context(mut refusal: Refusal) -> Refusal {
        refusal.detail = refusal.detail.strip_prefix("context.").unwrap_or(&refusal.detail).to_owned();
        refusal
    }

    pub(crate) fn query_text(&self) -> String {
        self.0.get("query").map(Json::to_string).unwrap_or_default()
    }

    /// The worker's request, for the user whose token has the payload `claims_json`.
    pub fn request(&self, dataset: &str, claims_json: String) -> Result<wire::RunQueryRequest, Refusal> {
        self.read(dataset, claims_json).map_err(|Fault { at, message }| self.refuse_at(at, &message))
    }

    fn read(&self, dataset: &str, claims_json: String) -> Read<'_, wire::RunQueryRequest> {
        if matches!(self.0, Json::Object(_)) && self.0.get("query").is_none() {
            return fault(&self.0, "The key 'query' is missing. Send {\"query\": {…}, \"context\": {…}}.");
        }
        let body = Fields::only(&self.0, &["query", "context"])?;
        let time_zone = body.optional("context", |context| {
            let context = Fields::among_others(context, &["threadId", "requestId", "timeZone"])?;
            context.optional("threadId", text)?;
            context.optional("requestId", text)?;
            context.optional("timeZone", text)
        })?;
        let query = body.required("query", |query| query::read(query, dataset))?;
        Ok(wire::RunQueryRequest {
            dataset: dataset.to_owned(),
            query: Some(query),
            claims_json,
            time_zone: time_zone.flatten(),
            ..Default::default()
        })
    }

    /// A string from the body's `context`.
    pub(super) fn context(&self, key: &str) -> Option<&str> {
        if let Json::Text(value) = self.0.get("context")?.get(key)? { Some(value) } else { None }
    }

    /// The answer's JSON, or the refusal, from what the worker gave.
    pub fn answer(&self, outcome: Result<wire::RunQueryResponse, Status>) -> Result<Vec<u8>, Refusal> {
        outcome.map(|response| answer_json(&response)).map_err(|status| self.refusal(status))
    }

    /// A worker's path has every list and key in its first spelling. This follows it through what the caller wrote.
    pub(crate) fn refusal(&self, status: Status) -> Refusal {
        let mut refusal = Refusal::from(status);
        let Some((path, message)) = refusal.detail.split_once(": ").filter(|(path, _)| path.starts_with("query."))
        else {
            return refusal;
        };
        let at = path.split(['.', '[']).fold(&self.0, |at, step| match (at, step.strip_suffix(']')) {
            (Json::List(items), Some(index)) => {
                index.parse().ok().and_then(|index: usize| items.get(index)).unwrap_or(at)
            }
            _ => find(at, step).unwrap_or(at),
        });
        refusal.detail = self.refuse_at(at, message).detail;
        refusal
    }

    fn refuse_at(&self, at: &Json, message: &str) -> Refusal {
        let path = self.0.path_to(at).unwrap_or_default();
        Refusal::invalid(format!("{}: {message}", path.strip_prefix('.').unwrap_or("body")))
    }
}

fn unreadable(what: &str, error: ParseError) -> Refusal {
    match error {
        ParseError::Syntax(error) => Refusal::invalid(format!("{what} is not valid JSON: {error}.")),
        ParseError::TooDeep => Refusal::invalid(format!("query: It is nested more than {MAX_LEVELS} levels deep.")),
    }
}

pub(crate) fn answer_json(response: &wire::RunQueryResponse) -> Vec<u8> {
    let tail = format!(",\"rowCount\":{},\"truncated\":{}", response.row_count, response.truncated);
    [b"{\"rows\":", &response.rows_json[..], tail.as_bytes(), b"}"].concat()
}

pub(super) fn manifest(listed: wire::ListDatasetsResponse) -> String {
    json!({ "version": 1, "datasets": listed.datasets.into_iter().map(dataset_json).collect::<Value>() }).to_string()
}

pub(crate) fn dataset_json(dataset: wire::Dataset) -> Value {
    let column = |column: wire::Column| {
        let mut described = json!({ "name": column.name, "type": spelling::column_type(column.r#type()) });
        if !column.description.is_empty() {
            described["description"] = column.description.into();
        }
        if !column.values.is_empty() {
            described["values"] = column.values.into();
        }
        described
    };
    let relation = |relation: wire::Relation| {
        let mut described =
            json!({ "dataset": relation.dataset, "on": [relation.local_column, relation.remote_column] });
        if !relation.through.is_empty() {
            described["through"] = relation.through.into();
        }
        (relation.name, described)
    };
    json!({
            "name": dataset.name,
            "description": dataset.description,
            "columns": dataset.columns.into_iter().map(column).collect::<Value>(),
            "relations": dataset.relations.into_iter().map(relation).collect::<Map<_, _>>(),
            "maxRows": dataset.max_rows,
    })
}
