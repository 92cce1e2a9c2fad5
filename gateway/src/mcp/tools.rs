//! `tools/call` on the project's server.

use std::sync::Arc;

use axum::response::Response;
use cortex_host_core::identity::Caller;
use cortex_host_core::toolbox::{Approval, Endpoint, Origin, Outcome, ToolCall, Toolbox};
use cortex_host_telemetry::in_current_trace;
use futures_util::{StreamExt, stream};

use super::elicitation;
use super::handler::Call;
use super::reply::{self, Reply};

pub(super) async fn call(
    toolbox: &Arc<Toolbox>,
    caller: Caller,
    call: Call,
    arguments: &str,
    reply: Reply,
) -> Response {
    let approval = match elicitation::answer_in(&call) {
        _ if !call.can_ask => Approval::Unavailable,
        Some((ticket, is_yes)) => Approval::Answered { ticket, is_yes },
        None => Approval::Request,
    };
    let request = match toolbox.invoke(&caller, tool_call(&call.name, arguments), approval).await {
        Ok(Outcome::Done(output)) => return reply.respond(reply.result(Ok(output))),
        Ok(Outcome::NeedsApproval(request)) if call.is_stateless => {
            return reply.respond(reply.input_required(&request));
        }
        Ok(Outcome::NeedsApproval(request)) => request,
        Err(error) => return reply.refuse(error),
    };
    // An older client is asked on this response's stream, and answers with a request of its own.
    let question = elicitation::as_request(&request);
    let toolbox = Arc::clone(toolbox);
    let arguments = arguments.to_owned();
    let result = in_current_trace(async move {
        let outcome =
            toolbox.invoke(&caller, tool_call(&call.name, &arguments), Approval::Await(&request.ticket)).await;
        reply.result(outcome.and_then(Outcome::into_output))
    });
    reply::streaming(stream::iter([question]).chain(stream::once(result)))
}

fn tool_call<'c>(name: &'c str, arguments: &'c str) -> ToolCall<'c> {
    ToolCall::new(Endpoint::Tool(name), arguments, Origin::Agent("mcp"))
}
