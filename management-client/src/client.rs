//! The client, and how a procedure is declared.

use std::marker::PhantomData;
use std::time::Duration;

use cortex_host_client_core::{Bearer, Interruption, Origin, Request};
use http::header::ACCEPT_LANGUAGE;
use http::{HeaderMap, HeaderName, HeaderValue};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, wire};

const TIMEOUT: Duration = Duration::from_secs(30);

/// A procedure's name, with the types of its input and its result. `()` is no input, or no result.
pub struct Procedure<'n, In, Out> {
    name: &'n str,
    is_mutation: bool,
    types: PhantomData<fn(In) -> Out>,
}

impl<'n, In, Out> Procedure<'n, In, Out> {
    /// A procedure that reads, such as `agents.get`. It is sent as a GET.
    pub const fn query(name: &'n str) -> Self {
        Self { name, is_mutation: false, types: PhantomData }
    }

    /// A procedure that changes something. It is sent as a POST, once.
    pub const fn mutation(name: &'n str) -> Self {
        Self { name, is_mutation: true, types: PhantomData }
    }
}

/// A client for the management API. Clones are cheap and share their connections.
#[derive(Clone, Debug)]
#[must_use]
pub struct ManagementClient {
    origin: Origin,
    key: Bearer,
    base_path: String,
    language: String,
    time_zone: String,
}

impl ManagementClient {
    /// `url` is the console's origin. Both are required.
    pub fn new(url: &str, key: &str) -> Result<Self, Error> {
        let origin = Origin::new(url).map_err(|cause| Error::InvalidArgument(format!("the URL: {cause}")))?;
        let key = Bearer::new(key).and_then(|key| key.ok_or("it is required"));
        let key = key.map_err(|cause| Error::InvalidArgument(format!("the management key: {cause}")))?;
        Ok(Self {
            origin,
            key,
            base_path: wire::BASE_PATH.to_owned(),
            language: String::new(),
            time_zone: String::new(),
        })
    }

    /// Replaces the assumed `/api/trpc`.
    pub fn with_base_path(self, path: &str) -> Self {
        Self {
            base_path: path.split('/').filter(|part| !part.is_empty()).flat_map(|part| ["/", part]).collect(),
            ..self
        }
    }

    /// A client whose calls ask for refusals in this language, as `Accept-Language`. Blank is none.
    pub fn in_language(&self, language: &str) -> Self {
        Self { language: language.trim().to_owned(), ..self.clone() }
    }

    /// A client whose calls have their day ranges read in this IANA zone. Blank is none, which means UTC.
    pub fn in_time_zone(&self, zone: &str) -> Self {
        Self { time_zone: zone.trim().to_owned(), ..self.clone() }
    }

    /// Calls any query with JSON. `Value::Null` is no input.
    pub async fn query(&self, name: &str, input: &Value) -> Result<Value, Error> {
        self.call(Procedure::query(name), input).await
    }

    /// Calls any mutation with JSON. `Value::Null` is no input.
    pub async fn mutation(&self, name: &str, input: &Value) -> Result<Value, Error> {
        self.call(Procedure::mutation(name), input).await
    }

    /// Calls a declared procedure, and allows it 30 seconds.
    pub async fn call<In: Serialize, Out: DeserializeOwned>(
        &self,
        procedure: Procedure<'_, In, Out>,
        input: &In,
    ) -> Result<Out, Error> {
        let is_part = |part: &str| {
            !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
        };
        if !procedure.name.split('.').all(is_part) {
            return Err(Error::InvalidArgument(format!(
                "{:?} is not a procedure's name, such as \"agents.get\"",
                procedure.name
            )));
        }
        let input =
            serde_json::to_string(input).map_err(|error| Error::InvalidArgument(format!("the input: {error}")))?;
        let (query, json) = wire::request(input, procedure.is_mutation);
        let request = Request {
            operation: procedure.name,
            path_and_query: format!("{}/{}{query}", self.base_path, procedure.name),
            json,
            bearer: &self.key,
            headers: self.headers()?,
            timeout: TIMEOUT,
        };
        match self.origin.send(request).await {
            Ok(reply) => wire::result(reply, &self.key),
            Err(Interruption::Timeout) => Err(Error::Timeout),
            Err(Interruption::Broken(cause)) => Err(Error::Connection(self.key.redact(&cause))),
        }
    }

    fn headers(&self) -> Result<HeaderMap, Error> {
        let chosen =
            [(ACCEPT_LANGUAGE, &self.language), (HeaderName::from_static(wire::TIME_ZONE_HEADER), &self.time_zone)];
        let header = |(name, value): (HeaderName, &String)| match HeaderValue::try_from(value) {
            Ok(header) if value.is_ascii() => Ok((name, header)),
            _ => Err(Error::InvalidArgument(format!("{name} must be printable ASCII"))),
        };
        chosen.into_iter().filter(|(_, value)| !value.is_empty()).map(header).collect()
    }
}
