//! `delegate_to_<name>`: runs an agent, and carries its questions to the person.
//!
//! Revision 2026-07-28 ends a request with each question, and the next may reach another gateway. So there the run
//! goes on by itself, and leaves what it has to say next in the ops store.

use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use cortex_host_ops::Ops;
use cortex_host_telemetry::in_current_trace;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, stream};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};

use super::bearer::Bearer;
use super::cancellation::Cancellation;
use super::elicitation;
use super::handler::Call;
use super::reply::{self, Reply};
use crate::agents::{Agents, Errand, Event, Running, delegated_task};
use crate::approval::{Asked, PATIENCE, POLL_INTERVAL};
use crate::refusal::Refusal;

/// A run that takes longer is answered with a stream, whose keep-alives stop a proxy from giving up.
const PLAIN_FOR: Duration = Duration::from_secs(15);

/// Beside the run's own time, for the gateway that has it to leave word.
const HANDOVER_GRACE: Duration = Duration::from_secs(15);

/// A run looks for its answer five times a second, so one that has not taken it by then has lost its gateway.
const TAKEN_WITHIN: Duration = Duration::from_secs(5);

/// What a run has for the client.
#[derive(Deserialize, Serialize)]
enum Word {
    Asks(Asked),
    Answers(String),
    /// A sentence, and the error's envelope.
    Fails(String, String),
}

pub(super) async fn call(
    agents: Arc<Agents>,
    bearer: Bearer,
    call: Call,
    arguments: &str,
    reply: Reply,
    cancellation: Cancellation,
) -> Response {
    let mut words = match words_of(agents, bearer, &call, arguments).await {
        Ok(words) => words.take_until(cancellation.arrives()).boxed(),
        Err(refusal) => return reply.refuse(refusal),
    };
    let first = match timeout(PLAIN_FOR, words.next()).await.ok().flatten() {
        Some(word) if call.is_self_contained || !matches!(word, Word::Asks(_)) => {
            return reply.respond(message(&reply, &call, word));
        }
        first => first,
    };
    reply::streaming(stream::iter(first).chain(words).map(move |word| message(&reply, &call, word)))
}

/// The last of them ends this request.
async fn words_of(
    agents: Arc<Agents>,
    bearer: Bearer,
    call: &Call,
    arguments: &str,
) -> Result<BoxStream<'static, Word>, Refusal> {
    let ((name, task), Bearer { caller, owner }) = (delegated_task(&call.name, arguments)?, bearer);
    let (agent, ops) = (Some(agents.find(&caller, name).await?), agents.calls.ops.clone());
    // There the question's state comes back with the call, and must count for no other.
    let owner = if call.is_self_contained { format!("{owner} {name} {task}") } else { owner };
    if let Some((ticket, is_yes)) = elicitation::answer_in(call).filter(|_| call.is_self_contained) {
        let is_awaited = ops.answer(&owner, ticket, is_yes).await?;
        let patience = if is_awaited { agents.timeout + HANDOVER_GRACE } else { Duration::ZERO };
        return Ok(stream::once(take_over(ops, owner, ticket.to_owned(), patience)).boxed());
    }
    let approver = call.can_ask.then(|| owner.clone());
    let mut running = agents.run(Errand { caller, agent, task, history: Vec::new(), approver });
    if call.is_self_contained {
        let first = in_current_trace(async move {
            let word = next_word(&mut running).await;
            if let Word::Asks(asked) = &word {
                tokio::spawn(in_current_trace(hand_over(running, ops, owner, asked.ticket.clone())));
            }
            word
        });
        return Ok(stream::once(first).boxed());
    }
    let words = stream::unfold(Some(running), async |running| {
        let mut running = running?;
        let word = next_word(&mut running).await;
        let goes_on = matches!(word, Word::Asks(_));
        Some((word, goes_on.then_some(running)))
    });
    Ok(words.boxed())
}

async fn next_word(running: &mut Running) -> Word {
    loop {
        match running.next().await {
            Event::Asks(asked) => return Word::Asks(asked),
            Event::Ended(outcome) => return outcome.map_or_else(Word::from, Word::Answers),
            Event::CallBegan { .. } | Event::CallEnded { .. } => {}
        }
    }
}

async fn hand_over(mut running: Running, ops: Ops, owner: String, mut ticket: String) {
    loop {
        let (word, key) = (next_word(&mut running).await, handover_key(&owner, &ticket));
        if let Err(error) = ops.hand_over(&key, &serde_json::to_string(&word).unwrap_or_default(), PATIENCE).await {
            return tracing::error!(%error, "a run's word cannot be left for its client, so it ends");
        }
        let Word::Asks(next) = word else { return };
        ticket = next.ticket;
    }
}

async fn take_over(ops: Ops, owner: String, ticket: String, patience: Duration) -> Word {
    const GONE: &str = "No run is waiting for this answer. The ledger in the console shows what the last one did.";
    let (key, start, mut is_taken) = (handover_key(&owner, &ticket), Instant::now(), false);
    let wait = async {
        loop {
            if let Some(word) = ops.take_over(&key).await? {
                return serde_json::from_str(&word).map_err(|_| Refusal::internal());
            }
            let is_due = !is_taken && start.elapsed() > TAKEN_WITHIN;
            if start.elapsed() >= patience || is_due && ops.withdraw(&owner, &ticket).await? {
                return Err(Refusal::invalid(GONE).with_status(StatusCode::GONE));
            }
            is_taken |= is_due;
            sleep(POLL_INTERVAL).await;
        }
    };
    wait.await.unwrap_or_else(Word::from)
}

fn handover_key(owner: &str, ticket: &str) -> String {
    serde_json::json!([owner, ticket]).to_string()
}

fn message(reply: &Reply, call: &Call, word: Word) -> String {
    match word {
        Word::Asks(asked) if call.is_self_contained => reply.input_required(&asked),
        Word::Asks(asked) => elicitation::as_request(&asked),
        Word::Answers(text) => reply.content(&text, None, false),
        Word::Fails(sentence, envelope) => reply.content(&sentence, Some(&envelope), true),
    }
}

impl From<Refusal> for Word {
    fn from(refusal: Refusal) -> Self {
        let envelope = refusal.to_json();
        Self::Fails(refusal.detail, envelope)
    }
}
