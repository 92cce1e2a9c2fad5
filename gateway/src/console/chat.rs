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
use super::session::{Posted, Visitor};
use crate::agents::{Agent, Errand, Event, Running};
use crate::form::{Form, link};
use crate::refusal::{Refusal, UNBUFFERED};

/// Older exchanges are left out.
const MAX_HISTORY_BYTES: usize = 128 * 1024;
/// Stands for them, or the model would take the rest for the whole chat.
const LEFT_OUT: [&str; 2] =
    ["[The earlier part of this chat is left out here.]", "If a question needs that part, I will say that I lack it."];
const KEEP_ALIVE: Duration = Duration::from_secs(15);

pub(super) async fn open(visitor: Visitor, uri: Uri) -> Page {
    let (agents, pinned) = (visitor.agents()?, pinned(&visitor, &Form::of_query(&uri)?).await?);
    let (roster, stock) = (agents.roster(&visitor.caller).await?, agents.stock().await?);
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
        @if !stock.obstacle.is_empty() { (page::notice("warning", &stock.obstacle)) }
        noscript { (page::notice("warning", "The chat needs JavaScript.")) }
        div #conversation role="log" {}
        form #chat .card.stack method="post" action="/console/chat" {
            (visitor.form_token())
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
    Ok(page::within(&visitor, "Chat", title, lead, content))
}

pub(super) async fn say(Posted(visitor, form): Posted) -> Page {
    let running = visitor.agents()?.run(Errand {
        agent: pinned(&visitor, &form).await?,
        caller: visitor.caller.clone(),
        task: form.lines("task"),
        history: history(form.get("history").unwrap_or("[]"))?,
        approver: Some(visitor.session.prefix.clone()),
    });
    let lines = stream::unfold(Some(running), async |running: Option<Running>| {
        let mut running = running?;
        let event = tokio::time::timeout(KEEP_ALIVE, running.next()).await.ok();
        let goes_on = !matches!(event, Some(Event::Ended(_)));
        Some((Ok::<_, Infallible>(format!("{}\n", event.map_or(json!({}), line))), goes_on.then_some(running)))
    });
    Ok(([("content-type", "application/x-ndjson"), UNBUFFERED], Body::from_stream(lines)).into_response())
}

pub(super) async fn answer(Posted(visitor, form): Posted) -> Page {
    let (ops, is_yes) = (&visitor.agents()?.calls.ops, form.text("decision") == "approve");
    match ops.answer(&visitor.session.prefix, form.text("ticket"), is_yes).await? {
        true => Ok(StatusCode::NO_CONTENT.into_response()),
        false => Err(Refusal::invalid("This question is no longer waiting for an answer.").into()),
    }
}

async fn pinned(visitor: &Visitor, form: &Form) -> Result<Option<Agent>, Refusal> {
    match form.get("agent") {
        Some(name) => visitor.agents()?.find(&visitor.caller, name).await.map(Some),
        None => Ok(None),
    }
}

fn history(json: &str) -> Result<Vec<Exchange>, Refusal> {
    let said = serde_json::from_str::<Vec<(String, String)>>(json).ok();
    let said = said.filter(|said| said.iter().all(|(question, answer)| !question.is_empty() && !answer.is_empty()));
    let said = said.ok_or_else(|| Refusal::invalid("The history must be a list of [question, answer]."))?;
    let mut bytes = 0;
    let fits = |(question, answer): &(String, String)| {
        bytes += question.len() + answer.len();
        bytes <= MAX_HISTORY_BYTES
    };
    let count = said.len();
    let mut recent: Vec<_> = said.into_iter().rev().take_while(fits).collect();
    if recent.len() < count {
        recent.push(LEFT_OUT.map(str::to_owned).into());
    }
    Ok(recent.into_iter().rev().map(|(question, answer)| Exchange { question, answer }).collect())
}

fn line(event: Event) -> Value {
    let (kind, markup) = match &event {
        Event::CallBegan { name, input } => (
            "call",
            html! {
                div.call { details { summary { code { (name) } " " span.badge { "running" } } pre { (input) } } }
            },
        ),
        Event::CallEnded { is_error: false } => ("result", html! { span.badge.good { "done" } }),
        Event::CallEnded { is_error: true } => ("result", html! { span.badge.error { "refused" } }),
        Event::Asks(asked) => (
            "question",
            html! {
                form.card.question {
                    p { "Run the tool " code { (asked.tool) } " with this input?" }
                    pre { (asked.input) }
                    input type="hidden" name="ticket" value=(asked.ticket);
                    p.row { button.primary value="approve" { "Approve" } button value="decline" { "Decline" } }
                }
            },
        ),
        Event::Ended(Ok(answer)) => ("answer", html! { div.said.theirs { (answer) } }),
        Event::Ended(Err(refusal)) => ("failure", page::notice("error", &refusal.detail)),
    };
    json!({ "kind": kind, "html": markup.into_string() })
}
