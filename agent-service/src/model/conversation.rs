//! What is said to a model and what it replies, in no provider's format.

use cortex_host_proto::agent::v1 as wire;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::channel::Call;

const THINKING_START: &str = "<think>";
const THINKING_END: &str = "</think>";

pub(crate) struct Prompt<'p> {
    pub(crate) instructions: &'p str,
    pub(crate) tools: &'p [Tool],
    pub(crate) messages: Vec<Message<'p>>,
}

#[derive(Serialize)]
pub(crate) struct Tool {
    pub(crate) name: String,
    /// Never blank, since Bedrock refuses that.
    pub(crate) description: String,
    #[serde(skip)]
    pub(crate) input_schema: Value,
}

pub(crate) enum Message<'m> {
    User(String),
    /// An answer of an earlier run.
    Assistant(String),
    Reply(&'m Replay),
    /// The text for each call's id.
    Results(Vec<(String, String)>),
}

/// A reply as the provider wants it back: in its own format, with its reasoning and signatures untouched.
pub(crate) struct Replay(pub(super) Vec<Box<RawValue>>);

pub(crate) struct Response {
    pub(crate) text: String,
    pub(crate) calls: Vec<Call>,
    pub(crate) replay: Replay,
    pub(crate) usage: wire::Usage,
    /// A sentence for the end user, if the reply is not whole.
    pub(crate) shortfall: Option<&'static str>,
}

impl Prompt<'_> {
    pub(super) fn has_replies(&self) -> bool {
        self.messages.iter().any(|message| matches!(message, Message::Reply(_)))
    }

    /// A server with no reasoning parser leaves the model's thinking at the start of its text.
    pub(super) fn without_thinking<'t>(&self, text: &'t str) -> &'t str {
        let text = text.trim();
        let has_start = text.starts_with(THINKING_START);
        match text.split_once(THINKING_END) {
            // Some chat templates write the opening tag themselves. But a model may also quote the closing one.
            Some((_, rest)) if has_start || !self.mentions(THINKING_END) => rest.trim_start(),
            None if has_start => "",
            _ => text,
        }
    }

    fn mentions(&self, words: &str) -> bool {
        self.messages.iter().any(|message| match message {
            Message::User(text) | Message::Assistant(text) => text.contains(words),
            Message::Results(results) => results.iter().any(|(_, text)| text.contains(words)),
            Message::Reply(_) => false,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinking_is_left_out_and_a_quoted_tag_is_not_taken_for_it() {
        for (task, text, expected) in [
            ("", "<think>UNSUPPORTED? No.</think> SUPPORTED", "SUPPORTED"),
            ("", "Let me see.\n</think>\n\nTwo.", "Two."),
            ("", "<think>SUPPORTED, I guess", ""),
            ("a</think>b", "<think>So.</think>It is a</think>b.", "It is a</think>b."),
            ("a</think>SUPPORTED", "No, see a</think>SUPPORTED", "No, see a</think>SUPPORTED"),
        ] {
            let prompt = Prompt { instructions: "", tools: &[], messages: vec![Message::User(task.to_owned())] };
            assert_eq!(prompt.without_thinking(text), expected);
        }
    }
}
