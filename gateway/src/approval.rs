//! Has the person confirm one call's exact input. The ops store makes each yes count once.

use std::time::Duration;

use cortex_host_ops::Approval;
use serde::{Deserialize, Serialize};

use crate::calls::{Caller, Calls};
use crate::refusal::Refusal;
use crate::text::is_invisible;
use crate::tools::Prepared;

pub(crate) const PATIENCE: Duration = Duration::from_secs(5 * 60);
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(200);
const MAX_INPUT_BYTES: usize = 16 * 1024;

pub(crate) struct Question<'q> {
    pub(crate) calls: &'q Calls,
    pub(crate) caller: &'q Caller,
    /// Who alone may answer.
    pub(crate) owner: &'q str,
    pub(crate) call: &'q Prepared,
}

/// A question that has been opened, as the person is shown it.
#[derive(Deserialize, Serialize)]
pub(crate) struct Asked {
    pub(crate) ticket: String,
    pub(crate) tool: String,
    /// JSON, with every invisible character escaped.
    pub(crate) input: String,
}

impl Question<'_> {
    pub(crate) async fn open(&self, can_ask: bool) -> Result<Asked, Refusal> {
        let Prepared { name, input_json, .. } = self.call;
        if !can_ask {
            let why = "This tool needs the user's approval, and this client cannot ask for it: it has no elicitation.";
            return Err(self.refuse("unapproved", why));
        }
        if input_json.len() > MAX_INPUT_BYTES {
            let why = format!("An input of over {} KiB is too long for the user to approve.", MAX_INPUT_BYTES / 1024);
            return Err(self.refuse("unapproved", &why));
        }
        let ticket = self.calls.ops.ask(self.owner, &self.subject(), PATIENCE).await?;
        self.note("asked");
        let escaped =
            |character: char| character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect();
        let shown = |character| if is_invisible(character) { escaped(character) } else { String::from(character) };
        Ok(Asked { ticket, tool: name.clone(), input: input_json.chars().map(shown).collect() })
    }

    /// Takes an answer that came with the call. A yes that is spent, late or about another call gives false.
    pub(crate) async fn settle(&self, ticket: &str, is_yes: bool) -> Result<bool, Refusal> {
        self.calls.ops.answer(self.owner, ticket, is_yes).await?;
        let taken = self.calls.ops.take_answer(self.owner, ticket, &self.subject()).await?;
        if is_yes { Ok(taken == Approval::Given) } else { Err(self.declined()) }
    }

    /// The answer may reach another gateway, so it is looked for in the store. Gives the caller as they are by then.
    pub(crate) async fn wait(&self, ticket: &str) -> Result<Caller, Refusal> {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            match self.calls.ops.take_answer(self.owner, ticket, &self.subject()).await? {
                Approval::Open => {}
                Approval::Given => {
                    let still = self.calls.still(self.caller).await;
                    return still
                        .inspect_err(|refusal| self.note(refusal.kind))
                        .map_err(|refusal| refusal.adding("The tool has not run."));
                }
                Approval::Declined => return Err(self.declined()),
                Approval::Unknown => return Err(self.refuse("unapproved", "The user did not answer in time.")),
            }
        }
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
        self.calls.note_tool(self.caller, &self.call.name, &self.call.input_json, outcome);
    }
}
