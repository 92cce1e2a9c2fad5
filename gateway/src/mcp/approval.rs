//! Has the person confirm one call's exact input, through elicitation. The ops store makes each yes count once.

use std::time::Duration;

use axum::response::{IntoResponse, Response};
use cortex_host_ops::{Approval, random};
use http::{HeaderMap, HeaderValue, StatusCode};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::SESSION_HEADER;
use super::bearer::Bearer;
use super::handler::Call;
use crate::calls::Calls;
use crate::portal::Portal;
use crate::refusal::Refusal;
use crate::text::is_invisible;
use crate::tools::Prepared;

const PATIENCE: Duration = Duration::from_secs(5 * 60);
const POLL_INTERVAL: Duration = Duration::from_millis(200);
const MAX_INPUT_BYTES: usize = 16 * 1024;

const REQUEST_KEY: &str = "approval";

/// An older client declares its capabilities only once. Its session id remembers this one, and is nothing more.
const CAN_ASK: &str = "can-ask-";

pub(super) struct Question<'q> {
    pub(super) calls: &'q Calls,
    pub(super) bearer: &'q Bearer,
    pub(super) call: &'q Prepared,
}

pub(super) enum Verdict {
    Approved,
    /// The question has been opened, under this ticket.
    Ask(String),
}

impl Question<'_> {
    /// An answer that is spent, late or about another call counts as none, so the person is asked anew.
    pub(super) async fn verdict_or_ticket(&self, request: &Call) -> Result<Verdict, Refusal> {
        let (ops, owner) = (&self.calls.ops, &self.bearer.owner);
        if let (Some(ticket), Some(response)) = (&request.state, request.responses.get(REQUEST_KEY)) {
            if !is_yes(response) {
                ops.answer(owner, ticket, false).await?;
                ops.take_answer(owner, ticket, &self.subject()).await?;
                return Err(self.declined());
            }
            ops.answer(owner, ticket, true).await?;
            if ops.take_answer(owner, ticket, &self.subject()).await? == Approval::Given {
                return Ok(Verdict::Approved);
            }
        }
        if !request.can_ask {
            let why = "This tool needs the user's approval, and this client cannot ask for it: it has no elicitation.";
            return Err(self.refuse("unapproved", why));
        }
        if self.call.input_json.len() > MAX_INPUT_BYTES {
            let why = format!("An input of over {} KiB is too long for the user to approve.", MAX_INPUT_BYTES / 1024);
            return Err(self.refuse("unapproved", &why));
        }
        let ticket = ops.ask(owner, &self.subject(), PATIENCE).await?;
        self.note("asked");
        Ok(Verdict::Ask(ticket))
    }

    /// The answer may reach another gateway, so it is looked for in the store.
    pub(super) async fn wait(&self, ticket: &str) -> Result<(), Refusal> {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            match self.calls.ops.take_answer(&self.bearer.owner, ticket, &self.subject()).await? {
                Approval::Open => {}
                Approval::Given => return Ok(()),
                Approval::Declined => return Err(self.declined()),
                Approval::Unknown => return Err(self.refuse("unapproved", "The user did not answer in time.")),
            }
        }
    }

    pub(super) fn as_input_requests(&self) -> Value {
        let mut form = self.form();
        form["mode"] = "form".into();
        json!({ REQUEST_KEY: { "method": "elicitation/create", "params": form } })
    }

    pub(super) fn as_request(&self, ticket: &str) -> Value {
        json!({ "jsonrpc": "2.0", "id": ticket, "method": "elicitation/create", "params": self.form() })
    }

    /// It has a field, because some clients accept a form with none unasked.
    fn form(&self) -> Value {
        let Prepared { name, input_json, .. } = self.call;
        let escaped =
            |character: char| character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect();
        let shown = |character| if is_invisible(character) { escaped(character) } else { String::from(character) };
        let input: String = input_json.chars().map(shown).collect();
        let approve = json!({ "type": "boolean", "title": format!("Run {name}") });
        json!({
            "message": format!("Run the tool {name} with this input?\n\n{input}"),
            "requestedSchema": { "type": "object", "properties": { "approve": approve }, "required": ["approve"] },
        })
    }

    fn subject(&self) -> String {
        format!("{} {}", self.call.name, self.call.input_json)
    }

    fn declined(&self) -> Refusal {
        self.refuse("declined", "The user did not approve this call. Do not try it again unless they ask.")
    }

    fn refuse(&self, outcome: &'static str, why: &str) -> Refusal {
        self.note(outcome);
        Refusal::forbidden(why).adding("The tool has not run.")
    }

    fn note(&self, outcome: &'static str) {
        self.calls.note_tool(&self.bearer.caller, &self.call.name, &self.call.input_json, outcome);
    }
}

/// Takes an older client's answer.
pub(super) async fn take_response(
    portal: &Portal,
    bearer: &Bearer,
    ticket: &str,
    result: Option<&RawValue>,
) -> Result<Response, Refusal> {
    let is_yes = result.is_some_and(|result| serde_json::from_str(result.get()).is_ok_and(|result| is_yes(&result)));
    match portal.calls.ops.answer(&bearer.owner, ticket, is_yes).await? {
        true => Ok(StatusCode::ACCEPTED.into_response()),
        false => Err(Refusal::invalid("No question with this id is waiting for an answer.")),
    }
}

pub(super) fn session_that_can_ask() -> Option<HeaderValue> {
    format!("{CAN_ASK}{}", random::<16>()).try_into().ok()
}

pub(super) fn session_can_ask(headers: &HeaderMap) -> bool {
    headers.get(SESSION_HEADER).is_some_and(|id| id.as_bytes().starts_with(CAN_ASK.as_bytes()))
}

fn is_yes(response: &Value) -> bool {
    response["action"] == "accept" && response["content"]["approve"] == true
}
