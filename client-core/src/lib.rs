//! What the trigger and management clients share: one careful HTTP exchange with Cortex.
//!
//! A request is sent once, follows no redirect, has a deadline and a cap on its reply, and carries the current trace.

use std::fmt;
use std::time::Duration;

use cortex_host_telemetry::pass_trace_on;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Client, Method, Url, redirect, retry};
use tracing::Instrument;
use tracing::field::Empty;

const MAX_REPLY_BYTES: usize = 16 << 20;
const MAX_EXCERPT: usize = 300;

/// An origin, perhaps with a path, and the connections to it.
#[derive(Clone, Debug)]
pub struct Origin {
    base: String,
    client: Client,
}

/// A credential. Its `Debug` shows nothing of it.
#[derive(Clone)]
pub struct Bearer {
    secret: String,
    header: HeaderValue,
}

/// One call.
pub struct Request<'a> {
    /// What the span is called. It must hold nothing of the caller's.
    pub operation: &'a str,
    /// From the origin on, already escaped.
    pub path_and_query: String,
    /// A request with a body is a POST, and any other a GET.
    pub json: Option<String>,
    /// The credential.
    pub bearer: &'a Bearer,
    /// Any further headers.
    pub headers: HeaderMap,
    /// For the whole exchange, the reply's body included.
    pub timeout: Duration,
}

/// A reply whose head has arrived.
pub struct Reply {
    /// The HTTP status.
    pub status: u16,
    /// The body, or why there is none.
    pub body: Result<Vec<u8>, Interruption>,
}

/// Why a reply, or its body, did not arrive.
#[derive(Debug)]
pub enum Interruption {
    /// The deadline passed.
    Timeout,
    /// Anything else, in words.
    Broken(String),
}

impl Bearer {
    /// A blank secret is none. Fails if it could not be sent in a header.
    pub fn new(secret: &str) -> Result<Option<Self>, &'static str> {
        let secret = secret.trim();
        let header = HeaderValue::try_from(format!("Bearer {secret}")).ok().filter(|_| secret.is_ascii());
        let mut header = header.ok_or("it travels in a header, so it must be printable ASCII")?;
        header.set_sensitive(true);
        Ok((!secret.is_empty()).then(|| Self { secret: secret.to_owned(), header }))
    }

    /// The text without the secret, which a server may have echoed.
    pub fn redact(&self, text: &str) -> String {
        let in_json = self.secret.escape_debug().to_string().replace("\\'", "'");
        text.replace(&self.secret, "[secret]").replace(&in_json, "[secret]")
    }

    /// The start of a server's text, fit for an error message.
    pub fn excerpt(&self, text: &[u8]) -> String {
        let text = self.redact(String::from_utf8_lossy(text).trim());
        text.chars().take(MAX_EXCERPT).map(|character| if character.is_control() { ' ' } else { character }).collect()
    }
}

impl fmt::Debug for Bearer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Bearer(..)")
    }
}

impl Origin {
    /// The error does not repeat the URL, which may hold a password.
    pub fn new(url: &str) -> Result<Self, String> {
        let url = url.trim();
        // The parser would read "http:host" as if the slashes were there.
        let parsed =
            Url::parse(url).ok().filter(|parsed| matches!(parsed.scheme(), "http" | "https") && url.contains("://"));
        let url = parsed.ok_or("it must be an absolute http:// or https:// URL")?;
        if !url.username().is_empty() || url.password().is_some() || url.query().is_some() || url.fragment().is_some() {
            return Err("it must have no user, password, query or fragment".to_owned());
        }
        let client = Client::builder().redirect(redirect::Policy::none()).retry(retry::never()).build();
        Ok(Self {
            base: url.as_str().trim_end_matches('/').to_owned(),
            client: client.map_err(|error| root_cause(&error))?,
        })
    }

    /// Makes the exchange.
    pub async fn send(&self, mut request: Request<'_>) -> Result<Reply, Interruption> {
        let method = if request.json.is_some() { Method::POST } else { Method::GET };
        let span = tracing::info_span!(
            "request",
            otel.name = request.operation,
            otel.kind = "client",
            http.request.method = method.as_str(),
            http.response.status_code = Empty,
        );
        let json = HeaderValue::from_static("application/json");
        request.headers.extend([(AUTHORIZATION, request.bearer.header.clone()), (ACCEPT, json.clone())]);
        pass_trace_on(&span, &mut request.headers);
        let mut call =
            self.client.request(method, self.base.clone() + &request.path_and_query).headers(request.headers);
        if let Some(body) = request.json {
            call = call.header(CONTENT_TYPE, json).body(body);
        }
        let exchange = async {
            let response = call.timeout(request.timeout).send().await.map_err(|error| interruption(&error))?;
            let status = response.status().as_u16();
            span.record("http.response.status_code", i64::from(status));
            let body = Limited::new(reqwest::Body::from(response), MAX_REPLY_BYTES).collect().await;
            Ok(Reply { status, body: body.map(|body| body.to_bytes().into()).map_err(|error| interruption(&*error)) })
        };
        exchange.instrument(span.clone()).await
    }
}

fn interruption(error: &(dyn std::error::Error + 'static)) -> Interruption {
    match error.downcast_ref::<reqwest::Error>() {
        Some(error) if error.is_timeout() => Interruption::Timeout,
        _ if error.is::<LengthLimitError>() => {
            Interruption::Broken(format!("it is larger than {} MiB", MAX_REPLY_BYTES >> 20))
        }
        _ => Interruption::Broken(root_cause(error)),
    }
}

/// The outer errors add only the URL, which holds the caller's input.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
