//! tRPC over HTTP, unbatched and with no transformer. That Cortex speaks it so, and the spellings here, are assumed.

use cortex_host_client_core::{Bearer, Interruption, Reply};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::{Error, Refusal};

pub(crate) const BASE_PATH: &str = "/api/trpc";
pub(crate) const TIME_ZONE_HEADER: &str = "x-cortex-timezone";

#[derive(Deserialize)]
struct Success<'a> {
    #[serde(borrow)]
    result: Data<'a>,
}

#[derive(Deserialize)]
struct Data<'a> {
    /// Absent when the procedure returns nothing.
    #[serde(borrow)]
    data: Option<&'a RawValue>,
}

/// The query string and the body. An input of `null` is no input, which is what a procedure without one expects.
pub(crate) fn request(input: String, is_mutation: bool) -> (String, Option<String>) {
    match (is_mutation, input == "null") {
        (true, true) => (String::new(), Some(String::new())),
        (true, false) => (String::new(), Some(input)),
        (false, true) => (String::new(), None),
        (false, false) => (format!("?input={}", utf8_percent_encode(&input, NON_ALPHANUMERIC)), None),
    }
}

pub(crate) fn result<Out: DeserializeOwned>(Reply { status, body }: Reply, key: &Bearer) -> Result<Out, Error> {
    let body = match (status, body) {
        (200..300, Err(Interruption::Timeout)) => return Err(Error::Timeout),
        (200..300, Err(Interruption::Broken(cause))) => return Err(Error::Body(cause)),
        (_, body) => body.unwrap_or_default(),
    };
    let unreadable = |error: serde_json::Error| Error::Body(key.excerpt(error.to_string().as_bytes()));
    match (status, serde_json::from_slice::<Success<'_>>(&body), || refusal(status, &body, key)) {
        (200..300, Ok(success), _) => {
            serde_json::from_str(success.result.data.map_or("null", RawValue::get)).map_err(unreadable)
        }
        (200..300, Err(error), refusal) => Err(refusal().unwrap_or_else(|| unreadable(error))),
        (_, _, refusal) => Err(refusal().unwrap_or_else(|| Error::Status { status, excerpt: key.excerpt(&body) })),
    }
}

fn refusal(status: u16, body: &[u8], key: &Bearer) -> Option<Error> {
    let body: Value = serde_json::from_str(&key.redact(&String::from_utf8_lossy(body))).ok()?;
    let text = |pointer| body.pointer(pointer)?.as_str().map(str::to_owned);
    Some(Error::Refused(Box::new(Refusal {
        status,
        code: text("/error/data/code")?,
        message: text("/error/message")?,
        detail: body.pointer("/error/data/detail").filter(|detail| !detail.is_null()).cloned(),
        sentence: text("/error/data/refusal"),
    })))
}
