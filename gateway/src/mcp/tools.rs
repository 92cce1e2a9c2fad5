//! Calls one of the application's tools, once the person has approved it if it needs that.

use std::sync::Arc;

use axum::response::Response;
use cortex_host_telemetry::in_current_trace;
use futures_util::{StreamExt, stream};

use super::bearer::Bearer;
use super::elicitation;
use super::handler::Call;
use super::reply::{self, Reply};
use crate::approval::{Asked, Question};
use crate::for_models::tools::run;
use crate::portal::Portal;
use crate::refusal::Refusal;
use crate::server;

const AGENT: &str = "mcp";

pub(super) async fn call(portal: Arc<Portal>, bearer: Bearer, call: Call, arguments: &str, reply: Reply) -> Response {
    let (calls, Bearer { caller, owner }) = (&portal.calls, bearer);
    let prepared = async { calls.prepare_tool(&caller, &call.name, &server::parse(arguments.as_bytes())?).await };
    let prepared = match prepared.await {
        Ok(prepared) => prepared,
        Err(refusal) => return reply.refuse(refusal),
    };
    let asked = match open_question(Question { calls, caller: &caller, owner: &owner, call: &prepared }, &call).await {
        Ok(None) => return reply.respond(reply.result(run(calls, &caller, AGENT, &prepared).await)),
        Ok(Some(asked)) if call.is_self_contained => return reply.respond(reply.input_required(&asked)),
        Ok(Some(asked)) => asked,
        Err(refusal) => return reply.refuse(refusal),
    };
    let request = elicitation::as_request(&asked);
    let result = in_current_trace(async move {
        let question = Question { calls: &portal.calls, caller: &caller, owner: &owner, call: &prepared };
        match question.wait(&asked.ticket).await {
            Ok(caller) => reply.result(run(&portal.calls, &caller, AGENT, &prepared).await),
            Err(refusal) => reply.result(Err(refusal)),
        }
    });
    reply::streaming(stream::iter([request]).chain(stream::once(result)))
}

/// `None` if the tool may run. A yes that does not count is as none, so the person is asked anew.
async fn open_question(question: Question<'_>, call: &Call) -> Result<Option<Asked>, Refusal> {
    match elicitation::answer_in(call) {
        _ if !question.call.requires_approval => Ok(None),
        Some((ticket, is_yes)) if question.settle(ticket, is_yes).await? => Ok(None),
        _ => question.open(call.can_ask).await.map(Some),
    }
}
