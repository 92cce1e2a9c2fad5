//! The visitor's access tokens and connected clients, and how to connect one more.

use std::time::Duration;

use crate::http::response::status_of;
use axum::response::{IntoResponse, Redirect};
use cortex_host_core::identity::{GrantKind, TokenLimit};
use maud::{Markup, html};
use serde_json::json;

use super::page::{self, Page};
use super::session::{Session, SessionForm};
use super::widgets;
use crate::state::AppState;
use cortex_host_core::Error;

const DAY: u64 = 24 * 3600;
const OFFERED_DAYS: [u64; 5] = [1, 7, 30, 90, 365];
const USUAL: Duration = Duration::from_secs(30 * DAY);

pub(super) async fn open(session: Session) -> Page {
    show(&session, Ok(None)).await
}

pub(super) async fn mint(SessionForm(session, form): SessionForm) -> Page {
    let lifetime = Duration::from_secs(form.text("seconds").parse().unwrap_or_default());
    show(&session, session.host().tokens.mint(&session.caller, form.text("label").trim(), lifetime).await.map(Some))
        .await
}

pub(super) async fn revoke(SessionForm(session, form): SessionForm) -> Page {
    session.host().tokens.revoke(&session.caller, form.text("prefix")).await?;
    Ok(Redirect::to("/console/settings").into_response())
}

async fn show(session: &Session, minted: Result<Option<String>, Error>) -> Page {
    let grants = session.host().tokens.list(&session.caller).await?;
    let token = minted.as_ref().ok().and_then(Option::as_deref);
    let limit = session.host().tokens.limit(&session.caller).await?;
    let longest = match limit {
        TokenLimit::Configured(longest) => longest,
        TokenLimit::SignInExpires(left) => widgets::roughly(left),
    };
    let shorter =
        OFFERED_DAYS.into_iter().map(|days| Duration::from_secs(days * DAY)).filter(|catalog| *catalog < longest);
    let rows = html! {
        @for grant in &grants {
            tr {
                td { (grant.terms.label) @if grant.kind == GrantKind::Consent { " " span.badge { "OAuth" } } }
                td { code { (grant.prefix) } }
                td.tight.muted { (widgets::moment(grant.created_at)) }
                td.tight.muted { (widgets::moment(grant.expires_at)) }
                td.number {
                    form method="post" action="/console/settings/revoke" {
                        (session.form_token())
                        button.plain.danger name="prefix" value=(grant.prefix) { "Revoke" }
                    }
                }
            }
        }
    };
    let content = html! {
        h2 { "Access tokens" }
        p.muted { "A token lets a client that has no browser act as you. Clients that you have allowed are listed too." }
        p.muted #lifetime {
            "A token can last " (widgets::span(longest))
            @if let TokenLimit::SignInExpires(_) = limit {
                ": until the token that you signed in with expires. This host has no way to ask whether your access has \
                 changed after that. Its operator can give it one, or mint a token for you."
            } @else {
                ", which is this host's limit. It ends sooner if your access does."
            }
        }
        form.card.row method="post" action="/console/settings" {
            (session.form_token())
            label.grow { "Label" input name="label" maxlength="100" required placeholder="What will use it"; }
            label { "Expires after"
                select name="seconds" {
                    @for catalog in shorter.chain([longest]) {
                        option value=(catalog.as_secs()) selected[catalog == USUAL.min(longest)] { (widgets::span(catalog)) }
                    }
                }
            }
            button.primary { "Create token" }
        }
        @if let Err(error) = &minted { (widgets::notice("error", &error.detail)) }
        @if let Some(token) = token {
            (widgets::notice("good", "Copy the token now. It is not stored, and will not be shown again."))
            div #token { (widgets::snippet(token)) }
        }
        @if !grants.is_empty() { (widgets::table(&["Label", "Prefix", "Created", "Expires", ""], rows)) }
        (client_set_up(&session.state, token))
    };
    let status = minted.as_ref().err().map(status_of).unwrap_or_default();
    let page =
        page::within(session, "Settings", "Settings", "Connect an agent, and choose what keeps your access.", content);
    Ok((status, page).into_response())
}

fn client_set_up(state: &AppState, token: Option<&str>) -> Markup {
    let name = format!("cortex-{}", state.project);
    let url = state.address.of(&state.mcp_paths.project);
    let bearer = format!("Bearer {}", token.unwrap_or("YOUR_TOKEN"));
    let header = token.map(|_| format!(" \\\n  --header 'Authorization: {bearer}'")).unwrap_or_default();
    let langchain = format!(
        "from langchain_mcp_adapters.client import MultiServerMCPClient\n\n\
         server = {:#}\n\
         tools = await MultiServerMCPClient({{\"{name}\": server}}).get_tools()",
        json!({ "transport": "streamable_http", "url": url, "headers": { "Authorization": bearer } }),
    );
    let file =
        json!({ "mcpServers": { &name: { "type": "http", "url": url, "headers": { "Authorization": bearer } } } });
    html! {
        h2 { "Connect a client" }
        p.muted { "Give any MCP client this URL. With no token, it sends you here to allow it." }
        (widgets::snippet(&url))
        @if let Some(path) = &state.mcp_paths.orchestrator {
            p.muted { "At this one, it can delegate to the agents." }
            (widgets::snippet(&state.address.of(path)))
        }
        h3 { "Claude Code" }
        (widgets::snippet(&format!("claude mcp add --transport http {name} {url}{header}")))
        h3 { "LangChain" }
        (widgets::snippet(&langchain))
        h3 { "A client's JSON settings" }
        (widgets::snippet(&format!("{file:#}")))
    }
}
