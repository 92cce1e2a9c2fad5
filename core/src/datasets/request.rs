//! A query with its context, and the JSON around its rows.

use cortex_host_proto::query::v1 as wire;
use tonic::Status;

use super::fields::{Fault, Fields, Read, fault, find, text};
use super::query;
use crate::error::Error;
use crate::json::{Json, ParseError};

/// The size limit of a query with its context.
pub const MAX_REQUEST_BYTES: usize = 256 * 1024;

/// Counted from the query, which is one level inside the body.
const MAX_LEVELS: usize = 32;

/// A query and its context, known to be JSON.
pub struct QueryRequest {
    body: Json,
    /// Whether the caller wrote the `context`, so that an error may name it.
    has_own_context: bool,
}

impl QueryRequest {
    /// Reads the body of Cortex's dataset route. Checks its size, syntax and depth.
    pub fn parse(body: &[u8]) -> Result<Self, Error> {
        if body.len() > MAX_REQUEST_BYTES {
            return Err(Error::body_too_large(MAX_REQUEST_BYTES));
        }
        Json::parse(body, MAX_LEVELS + 1)
            .map(|body| Self { body, has_own_context: true })
            .map_err(|error| unreadable("The body", error))
    }

    /// A query that came without a body around it.
    pub fn new(query: &[u8], time_zone: Option<&str>) -> Result<Self, Error> {
        if query.len() > MAX_REQUEST_BYTES {
            return Err(Error::invalid(format!("query: It is larger than {} KiB.", MAX_REQUEST_BYTES / 1024)));
        }
        let query = Json::parse(query, MAX_LEVELS).map_err(|error| unreadable("The query", error))?;
        let zone = time_zone.map(|zone| ("timeZone".to_owned(), Json::Text(zone.to_owned())));
        let context = Json::Object(zone.into_iter().collect());
        let body = Json::Object(vec![("query".to_owned(), query), ("context".to_owned(), context)]);
        Ok(Self { body, has_own_context: false })
    }

    pub(super) fn query_text(&self) -> String {
        self.body.get("query").map(Json::to_string).unwrap_or_default()
    }

    /// The worker's request, for the user whose token has the payload `claims_json`.
    pub fn to_message(&self, dataset: &str, claims_json: String) -> Result<wire::RunQueryRequest, Error> {
        self.read(dataset, claims_json).map_err(|Fault { at, message }| self.refuse_at(at, &message))
    }

    fn read(&self, dataset: &str, claims_json: String) -> Read<'_, wire::RunQueryRequest> {
        if matches!(self.body, Json::Object(_)) && self.body.get("query").is_none() {
            return fault(&self.body, "The key 'query' is missing. Send {\"query\": {…}, \"context\": {…}}.");
        }
        let body = Fields::only(&self.body, &["query", "context"])?;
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
    pub fn context(&self, key: &str) -> Option<&str> {
        if let Json::Text(value) = self.body.get("context")?.get(key)? { Some(value) } else { None }
    }

    /// The answer's JSON, or the refusal, from what the worker gave.
    pub fn answer(&self, outcome: Result<wire::RunQueryResponse, Status>) -> Result<Vec<u8>, Error> {
        outcome.map(|response| answer_json(&response)).map_err(|status| self.error_from(status))
    }

    /// A worker names the place of a fault with each key's usual spelling. This rewrites it to what the caller wrote.
    pub(super) fn error_from(&self, status: Status) -> Error {
        let mut error = Error::from(status);
        if let Some(detail) = error.detail.strip_prefix("context.").filter(|_| !self.has_own_context) {
            error.detail = detail.to_owned();
        }
        let Some((path, message)) = error.detail.split_once(": ").filter(|(path, _)| path.starts_with("query.")) else {
            return error;
        };
        let at = path.split(['.', '[']).fold(&self.body, |at, step| match (at, step.strip_suffix(']')) {
            (Json::List(items), Some(index)) => {
                index.parse().ok().and_then(|index: usize| items.get(index)).unwrap_or(at)
            }
            _ => find(at, step).unwrap_or(at),
        });
        error.detail = self.refuse_at(at, message).detail;
        error
    }

    fn refuse_at(&self, at: &Json, message: &str) -> Error {
        let path = self.body.path_to(at).unwrap_or_default();
        Error::invalid(format!("{}: {message}", path.strip_prefix('.').unwrap_or("body")))
    }
}

fn unreadable(what: &str, error: ParseError) -> Error {
    match error {
        ParseError::Syntax(error) => Error::invalid(format!("{what} is not valid JSON: {error}.")),
        ParseError::TooDeep => Error::invalid(format!("query: It is nested more than {MAX_LEVELS} levels deep.")),
    }
}

/// `{rows, rowCount, truncated}`, around rows that are not parsed.
pub fn answer_json(response: &wire::RunQueryResponse) -> Vec<u8> {
    let tail = format!(",\"rowCount\":{},\"truncated\":{}", response.row_count, response.truncated);
    [b"{\"rows\":", &response.rows_json[..], tail.as_bytes(), b"}"].concat()
}
