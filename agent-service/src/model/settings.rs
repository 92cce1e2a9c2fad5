//! `[model]`.

use std::num::NonZeroU32;
use std::time::Duration;

use cortex_host_config::{Document, Interval, Keys, Place, Problems};
use genai::adapter::AdapterKind;
use genai::chat::{ChatOptions, ReasoningEffort};
use genai::resolver::{AuthData, Endpoint};
use indexmap::IndexMap;
use serde::Deserialize;
use url::Url;

use super::Models;

const DEFAULT_MAX_TOKENS: u32 = 4096;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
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
    timeout: Option<Interval>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Provider {
    OpenAi,
    Anthropic,
    Bedrock,
}

impl Models {
    pub(crate) fn configure(document: &Document, problems: &mut Problems) -> Option<Self> {
        let Settings { provider, base_url, api_key, default, catalogue, max_tokens, timeout } =
            document.section("model", problems);
        let mut report = |key, cause: &str| problems.add(Place::section("model").key(key), cause);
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
        let timeout = timeout.unwrap_or(Interval(DEFAULT_TIMEOUT)).up_to_hours(1);
        let timeout = timeout.map_err(|cause| report("timeout", &cause));
        let endpoint = base_url.map(|url| endpoint(&url).map_err(|cause| report("base_url", cause))).transpose();
        let adapter = provider.ok_or("say \"openai\", \"anthropic\" or \"bedrock\"");
        let adapter = adapter.and_then(|provider| provider.adapter(api_key.is_some()));
        let adapter = adapter.map_err(|cause| report("provider", cause)).ok()?;

        let mut options = ChatOptions::default()
            .with_capture_raw_body(true)
            .with_max_tokens(max_tokens.map_or(DEFAULT_MAX_TOKENS, NonZeroU32::get));
        if adapter == AdapterKind::OpenAI {
            // With no effort set, genai takes an id's ending, such as -medium, for one. It sends a budget nowhere.
            options = options.with_reasoning_effort(ReasoningEffort::Budget(0));
        }
        // A redirect would carry the key to another host.
        let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        let http =
            http.connect_timeout(CONNECT_TIMEOUT).timeout(timeout.ok()?).build().map_err(|error| error.to_string());
        let client = |http| genai::Client::builder().with_reqwest(http).with_chat_options(options).build();
        let client = http.and_then(|http| client(http).map_err(|error| error.to_string()));
        let client = client.map_err(|cause| report("provider", &cause)).ok()?;
        let auth = match (api_key, provider?) {
            (Some(keys), _) => AuthData::from_single(keys.first()),
            (None, Provider::Bedrock) => AuthData::None,
            // genai must have one, and would otherwise take it from the environment.
            (None, _) => AuthData::from_single("none"),
        };
        Some(Self { client, adapter, endpoint: endpoint.ok()?, auth, default, catalogue })
    }
}

impl Provider {
    fn adapter(self, has_key: bool) -> Result<AdapterKind, &'static str> {
        match self {
            Self::OpenAi => Ok(AdapterKind::OpenAI),
            Self::Anthropic => Ok(AdapterKind::Anthropic),
            Self::Bedrock if has_key => Ok(AdapterKind::BedrockApi),
            #[cfg(feature = "aws-credentials")]
            Self::Bedrock => Ok(AdapterKind::BedrockSigv4),
            #[cfg(not(feature = "aws-credentials"))]
            Self::Bedrock => Err("this build lacks the feature aws-credentials, so Bedrock needs api_key"),
        }
    }
}

/// genai appends to it.
fn endpoint(text: &str) -> Result<Endpoint, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.filter(|url| url.query().is_none() && url.fragment().is_none() && url.password().is_none());
    let url = url.ok_or("it must be an http:// or https:// URL with no query and no password")?;
    Ok(Endpoint::from_owned(format!("{}/", url.as_str().trim_end_matches('/'))))
}
