//! Why a call of the model failed, and whether to make it again.
//!
//! genai's errors and the providers' messages quote the conversation, so none of them is logged whole.

use std::time::Duration;

use genai::{Error, webc};
use serde_json::Value;

const MAX_ATTEMPTS: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const MAX_PAUSE: Duration = Duration::from_secs(30);

/// Rate limits and passing faults. The last is Anthropic's for overload.
const WORTH_RETRYING: [u16; 6] = [429, 500, 502, 503, 504, 529];

const REFUSED: &str = "The model's provider refused the call.";

pub(super) struct Failure {
    /// For the log.
    pub(super) cause: String,
    pub(super) for_the_user: &'static str,
    may_pass: bool,
    asked_pause: Option<Duration>,
}

impl Failure {
    pub(super) fn of(error: &Error) -> Self {
        const UNREADABLE: &str = "The model's reply could not be read.";
        match error {
            Error::WebModelCall { webc_error, .. } => match webc_error {
                webc::Error::ResponseFailedStatus { status, body, headers } => {
                    let may_pass = WORTH_RETRYING.contains(&status.as_u16());
                    let sentence = if may_pass { "The model is busy or down." } else { REFUSED };
                    let seconds = headers.get("retry-after").and_then(|seconds| seconds.to_str().ok()?.parse().ok());
                    let code = code_in(&serde_json::from_str(body).unwrap_or_default());
                    let failure = Self::new(format!("{status} {code}").trim(), sentence, may_pass);
                    Self { asked_pause: seconds.map(Duration::from_secs), ..failure }
                }
                webc::Error::Reqwest(error) if error.is_timeout() && !error.is_connect() => {
                    Self::new("it took longer than model.timeout", "The model did not answer in time.", false)
                }
                webc::Error::Reqwest(error) => {
                    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |cause| cause.source());
                    Self::new(&causes.last().unwrap_or(error).to_string(), "The model cannot be reached.", true)
                }
                _ => Self::new("the reply is not JSON; see model.base_url", UNREADABLE, false),
            },
            Error::ChatResponseGeneration { .. } => Self::new("the reply is malformed", UNREADABLE, true),
            Error::AdapterNotSupported { feature, .. } => Self::new(feature, "The model cannot be called.", false),
            _ => Self::new("the request could not be made", "The model cannot be called.", false),
        }
    }

    /// Some gateways report a failure with status 200.
    pub(super) fn reported_in(body: &Value) -> Self {
        Self::new(format!("the reply is an error {}", code_in(body)).trim(), REFUSED, false)
    }

    pub(super) fn panic() -> Self {
        Self::new("the client library failed", "The model cannot be called.", false)
    }

    fn new(cause: &str, for_the_user: &'static str, may_pass: bool) -> Self {
        Self { cause: cause.to_owned(), for_the_user, may_pass, asked_pause: None }
    }

    /// `None` means giving up.
    pub(super) fn pause_after(&self, attempts: u32) -> Option<Duration> {
        let own = || (FIRST_PAUSE * (1 << (attempts - 1))).mul_f64(0.75 + fastrand::f64() / 2.0);
        let pause = (self.may_pass && attempts < MAX_ATTEMPTS).then(|| self.asked_pause.unwrap_or_else(own));
        pause.filter(|pause| *pause <= MAX_PAUSE)
    }
}

/// A word such as `context_length_exceeded`.
fn code_in(body: &Value) -> String {
    let error = &body["error"];
    let is_a_word =
        |code: &&str| code.len() <= 64 && code.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    ["code", "type"].iter().find_map(|key| error[key].as_str().filter(is_a_word)).unwrap_or_default().to_owned()
}
