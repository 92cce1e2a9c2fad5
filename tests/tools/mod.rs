//! Cortex's server routes: one suite against the shop in each language, and the gateway against a scripted service.

mod services;
mod shops;

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

pub(crate) use self::shops::Language;
use crate::support::{Host, Reply, SECRET, token};

const TOOLS_KEY: &str = "test-tools-key";

/// A gateway for tools alone, with a `[[tool_services]]` entry for each address. `settings` go in every entry.
fn config(addresses: &[&str], settings: &str) -> String {
    let entry =
        |address| format!("[[tool_services]]\nendpoint = 'http://{address}'\nkey = '{TOOLS_KEY}'\n{settings}\n");
    let gateway = "[gateway]\nlisten = '127.0.0.1:0'\nserver_key = 'test-server-key'\nreserved_names = ['search']";
    format!(
        "{gateway}\n[tenancy]\nclaims = []\n[identity]\nresolver = 'jwt'\nhs256_secret = '{SECRET}'\n{}",
        addresses.iter().map(entry).collect::<String>()
    )
}

fn context() -> Value {
    json!({ "agent": { "name": "support" }, "thread": { "id": "t1" }, "user": { "id": "u1" } })
}

fn tenant(id: u32) -> String {
    token(&json!({ "tenant_id": id }))
}

impl Host {
    fn server_post(&self, path: &str, body: impl ToString) -> RequestBuilder {
        self.bare(Method::POST, &format!("/api/cortex/{path}")).bearer_auth("test-server-key").body(body.to_string())
    }

    /// A call with no token.
    fn tool_request(&self, name: &str, input: impl std::fmt::Display) -> RequestBuilder {
        self.server_post(&format!("tools/{name}"), format!(r#"{{"input": {input}, "context": {}}}"#, context()))
    }

    /// A call as a user of tenant 1.
    async fn tool(&self, name: &str, input: impl std::fmt::Display) -> Reply {
        Reply::to(self.tool_request(name, input).header("X-End-User-Token", tenant(1))).await
    }

    async fn server_manifest(&self) -> Reply {
        Reply::to(self.bare(Method::GET, "/api/cortex/").bearer_auth("test-server-key")).await
    }
}

impl Reply {
    #[track_caller]
    fn answered(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text);
        self.json()
    }
}
