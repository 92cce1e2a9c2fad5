//! `tools/call` on the orchestrator's server: runs an agent, and carries its requests for approval to the person.

use std::time::Duration;

use axum::response::Response;
use cortex_host_core::Error;
use cortex_host_core::identity::Caller;
use cortex_host_core::runs::{Cancellation, Delegation, RunRequest, RunUpdate, Runner};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, stream};
use tokio::time::timeout;

use super::elicitation;
use super::handler::Call;
use super::reply::{self, Reply};

/// A run that takes longer is answered with a stream, whose keep-alives stop a proxy from giving up.
const STREAM_AFTER: Duration = Duration::from_secs(15);

pub(super) async fn call(
    runner: &Runner,
    caller: Caller,
    call: Call,
    arguments: &str,
    reply: Reply,
    cancellation: Option<Cancellation>,
) -> Response {
    let mut updates = match (updates(runner, caller, &call, arguments).await, cancellation) {
        (Ok(updates), Some(cancellation)) => updates.take_until(cancellation.received()).boxed(),
        (Ok(updates), None) => updates,
        (Err(error), _) => return reply.refuse(error),
    };
    let first = match timeout(STREAM_AFTER, updates.next()).await.ok().flatten() {
        Some(update) if call.is_stateless || matches!(update, RunUpdate::Ended(_)) => {
            return reply.respond(message(&reply, &call, update));
        }
        first => first,
    };
    reply::streaming(stream::iter(first).chain(updates).map(move |update| message(&reply, &call, update)))
}

/// The last update ends this request.
async fn updates(
    runner: &Runner,
    caller: Caller,
    call: &Call,
    arguments: &str,
) -> Result<BoxStream<'static, RunUpdate>, Error> {
    let delegation = Delegation::read(&call.name, arguments)?;
    if call.is_stateless {
        let update = match elicitation::answer_in(call) {
            Some((ticket, is_yes)) => runner.resume(&caller, &delegation, ticket, is_yes).await?,
            None => runner.start_detachable(caller, delegation, call.can_ask).await?,
        };
        return Ok(stream::once(update).boxed());
    }
    let agent = Some(runner.agents().find(&caller, &delegation.agent).await?);
    let run =
        runner.start(RunRequest { caller, agent, task: delegation.task, history: Vec::new(), can_ask: call.can_ask });
    let updates = stream::unfold(Some(run), async |run| {
        let mut run = run?;
        let update = run.next_update().await;
        let goes_on = matches!(update, RunUpdate::NeedsApproval(_));
        Some((update, goes_on.then_some(run)))
    });
    Ok(updates.boxed())
}

fn message(reply: &Reply, call: &Call, update: RunUpdate) -> String {
    match update {
        RunUpdate::NeedsApproval(request) if call.is_stateless => reply.input_required(&request),
        RunUpdate::NeedsApproval(request) => elicitation::as_request(&request),
        RunUpdate::Ended(Ok(answer)) => reply.content(&answer, None, false),
        RunUpdate::Ended(Err(error)) => reply.result(Err(error)),
    }
}
