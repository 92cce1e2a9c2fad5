//! The parts of a JSON-RPC message that must stay as they were written.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::refusal::Refusal;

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
}

impl<'m> Message<'m> {
    pub(super) fn read(body: &'m [u8]) -> Result<Self, Refusal> {
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        let wrong =
            |error| Refusal::invalid(format!("The body is not a JSON-RPC message: {:.300}.", format!("{error}")));
        Ok(Self { body, parts: serde_json::from_slice(body).map_err(wrong)? })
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
