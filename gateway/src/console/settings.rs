//! The visitor's access tokens and connected clients, and how to connect one more.

use std::time::Duration;

use axum::response::{IntoResponse, Redirect};
use cortex_host_ops::{Grant, Kind};
use maud::{Markup, html};
use serde_json::json;

use super::page::{self, Page};
use super::session::{Posted, Visitor};
use crate::portal::Portal;
use crate::refusal::Refusal;

const DAY: u64 = 24 * 3600;
const OFFERED_DAYS: [u64; 5] = [1, 7, 30, 90, 365];
const USUAL: Duration = Duration::from_secs(30 * DAY);

pub(super) async fn open(visitor: Visitor) -> Page {
    show(&visitor, Ok(None)).await
}

pub(super) async fn mint(Posted(visitor, form): Posted) -> Page {
    let portal = &visitor.portal;
    let minted = async {
        let lifetime = form.text("seconds").parse().ok().map(Duration::from_secs);
        let lifetime =
            lifetime.filter(|lifetime| !lifetime.is_zero() && *lifetime <= portal.settings.max_token_lifetime);
        let lifetime = lifetime.ok_or_else(|| Refusal::invalid("Choose one of the lifetimes that are offered."))?;
        let lifetime = visitor.time_left().await?.map_or(lifetime, |left| left.min(lifetime));
        Ok(Some(portal.calls.ops.grant(Kind::Token, &visitor.terms(form.text("label").trim()), lifetime, "").await?))
    };
    show(&visitor, minted.await).await
}

pub(super) async fn revoke(Posted(visitor, form): Posted) -> Page {
    if let Some(grant) = own_grants(&visitor).await?.iter().find(|grant| grant.prefix == form.text("prefix")) {
        visitor.portal.calls.ops.revoke(grant).await?;
    }
    Ok(Redirect::to("/console/settings").into_response())
}

async fn own_grants(visitor: &Visitor) -> Result<Vec<Grant>, Refusal> {
    Ok(visitor.portal.calls.ops.grants_of(&visitor.caller.person).await?)
}

async fn show(visitor: &Visitor, minted: Result<Option<String>, Refusal>) -> Page {
    let (grants, portal) = (own_grants(visitor).await?, &visitor.portal);
    let token = minted.as_ref().ok().and_then(Option::as_deref);
    let time_left = visitor.time_left().await?.filter(|left| *left < portal.settings.max_token_lifetime);
    let longest = time_left.map_or(portal.settings.max_token_lifetime, page::roughly);
    let shorter = OFFERED_DAYS.into_iter().map(|days| Duration::from_secs(days * DAY)).filter(|offer| *offer < longest);
    let rows = html! {
        @for grant in &grants {
            tr {
                td { (grant.terms.label) @if grant.kind == Kind::Consent { " " span.badge { "OAuth" } } }
                td { code { (grant.prefix) } }
                td.tight.muted { (page::moment(grant.created_at)) }
                td.tight.muted { (page::moment(grant.expires_at)) }
                td.number {
                    form method="post" action="/console/settings/revoke" {
                        (visitor.form_token())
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
            "A token can last " (page::span(longest))
            @if time_left.is_some() {
                ": until the token that you signed in with expires. This host has no way to ask whether your access has \
                 changed after that. Its operator can give it one, or mint a token for you."
            } @else {
                ", which is this host's limit. It ends sooner if your access does."
            }
        }
        form.card.row method="post" action="/console/settings" {
            (visitor.form_token())
            label.grow { "Label" input name="label" maxlength="100" required placeholder="What will use it"; }
            label { "Expires after"
                select name="seconds" {
                    @for offer in shorter.chain([longest]) {
                        option value=(offer.as_secs()) selected[offer == USUAL.min(longest)] { (page::span(offer)) }
                    }
                }
            }
            button.primary { "Create token" }
        }
        @if let Err(refusal) = &minted { (page::notice("error", &refusal.detail)) }
        @if let Some(token) = token {
            (page::notice("good", "Copy the token now. It is not stored, and will not be shown again."))
            div #token { (page::snippet(token)) }
        }
        @if !grants.is_empty() { (page::table(&["Label", "Prefix", "Created", "Expires", ""], rows)) }
        (client_set_up(portal, token))
    };
    let status = minted.as_ref().err().map(|refusal| refusal.status).unwrap_or_default();
    let page =
        page::within(visitor, "Settings", "Settings", "Connect an agent, and choose what keeps your access.", content);
    Ok((status, page).into_response())
}

fn client_set_up(portal: &Portal, token: Option<&str>) -> Markup {
    let (name, path) = (format!("cortex-{}", portal.project), portal.project_path());
    let (url, bearer) = (portal.address.of(&path), format!("Bearer {}", token.unwrap_or("YOUR_TOKEN")));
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
        (page::snippet(&url))
        @if portal.agents.is_some() {
            p.muted { "At this one, it can delegate to the agents." }
            (page::snippet(&portal.address.of(&portal.orchestrator_path())))
        }
        h3 { "Claude Code" }
        (page::snippet(&format!("claude mcp add --transport http {name} {url}{header}")))
        h3 { "LangChain" }
        (page::snippet(&langchain))
        h3 { "A client's JSON settings" }
        (page::snippet(&format!("{file:#}")))
    }
}
