//! Calls one of the application's tools, once the person has approved it if it needs that.

use std::convert::Infallible;
use std::sync::Arc;

use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use cortex_host_proto::tool::v1::Run;
use cortex_host_telemetry::in_current_trace;
use futures_util::{StreamExt, stream};
use http::StatusCode;
use serde_json::{Value, json};

use super::approval::{Question, Verdict};
use super::bearer::Bearer;
use super::handler::Call;
use super::reply::Reply;
use crate::calls::{Caller, Calls};
use crate::portal::Portal;
use crate::refusal::Refusal;
use crate::server;
use crate::tools::Prepared;

const AGENT: &str = "mcp";

pub(super) async fn call(portal: Arc<Portal>, bearer: Bearer, call: Call, arguments: &str, reply: Reply) -> Response {
    let (calls, caller) = (&portal.calls, &bearer.caller);
    let prepared = async { calls.prepare_tool(caller, &call.name, &server::parse(arguments.as_bytes())?).await };
    let prepared = match prepared.await {
        Ok(prepared) if prepared.requires_approval => prepared,
        Ok(prepared) => return reply.respond(reply.result(run(calls, caller, &prepared).await)),
        Err(refusal) if refusal.status == StatusCode::NOT_FOUND => {
            return reply.respond(reply.invalid_parameters(&refusal.detail));
        }
        Err(refusal) => return reply.respond(reply.result(Err(refusal))),
    };

    let question = Question { calls, bearer: &bearer, call: &prepared };
    let ticket = match question.verdict_or_ticket(&call).await {
        Ok(Verdict::Approved) => return reply.respond(reply.result(run(calls, caller, &prepared).await)),
        Ok(Verdict::Ask(ticket)) => ticket,
        Err(refusal) => return reply.respond(reply.result(Err(refusal))),
    };
    if call.is_self_contained {
        return reply.respond(reply.input_required(question.as_input_requests(), &ticket));
    }
    // In older revisions the question goes down this response's stream, and the answer comes as a request of its own.
    let request = question.as_request(&ticket).to_string();
    let result = in_current_trace(async move {
        let question = Question { calls: &portal.calls, bearer: &bearer, call: &prepared };
        match question.wait(&ticket).await {
            Ok(()) => reply.result(run(&portal.calls, &bearer.caller, &prepared).await),
            Err(refusal) => reply.result(Err(refusal)),
        }
    });
    let events = stream::iter([request]).chain(stream::once(result));
    let events = events.map(|message| Ok::<_, Infallible>(Event::default().data(message)));
    // The header keeps nginx from holding the question back.
    ([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default())).into_response()
}

/// The client's token is never passed on.
async fn run(calls: &Calls, caller: &Caller, call: &Prepared) -> Result<String, Refusal> {
    let user = match caller.subject.as_str() {
        "" => Value::Null.to_string(),
        subject => format!(r#"{{"id":{},"claims":{}}}"#, json!(subject), caller.claims),
    };
    let run = Run {
        agent_name: AGENT.to_owned(),
        user_id: caller.subject.clone(),
        user_claims_json: if caller.subject.is_empty() { String::new() } else { caller.claims.clone() },
        context_json: format!(r#"{{"agent":{{"name":"{AGENT}"}},"user":{user}}}"#),
        claims_json: caller.claims.clone(),
        ..Run::default()
    };
    Ok(Box::<str>::from(calls.run_tool(caller, call, run).await?).into())
}
