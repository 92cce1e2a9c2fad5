//! The parts of a JSON-RPC message that must stay as they were written.

use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;

pub(super) struct Message<'m> {
    body: &'m [u8],
    parts: Parts<'m>,
}

#[derive(Deserialize)]
struct Parts<'m> {
    #[serde(borrow)]
    id: Option<&'m RawValue>,
    method: Option<&'m RawValue>,
    params: Option<Parameters<'m>>,
    result: Option<&'m RawValue>,
    error: Option<&'m RawValue>,
}

#[derive(Deserialize)]
struct Parameters<'m> {
    #[serde(borrow)]
    arguments: Option<&'m RawValue>,
    #[serde(rename = "requestId")]
    request_id: Option<&'m RawValue>,
}

impl<'m> Message<'m> {
    /// Fails with the JSON-RPC error to answer.
    pub(super) fn read(body: &'m [u8]) -> Result<Self, String> {
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        let (code, why) = match serde_json::from_slice(body) {
            _ if body.trim_ascii_start().starts_with(b"[") => {
                (INVALID_REQUEST, "Batches are not supported.".to_owned())
            }
            Ok(parts) => return Ok(Self { body, parts }),
            Err(error) if error.is_data() => {
                (INVALID_REQUEST, "The message and its params must be objects, with no key repeated.".to_owned())
            }
            Err(error) => (PARSE_ERROR, format!("The body is not valid JSON: {error}.")),
        };
        Err(json!({ "jsonrpc": "2.0", "id": null, "error": { "code": code, "message": why } }).to_string())
    }

    pub(super) fn id(&self) -> Option<&'m RawValue> {
        self.parts.id
    }

    /// The id and the result of a client's response to a request of ours. An error has no result.
    pub(super) fn as_response(&self) -> Option<(String, Option<&'m RawValue>)> {
        let Parts { id, method: None, result, error, .. } = self.parts else { return None };
        result.or(error)?;
        Some((serde_json::from_str(id?.get()).ok()?, result.filter(|_| error.is_none())))
    }

    /// The id of the request that it cancels.
    pub(super) fn as_cancellation(&self) -> Option<&'m RawValue> {
        let method = serde_json::from_str::<String>(self.parts.method?.get()).ok()?;
        self.parts.params.as_ref()?.request_id.filter(|_| method == "notifications/cancelled")
    }

    pub(super) fn arguments(&self) -> &'m str {
        self.written_arguments().unwrap_or("{}")
    }

    pub(super) fn without_arguments(&self) -> Vec<u8> {
        let Some(arguments) = self.written_arguments() else { return self.body.to_vec() };
        let start = arguments.as_ptr().addr() - self.body.as_ptr().addr();
        [&self.body[..start], b"{}", &self.body[start + arguments.len()..]].concat()
    }

    fn written_arguments(&self) -> Option<&'m str> {
        Some(self.parts.params.as_ref()?.arguments?.get()).filter(|arguments| arguments.starts_with('{'))
    }
}
