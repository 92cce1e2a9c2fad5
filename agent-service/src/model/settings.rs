//! `[model]`.

use std::env;
use std::num::NonZeroU32;
use std::time::Duration;

use cortex_host_config::{Document, Interval, Keys, Location, Problems};
use indexmap::IndexMap;
use reqwest::header::{HeaderMap, HeaderValue};
use serde::Deserialize;
use url::Url;

use super::Models;
use super::connection::{Access, Connection};
use super::dialect::{Effort, Provider};

pub(super) const DEFAULT_AWS_REGION: &str = "us-east-1";
const ANTHROPIC_VERSION: &str = "2023-06-01";

/// A model may think for minutes. The run's own timeout holds as well.
const DEFAULT_TIMEOUT: Duration = Duration::from_mins(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    provider: Option<Provider>,
    base_url: Option<String>,
    api_key: Option<Keys>,
    default: String,
    catalogue: IndexMap<String, String>,
    max_tokens: Option<NonZeroU32>,
    reasoning_effort: Option<Effort>,
    timeout: Option<Interval>,
}

impl Models {
    pub(crate) fn configure(document: &Document, problems: &mut Problems) -> Option<Self> {
        let Settings { provider, base_url, api_key, default, catalogue, max_tokens, reasoning_effort, timeout } =
            document.section("model", problems);
        let mut report = |key, cause: &str| problems.add(Location::section("model").key(key), cause);
        if default.trim().is_empty() {
            report("default", "name the model for agents that name none");
        } else if !catalogue.is_empty() && !catalogue.contains_key(&default) {
            report("default", "it must be one of the catalogue's names");
        }
        if catalogue.iter().any(|(name, id)| name.trim().is_empty() || id.trim().is_empty()) {
            report("catalogue", "a name or an id is blank");
        }
        if api_key.is_none() && base_url.is_none() && !matches!(provider, None | Some(Provider::Bedrock)) {
            report("api_key", "the provider's own API needs it; for a gateway that takes none, set base_url");
        }
        if reasoning_effort.is_some() && provider.is_some_and(|provider| provider != Provider::OpenAi) {
            report("reasoning_effort", "only the provider \"openai\" takes it");
        }
        let timeout = timeout.unwrap_or(Interval(DEFAULT_TIMEOUT)).up_to_hours(1);
        let timeout = timeout.map_err(|cause| report("timeout", &cause));
        let base_url = base_url.map(|url| read_base_url(&url).map_err(|cause| report("base_url", cause))).transpose();
        let provider =
            provider.ok_or_else(|| report("provider", "say \"openai\", \"anthropic\" or \"bedrock\"")).ok()?;
        let access = provider.access(base_url.ok()?, api_key.as_ref().map(Keys::first));
        let access = access.map_err(|(key, cause)| report(key, cause)).ok()?;

        // A redirect would carry the key to another host.
        let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        let http = http.connect_timeout(CONNECT_TIMEOUT).timeout(timeout.ok()?).build();
        let http = http.map_err(|error| report("provider", &error.to_string())).ok()?;
        Some(Self {
            provider,
            connection: Connection { http, access },
            default,
            catalogue,
            max_tokens: max_tokens.map(NonZeroU32::get),
            reasoning_effort,
            amended: Default::default(),
        })
    }
}

impl Provider {
    /// As OpenTelemetry's conventions spell it.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::OpenAi => "openai",
            Self::Anthropic => "anthropic",
            Self::Bedrock => "aws.bedrock",
        }
    }

    /// Fails with the key at fault, and the cause.
    fn access(self, base_url: Option<Url>, key: Option<&str>) -> Result<Access, (&'static str, &'static str)> {
        let mut headers = HeaderMap::new();
        let credential = match (self, key) {
            (Self::Anthropic, key) => {
                headers.insert("anthropic-version", HeaderValue::from_static(ANTHROPIC_VERSION));
                key.map(|key| ("x-api-key", key.to_owned()))
            }
            #[cfg(feature = "aws-credentials")]
            (Self::Bedrock, None) => return Ok(Access::Signature(Box::new(super::aws::Signer::new(base_url)))),
            #[cfg(not(feature = "aws-credentials"))]
            (Self::Bedrock, None) => {
                return Err((
                    "provider",
                    "set api_key, or for the AWS credential chain build cortex-host with --features aws-credentials",
                ));
            }
            (_, key) => key.map(|key| ("authorization", format!("Bearer {key}"))),
        };
        if let Some((name, value)) = credential {
            let mut value = HeaderValue::try_from(value).map_err(|_| ("api_key", "it cannot be sent in a header"))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        let base_url = base_url.map_or_else(|| self.own_url(), Ok);
        Ok(Access::Headers { base_url: base_url.map_err(|_| ("provider", "AWS_REGION names no region"))?, headers })
    }

    fn own_url(self) -> Result<Url, url::ParseError> {
        match self {
            Self::OpenAi => Url::parse("https://api.openai.com/v1"),
            Self::Anthropic => Url::parse("https://api.anthropic.com/v1"),
            Self::Bedrock => {
                let region = env::var("AWS_REGION").or_else(|_| env::var("AWS_DEFAULT_REGION"));
                bedrock_url(region.as_deref().unwrap_or(DEFAULT_AWS_REGION))
            }
        }
    }
}

pub(super) fn bedrock_url(region: &str) -> Result<Url, url::ParseError> {
    Url::parse(&format!("https://bedrock-runtime.{region}.amazonaws.com"))
}

fn read_base_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.filter(|url| url.query().is_none() && url.fragment().is_none() && url.password().is_none());
    url.ok_or("it must be an http:// or https:// URL with no query and no password")
}
