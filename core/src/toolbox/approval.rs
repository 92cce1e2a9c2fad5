//! Has a person confirm one call's exact input. The ops store makes each yes count once.

use std::time::Duration;

use cortex_host_ops::{ApprovalState, RunStore};
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::identity::{Approver, Caller};
use crate::text::is_invisible;

pub(crate) const APPROVAL_TIMEOUT: Duration = Duration::from_secs(5 * 60);
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(200);
const MAX_INPUT_BYTES: usize = 16 * 1024;

/// Where a call's approval comes from, if its tool requires one.
#[derive(Clone, Copy)]
pub enum Approval<'a> {
    /// Cortex has asked its user before it called. It counts only for the holder of the server key.
    Upstream,
    /// The client has no way to ask the person.
    Unavailable,
    /// Open a request, which the client will show to the person.
    Request,
    /// The answer to a request came with this call.
    Answered {
        /// The id of the request that is answered.
        ticket: &'a str,
        /// The answer.
        is_yes: bool,
    },
    /// Wait for the answer to the request with this ticket.
    Await(&'a str),
}

/// A request for approval, as the person is shown it.
#[derive(Debug, Deserialize, Serialize)]
pub struct ApprovalRequest {
    /// What the answer names.
    pub ticket: String,
    /// The tool's name.
    pub tool: String,
    /// JSON, with every invisible character escaped.
    pub input: String,
}

/// The open requests for approval.
#[derive(Clone)]
pub struct Approvals(pub(crate) RunStore);

/// One call that is to be approved.
pub(super) struct PendingCall<'c> {
    pub(super) approver: Option<Approver>,
    pub(super) tool: &'c str,
    pub(super) input_json: &'c str,
}

pub(super) enum Decision {
    Approved,
    Requested(ApprovalRequest),
    Declined,
    /// No answer can be had, for this reason.
    Unapproved(String),
}

impl Approvals {
    /// Records the caller's answer to one of their requests. Returns false if no such request is waiting.
    pub async fn answer(&self, caller: &Caller, ticket: &str, is_yes: bool) -> Result<bool, Error> {
        let Some(Approver(approver)) = caller.approver() else { return Ok(false) };
        Ok(self.0.answer_approval(&approver, ticket, is_yes).await?)
    }

    pub(super) async fn decide(&self, call: &PendingCall<'_>, approval: Approval<'_>) -> Result<Decision, Error> {
        const CANNOT_ASK: &str =
            "This tool needs the user's approval, and this client cannot ask for it: it has no elicitation.";
        // Only Cortex's callers have no approver of their own.
        let approver = match (&call.approver, approval) {
            (None, Approval::Upstream) => return Ok(Decision::Approved),
            (None, _) | (_, Approval::Upstream | Approval::Unavailable) => {
                return Ok(Decision::Unapproved(CANNOT_ASK.to_owned()));
            }
            (Some(Approver(approver)), _) => approver,
        };
        if let Approval::Await(ticket) = approval {
            return self.wait(approver, ticket, call).await;
        }
        if let Approval::Answered { ticket, is_yes } = approval {
            self.0.answer_approval(approver, ticket, is_yes).await?;
            let state = self.0.take_approval(approver, ticket, &call.identity()).await?;
            // A yes that is spent, late or about another call does not count, so the person is asked again.
            match (is_yes, state) {
                (false, _) => return Ok(Decision::Declined),
                (true, ApprovalState::Given) => return Ok(Decision::Approved),
                (true, _) => {}
            }
        }
        self.request(approver, call).await
    }

    async fn request(&self, approver: &str, call: &PendingCall<'_>) -> Result<Decision, Error> {
        if call.input_json.len() > MAX_INPUT_BYTES {
            let why = format!("An input of over {} KiB is too long for the user to approve.", MAX_INPUT_BYTES / 1024);
            return Ok(Decision::Unapproved(why));
        }
        let ticket = self.0.request_approval(approver, &call.identity(), APPROVAL_TIMEOUT).await?;
        let escaped =
            |character: char| character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect();
        let shown = |character| if is_invisible(character) { escaped(character) } else { String::from(character) };
        let input = call.input_json.chars().map(shown).collect();
        Ok(Decision::Requested(ApprovalRequest { ticket, tool: call.tool.to_owned(), input }))
    }

    /// The answer may reach another gateway, so it is looked for in the store.
    async fn wait(&self, approver: &str, ticket: &str, call: &PendingCall<'_>) -> Result<Decision, Error> {
        loop {
            match self.0.take_approval(approver, ticket, &call.identity()).await? {
                ApprovalState::Open => tokio::time::sleep(POLL_INTERVAL).await,
                ApprovalState::Given => return Ok(Decision::Approved),
                ApprovalState::Declined => return Ok(Decision::Declined),
                ApprovalState::Unknown => {
                    return Ok(Decision::Unapproved("The user did not answer in time.".to_owned()));
                }
            }
        }
    }
}

impl PendingCall<'_> {
    /// What an approval is bound to.
    fn identity(&self) -> String {
        format!("{} {}", self.tool, self.input_json)
    }
}
