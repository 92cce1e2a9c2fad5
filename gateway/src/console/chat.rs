//! A chat with the orchestrator, or with one agent. The page keeps the conversation, and sends it with each turn.
//!
//! A turn is answered with a line of JSON for each thing that happens. Its HTML is written here, so the script builds none.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::response::IntoResponse;
use cortex_host_proto::agent::v1::Exchange;
use futures_util::stream;
use http::{StatusCode, Uri};
use maud::html;
use serde_json::{Value, json};

use super::page::{self, Page};
use super::session::{Session, SessionForm};
use super::widgets;
use crate::http::form::{Form, link};
use crate::http::response::UNBUFFERED;
use cortex_host_core::Error;
use cortex_host_core::agents::Agent;
use cortex_host_core::runs::{RunEvent, RunHandle, RunRequest};

const KEEP_ALIVE: Duration = Duration::from_secs(15);

pub(super) async fn open(session: Session, uri: Uri) -> Page {
    let agents = session.runner()?.agents();
    let pinned = pinned(&session, &Form::of_query(&uri)?).await?;
    let roster = agents.roster(&session.caller).await?;
    let endpoints = agents.endpoints().await?;
    let pinned = pinned.as_ref().map(|agent| &agent.manifest);
    let name = pinned.map_or("", |manifest| &manifest.name);
    let content = html! {
        p.chips {
            a.chip href="/console/chat" aria-current=[pinned.is_none().then_some("page")] { "Orchestrator" }
            @for Agent { manifest, .. } in &roster {
                a.chip href=(link("/console/chat", &[("agent", &manifest.name)]))
                    aria-current=[(manifest.name == name).then_some("page")] { (manifest.display_name) }
            }
        }
        @if let Some(obstacle) = &endpoints.obstacle { (widgets::notice("warning", obstacle)) }
        noscript { (widgets::notice("warning", "The chat needs JavaScript.")) }
        div #conversation role="log" {}
        form #chat .card.stack method="post" action="/console/chat" {
            (session.form_token())
            input type="hidden" name="agent" value=(name);
            textarea.prose name="task" rows="3" required autofocus aria-label="Message" placeholder="Ask a question, or say what to do" {}
            div.row {
                span.muted.grow { "Enter sends. A model can be wrong, so check what matters." }
                button type="button" hidden { "Stop" }
                button.primary { "Send" }
            }
        }
        script src="/console/chat.js" defer {}
    };
    let (title, lead) = match pinned {
        Some(manifest) => {
            (&*manifest.display_name, manifest.description.as_deref().unwrap_or("It has its own tools alone."))
        }
        None => (
            "Chat",
            "The orchestrator has the project's datasets and tools, and delegates to its agents. All act as you.",
        ),
    };
    Ok(page::within(&session, "Chat", title, lead, content))
}

pub(super) async fn say(SessionForm(session, form): SessionForm) -> Page {
    let run = session.runner()?.start(RunRequest {
        agent: pinned(&session, &form).await?,
        caller: session.caller.clone(),
        task: form.lines("task"),
        history: history(form.get("history").unwrap_or("[]"))?,
        can_ask: true,
    });
    let lines = stream::unfold(Some(run), async |run: Option<RunHandle>| {
        let mut run = run?;
        let event = tokio::time::timeout(KEEP_ALIVE, run.next()).await.ok();
        let goes_on = !matches!(event, Some(RunEvent::Ended(_)));
        Some((Ok::<_, Infallible>(format!("{}\n", event.map_or(json!({}), line))), goes_on.then_some(run)))
    });
    Ok(([("content-type", "application/x-ndjson"), UNBUFFERED], Body::from_stream(lines)).into_response())
}

pub(super) async fn answer(SessionForm(session, form): SessionForm) -> Page {
    match session
        .host()
        .approvals
        .answer(&session.caller, form.text("ticket"), form.text("decision") == "approve")
        .await?
    {
        true => Ok(StatusCode::NO_CONTENT.into_response()),
        false => Err(Error::invalid("This question is no longer waiting for an answer.").into()),
    }
}

async fn pinned(session: &Session, form: &Form) -> Result<Option<Agent>, Error> {
    match form.get("agent") {
        Some(name) => session.runner()?.agents().find(&session.caller, name).await.map(Some),
        None => Ok(None),
    }
}

fn history(json: &str) -> Result<Vec<Exchange>, Error> {
    let said = serde_json::from_str::<Vec<(String, String)>>(json).ok();
    let said = said.filter(|said| said.iter().all(|(question, answer)| !question.is_empty() && !answer.is_empty()));
    let said = said.ok_or_else(|| Error::invalid("The history must be a list of [question, answer]."))?;
    Ok(said.into_iter().map(|(question, answer)| Exchange { question, answer }).collect())
}

fn line(event: RunEvent) -> Value {
    let (kind, markup) = match &event {
        RunEvent::CallBegan { name, input } => (
            "call",
            html! {
                div.call { details { summary { code { (name) } " " span.badge { "running" } } pre { (input) } } }
            },
        ),
        RunEvent::CallEnded { is_error: false } => ("result", html! { span.badge.good { "done" } }),
        RunEvent::CallEnded { is_error: true } => ("result", html! { span.badge.error { "refused" } }),
        RunEvent::NeedsApproval(request) => (
            "question",
            html! {
                form.card.question {
                    p { "Run the tool " code { (request.tool) } " with this input?" }
                    pre { (request.input) }
                    input type="hidden" name="ticket" value=(request.ticket);
                    p.row { button.primary value="approve" { "Approve" } button value="decline" { "Decline" } }
                }
            },
        ),
        RunEvent::Ended(Ok(answer)) => ("answer", html! { div.said.theirs { (answer) } }),
        RunEvent::Ended(Err(error)) => ("failure", widgets::notice("error", &error.detail)),
    };
    json!({ "kind": kind, "html": markup.into_string() })
}
