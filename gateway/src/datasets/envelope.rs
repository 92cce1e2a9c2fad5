//! What goes around a query and its rows: the request's body, the answer, and the manifest.

use cortex_host_proto::query::v1 as wire;
use serde_json::{Map, Value, json};
use tonic::Status;

use super::fields::{Fault, Fields, Read, fault, find, text};
use super::{query, spelling};
use crate::body;
use crate::json::{Json, ParseError};
use crate::refusal::Refusal;

pub(super) const MAX_BODY_BYTES: usize = 256 * 1024;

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
        Json::parse(body, MAX_LEVELS + 1).map(Self).map_err(|error| match error {
            ParseError::Syntax(error) => Refusal::invalid(format!("The body is not valid JSON: {error}.")),
            ParseError::TooDeep => Refusal::invalid(format!("query: It is nested more than {MAX_LEVELS} levels deep.")),
        })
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
        let response = outcome.map_err(|status| self.respell(status.into()))?;
        let tail = format!(",\"rowCount\":{},\"truncated\":{}}}", response.row_count, response.truncated);
        Ok([b"{\"rows\":", &response.rows_json[..], tail.as_bytes()].concat())
    }

    /// A worker's path has every list and key in its first spelling. This follows it through what the caller wrote.
    fn respell(&self, mut refusal: Refusal) -> Refusal {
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

pub(super) fn manifest(listed: wire::ListDatasetsResponse) -> String {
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
    let dataset = |dataset: wire::Dataset| {
        json!({
            "name": dataset.name,
            "description": dataset.description,
            "columns": dataset.columns.into_iter().map(column).collect::<Value>(),
            "relations": dataset.relations.into_iter().map(relation).collect::<Map<_, _>>(),
            "maxRows": dataset.max_rows,
        })
    };
    json!({ "version": 1, "datasets": listed.datasets.into_iter().map(dataset).collect::<Value>() }).to_string()
}
