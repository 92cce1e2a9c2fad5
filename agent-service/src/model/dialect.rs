//! How one model wants to be called.
//!
//! Its id does not always tell: an Azure deployment, a gateway's alias or a Bedrock profile may have any name. So a
//! refusal that says what the provider wants instead is acted on.

use serde::{Deserialize, Serialize};

use super::failure::Rejection;

/// Anthropic must be given a limit, and Bedrock's own is 4,096 for Claude, whose thinking counts towards it. This is
/// the most that Anthropic's SDKs ask for without streaming.
const ROOMY_MAX_TOKENS: u32 = 21_333;

/// Every Claude model takes this.
const MODEST_MAX_TOKENS: u32 = 4096;

/// From this version on, OpenAI's models call tools through Chat Completions only with their reasoning turned off.
const FIRST_GPT_FOR_RESPONSES: (u32, u32) = (5, 6);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Api {
    /// OpenAI's older API, which most other providers and gateways speak too.
    ChatCompletions,
    /// OpenAI's newer one.
    Responses,
    /// Anthropic's.
    Messages,
    /// Bedrock's.
    Converse,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(super) enum Provider {
    OpenAi,
    Anthropic,
    Bedrock,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    XHigh,
    Max,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Dialect {
    pub(super) api: Api,
    pub(super) max_tokens: Option<u32>,
    pub(super) reasoning_effort: Option<Effort>,
    /// OpenAI's reasoning models refuse `max_tokens`, which is the only name that many other servers read.
    pub(super) needs_max_completion_tokens: bool,
    /// DeepSeek wants the field on each of its messages, even on an earlier run's answer.
    pub(super) needs_reasoning_content: bool,
    is_limit_configured: bool,
    lacks_responses: bool,
}

impl Dialect {
    pub(super) fn usual(provider: Provider, id: &str, max_tokens: Option<u32>, effort: Option<Effort>) -> Self {
        let (api, usual_limit) = match provider {
            Provider::OpenAi if gpt_version(id) >= Some(FIRST_GPT_FOR_RESPONSES) => (Api::Responses, None),
            Provider::OpenAi => (Api::ChatCompletions, None),
            Provider::Anthropic => (Api::Messages, Some(ROOMY_MAX_TOKENS)),
            Provider::Bedrock => (Api::Converse, Some(ROOMY_MAX_TOKENS)),
        };
        Self {
            api,
            max_tokens: max_tokens.or(usual_limit),
            reasoning_effort: effort,
            needs_max_completion_tokens: false,
            needs_reasoning_content: false,
            is_limit_configured: max_tokens.is_some(),
            lacks_responses: false,
        }
    }

    /// What the provider asks for instead, if it does. No amendment is undone, so there are only a few.
    pub(super) fn amended_for(self, rejection: &Rejection) -> Option<Self> {
        let says = |words| rejection.mentions(words);
        let is_over_limit =
            !self.is_limit_configured && (says("max_tokens") || says("maximum tokens")) && !says("context");
        let amended = match self.api {
            Api::ChatCompletions if says("v1/responses") && self.lacks_responses => {
                Self { reasoning_effort: self.reasoning_effort.or(Some(Effort::None)), ..self }
            }
            Api::ChatCompletions if says("v1/responses") => Self { api: Api::Responses, ..self },
            Api::ChatCompletions if says("max_completion_tokens") => Self { needs_max_completion_tokens: true, ..self },
            Api::ChatCompletions if says("reasoning_content") => Self { needs_reasoning_content: true, ..self },
            Api::Responses if rejection.is_no_such_route() => {
                Self { api: Api::ChatCompletions, lacks_responses: true, ..self }
            }
            Api::Messages if is_over_limit => Self { max_tokens: Some(MODEST_MAX_TOKENS), ..self },
            Api::Converse if is_over_limit => Self { max_tokens: None, ..self },
            _ => self,
        };
        (amended != self).then_some(amended)
    }
}

/// `(5, 6)` for `gpt-5.6-luna`. Azure spells 3.5 as `gpt-35`.
fn gpt_version(id: &str) -> Option<(u32, u32)> {
    let version = id.strip_prefix("gpt-")?.split('-').next()?;
    let (major, minor) = version.split_once('.').unwrap_or((version, "0"));
    Some((major.parse().ok().filter(|major| *major < 10)?, minor.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_newer_gpt_models_begin_with_responses() {
        let api = |id| Dialect::usual(Provider::OpenAi, id, None, None).api;
        for id in ["gpt-5.6", "gpt-5.6-luna", "gpt-5.10", "gpt-6-astra"] {
            assert_eq!(api(id), Api::Responses, "{id}");
        }
        for id in ["gpt-5", "gpt-5.5-mini", "gpt-4o", "gpt-35-turbo", "gpt-oss-120b", "openai/gpt-5.6"] {
            assert_eq!(api(id), Api::ChatCompletions, "{id}");
        }
    }
}
