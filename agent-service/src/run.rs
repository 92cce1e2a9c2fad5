//! The parent's side of one run. It serves the child's requests, and enforces the guardrails on what it saw itself.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use cortex_host_proto::agent::v1::run_request::Step;
use cortex_host_proto::agent::v1::run_response::Event;
use cortex_host_proto::agent::v1::{self as wire, Outcome, Verdict};
use serde_json::Value;
use tokio::sync::mpsc;
use tonic::{Status, Streaming};

use crate::channel::{CallResult, ChildRequest, Reply, Request, StartMessage, Turn};
use crate::guardrails::{self, CallRecord};
use crate::model::{Message, Model, Models, Prompt, Replay, Response, Tool};
use crate::process::Child;

const MAX_TIMEOUT: Duration = Duration::from_hours(1);
const MAX_TOOL_CALLS: u32 = 100;
const MAX_RESULT_BYTES: usize = 64 * 1024;

/// The most that a model may write at once: an answer, or a tool's name and input.
const MAX_WRITTEN_BYTES: usize = 256 * 1024;

/// Beside one for each tool call: an answer that is objected to, the call too many, and the last answer.
const SPARE_REPLIES: usize = 3;

const EMPTY: &str = "(empty)";

/// A [`wire::Start`] that has been found sound.
pub(crate) struct Plan {
    handle: String,
    model: Model,
    /// These and the tools go with each call of the model, whatever the child says.
    instructions: String,
    tools: Vec<Tool>,
    guardrails: wire::Guardrails,
    history: Vec<wire::Exchange>,
    task: String,
    timeout: Duration,
}

pub(crate) struct Run {
    plan: Plan,
    steps: Streaming<wire::RunRequest>,
    events: mpsc::Sender<Event>,
    replies: Vec<Replay>,
    evidence: Vec<CallRecord>,
    has_objected: bool,
}

/// The error is how the run ends, well or badly.
type UnlessEnded<T> = Result<T, Outcome>;

impl Plan {
    pub(crate) fn new(start: wire::Start, models: &Arc<Models>) -> Result<Self, Status> {
        let wire::Start { handle, persona, model, tools, guardrails, history, task, timeout_ms } = start;
        let (guardrails, timeout) = (guardrails.unwrap_or_default(), Duration::from_millis(timeout_ms.into()));
        if !(1..=MAX_TOOL_CALLS).contains(&guardrails.max_tool_calls) || timeout.is_zero() || timeout > MAX_TIMEOUT {
            return Err(Status::invalid_argument("max_tool_calls or timeout_ms is out of its range."));
        }
        let tool = |wire::Tool { name, description, input_schema_json }| {
            let input_schema = serde_json::from_str(&input_schema_json);
            let input_schema =
                input_schema.map_err(|_| Status::invalid_argument("A tool's input schema is not JSON."))?;
            Ok::<_, Status>(Tool { description: unless_blank(description, &name), name, input_schema })
        };
        let tools = tools.into_iter().map(tool).collect::<Result<Vec<_>, _>>()?;
        let instructions = guardrails::instructions(&persona, &guardrails);
        let model = models.find(&model).map_err(Status::failed_precondition)?;
        Ok(Self { handle, model, instructions, tools, guardrails, history, task, timeout })
    }
}

impl Run {
    pub(crate) fn new(plan: Plan, steps: Streaming<wire::RunRequest>, events: mpsc::Sender<Event>) -> Self {
        Self { plan, steps, events, replies: Vec::new(), evidence: Vec::new(), has_objected: false }
    }

    pub(crate) async fn run_to_end(mut self, child: &mut Child) -> Outcome {
        let (events, timeout) = (self.events.clone(), self.plan.timeout);
        tokio::select! {
            Err(outcome) = self.serve(child) => outcome,
            () = events.closed() => caller_left(),
            () = tokio::time::sleep(timeout) => {
                ending(Verdict::TimedOut, format!("The agent did not finish within {timeout:?}."))
            }
        }
    }

    async fn serve(&mut self, child: &mut Child) -> UnlessEnded<Infallible> {
        let history = self.plan.history.iter().cloned();
        let earlier = history.flat_map(|said| [Turn::User(said.question), Turn::Assistant(said.answer)]);
        let turns = earlier.chain([Turn::User(self.plan.task.clone())]).collect();
        child.send(&StartMessage { handle: self.plan.handle.clone(), turns }).await.map_err(broken)?;
        loop {
            let Request { handle, kind } = child.receive().await.map_err(broken)?;
            if handle != self.plan.handle {
                return Err(broken("it gave a handle that is not its own"));
            }
            let answer = async {
                Ok(match kind {
                    ChildRequest::Reply { turns } => serde_json::json!(self.reply(turns).await?),
                    ChildRequest::Call { name, arguments } => {
                        serde_json::json!(self.call(handle, name, arguments).await?)
                    }
                    ChildRequest::Answer { text } => self.judge(text).await?.into(),
                })
            };
            let answer: UnlessEnded<Value> = child.waits_for(answer).await.map_err(broken)?;
            child.send(&answer?).await.map_err(broken)?;
        }
    }

    async fn reply(&mut self, turns: Vec<Turn>) -> UnlessEnded<Reply> {
        if self.replies.len() >= self.plan.guardrails.max_tool_calls as usize + SPARE_REPLIES {
            return Err(broken("it keeps asking the model"));
        }
        let message = |turn| match turn {
            Turn::User(text) => Some(Message::User(unless_blank(text, EMPTY))),
            Turn::Assistant(text) => Some(Message::Assistant(unless_blank(text, EMPTY))),
            Turn::Reply(number) => self.replies.get(number).map(Message::Reply),
            Turn::Results(results) => {
                Some(Message::Results(results.into_iter().map(|(id, text)| (id, unless_blank(text, EMPTY))).collect()))
            }
        };
        let messages = turns.into_iter().map(message).collect::<Option<_>>();
        let messages = messages.ok_or_else(|| broken("it names a reply that was not given"))?;
        let Plan { model, instructions, tools, .. } = &mut self.plan;
        let asked = model.ask(&Prompt { instructions, tools, messages }).await;
        let Response { text, calls, replay, .. } = self.accept(asked).await?;
        self.replies.push(replay);
        Ok(Reply { number: self.replies.len() - 1, text, calls })
    }

    /// Reports a reply's tokens, and ends the run unless it is whole.
    async fn accept(&mut self, asked: Result<Response, &str>) -> UnlessEnded<Response> {
        let response = asked.map_err(|reason| ending(Verdict::Failed, reason))?;
        self.emit(Event::Usage(response.usage)).await?;
        response.shortfall.map_or(Ok(response), |reason| Err(ending(Verdict::Failed, reason)))
    }

    /// A call of a tool that there is not counts too, and is left to the gateway to refuse and record.
    async fn call(&mut self, handle: String, name: String, input: String) -> UnlessEnded<CallResult> {
        let most = self.plan.guardrails.max_tool_calls;
        if self.evidence.len() >= most as usize {
            let reason = format!("The agent was stopped at its limit of tool calls, which is {most}.");
            return Err(ending(Verdict::ToolLimit, reason));
        }
        check_size(name.len() + input.len())?;
        self.emit(Event::ToolCall(wire::ToolCall { handle, name: name.clone(), input_json: input.clone() })).await?;
        let Ok(Some(wire::RunRequest { step: Some(Step::ToolResult(result)) })) = self.steps.message().await else {
            return Err(caller_left());
        };
        let wire::ToolResult { mut text, is_error } = result;
        if text.len() > MAX_RESULT_BYTES {
            text.truncate(text.floor_char_boundary(MAX_RESULT_BYTES));
            text.push_str("\n[The result is cut off here, so it is incomplete. Ask for less.]");
        }
        self.evidence.push(CallRecord { tool: name, input, result: text.clone(), is_error });
        Ok(CallResult { text, is_error })
    }

    /// The run goes on only for an objection, of which there is one at most.
    async fn judge(&mut self, answer: String) -> UnlessEnded<&'static str> {
        check_size(answer.len())?;
        if answer.trim().is_empty() {
            return Err(ending(Verdict::Failed, "The model gave no answer."));
        }
        let wire::Guardrails { grounded_in_tools, verify, .. } = self.plan.guardrails;
        let outcome = if grounded_in_tools && self.evidence.iter().all(|call| call.is_error) {
            if !std::mem::replace(&mut self.has_objected, true) {
                return Ok(guardrails::UNGROUNDED);
            }
            ending(Verdict::Ungrounded, "The agent's answer is withheld, because it rests on no tool result.")
        } else if verify {
            self.verify(&answer).await.unwrap_or_else(|failure| failure)
        } else {
            ending(if grounded_in_tools { Verdict::Grounded } else { Verdict::Answered }, "")
        };
        Err(Outcome { answer, ..outcome })
    }

    async fn verify(&mut self, answer: &str) -> UnlessEnded<Outcome> {
        let Plan { model, instructions, tools, history, task, .. } = &mut self.plan;
        let prompt = guardrails::verification(instructions, tools, history, task, &self.evidence, answer);
        let asked = model.ask(&prompt).await;
        let review = self.accept(asked).await?.text;
        let outcome = match guardrails::is_supported(&review) {
            true => ending(Verdict::Verified, ""),
            false => ending(
                Verdict::Unsupported,
                "The agent's answer is withheld, because the tools' results do not support it.",
            ),
        };
        Ok(Outcome { review: format!("{review:.2000}"), ..outcome })
    }

    async fn emit(&mut self, event: Event) -> UnlessEnded<()> {
        self.events.send(event).await.map_err(|_| caller_left())
    }
}

/// Anthropic and Bedrock refuse blank text.
fn unless_blank(text: String, instead: &str) -> String {
    if text.trim().is_empty() { instead.to_owned() } else { text }
}

fn check_size(bytes: usize) -> UnlessEnded<()> {
    match bytes <= MAX_WRITTEN_BYTES {
        true => Ok(()),
        false => {
            Err(ending(Verdict::Failed, format!("The model wrote over {} KiB at once.", MAX_WRITTEN_BYTES / 1024)))
        }
    }
}

fn ending(verdict: Verdict, reason: impl Into<String>) -> Outcome {
    Outcome { verdict: verdict.into(), reason: reason.into(), ..Outcome::default() }
}

fn caller_left() -> Outcome {
    ending(Verdict::Failed, "The run's caller has left.")
}

fn broken(cause: impl std::fmt::Display) -> Outcome {
    tracing::error!(%cause, "an agent's process failed");
    ending(Verdict::Failed, "The agent's process failed.")
}
