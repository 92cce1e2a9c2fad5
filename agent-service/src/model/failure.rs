//! Why a call of the model failed, and whether to make it again.
//!
//! A provider's message may quote the conversation, so only the codes beside it are logged.

use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde::Deserialize;
use serde_json::Value;

const MAX_ATTEMPTS: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const MAX_PAUSE: Duration = Duration::from_secs(30);
const MAX_CODE_BYTES: usize = 100;

/// Rate limits and passing faults. The last is Anthropic's for overload.
const WORTH_RETRYING: [u16; 6] = [429, 500, 502, 503, 504, 529];

const REFUSED: &str = "The model's provider refused the call.";
const UNREADABLE: &str = "The model's reply could not be read.";

pub(super) struct Failure {
    /// For the log.
    pub(super) cause: String,
    pub(super) for_the_user: &'static str,
    pub(super) rejection: Option<Rejection>,
    may_pass: bool,
    asked_pause: Option<Duration>,
}

/// A provider's refusal of the request as it was written.
pub(super) struct Rejection {
    status: StatusCode,
    body: String,
}

impl Failure {
    pub(super) fn of_status(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Self {
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
        let may_pass = WORTH_RETRYING.contains(&status.as_u16());
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        // Gemini puts its error in a list, and Bedrock its kind in a header, before an address.
        let error = &json.get(0).unwrap_or(&json)["error"];
        let cause =
            with_codes(&status.to_string(), error, header("x-amzn-errortype").and_then(|kind| kind.split(':').next()));
        Self {
            cause,
            for_the_user: if may_pass { "The model is busy or down." } else { REFUSED },
            rejection: (!may_pass).then(|| Rejection { status, body: String::from_utf8_lossy(body).into_owned() }),
            may_pass,
            asked_pause: header("retry-after").and_then(|seconds| seconds.parse().ok()).map(Duration::from_secs),
        }
    }

    /// Some gateways report a failure with status 200.
    pub(super) fn reported_in(body: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Report {
            error: Option<Value>,
        }
        let error = serde_json::from_slice::<Report>(body).ok()?.error?;
        Some(Self::new(&with_codes("the reply is an error", &error, None), REFUSED, false))
    }

    pub(super) fn of_transport(error: reqwest::Error) -> Self {
        if error.is_timeout() && !error.is_connect() {
            return Self::new("it took longer than model.timeout", "The model did not answer in time.", false);
        }
        Self::new(&root_cause(&error), "The model cannot be reached.", true)
    }

    pub(super) fn of_reading(error: serde_json::Error) -> Self {
        match error.is_data() {
            true => Self::new("the reply is malformed", UNREADABLE, true),
            false => Self::new("the reply is not JSON; see model.base_url", UNREADABLE, false),
        }
    }

    pub(super) fn oversized() -> Self {
        Self::new("the reply is too large", UNREADABLE, false)
    }

    pub(super) fn unsent(error: impl std::error::Error) -> Self {
        Self::new(
            &format!("the request could not be made: {}", root_cause(&error)),
            "The model cannot be called.",
            false,
        )
    }

    fn new(cause: &str, for_the_user: &'static str, may_pass: bool) -> Self {
        Self { cause: cause.to_owned(), for_the_user, rejection: None, may_pass, asked_pause: None }
    }

    /// `None` means giving up.
    pub(super) fn pause_after(&self, attempts: u32) -> Option<Duration> {
        let own = || (FIRST_PAUSE * (1 << (attempts - 1))).mul_f64(0.75 + fastrand::f64() / 2.0);
        let pause = (self.may_pass && attempts < MAX_ATTEMPTS).then(|| self.asked_pause.unwrap_or_else(own));
        pause.filter(|pause| *pause <= MAX_PAUSE)
    }
}

impl Rejection {
    pub(super) fn mentions(&self, words: &str) -> bool {
        self.body.contains(words)
    }

    pub(super) fn is_no_such_route(&self) -> bool {
        matches!(self.status, StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED | StatusCode::NOT_IMPLEMENTED)
    }
}

/// Adds words such as `context_length_exceeded`, `INVALID_ARGUMENT` and `tools[3].function.name`.
fn with_codes(cause: &str, error: &Value, kind: Option<&str>) -> String {
    let is_code = |code: &&str| {
        (1..=MAX_CODE_BYTES).contains(&code.len())
            && code.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.[]".contains(&byte))
    };
    let codes = ["code", "type", "status", "param"].into_iter().filter_map(|key| error[key].as_str()).chain(kind);
    [cause].into_iter().chain(codes.filter(is_code)).collect::<Vec<_>>().join(" ")
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
