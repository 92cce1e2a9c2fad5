//! Agents, against a scripted model. They need the sandbox, and so Linux.

mod access;
mod approvals;
mod chat;
mod editing;
mod guardrails;
mod manifests;
mod models;
mod roles;
mod sandbox;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::mcp::Site;
use crate::support::{Browser, Engine, Host, Mcp, Model, Move, Page, Reply};

const ORCHESTRATOR: &str = "/mcp/p/garage/orchestrator";

/// A site with the agent `clerk`.
struct Office {
    site: Site,
    model: Model,
    directory: TempDir,
}

impl Office {
    async fn start(guardrails: Value) -> Self {
        Self::with(Engine::Sqlite, guardrails, |config| config).await
    }

    async fn with(engine: Engine, guardrails: Value, change: impl FnOnce(String) -> String) -> Self {
        let (model, directory) = (Model::start().await, TempDir::new().unwrap());
        std::fs::write(directory.path().join(file_of("clerk")), manifest("clerk", guardrails).to_string()).unwrap();
        let more = format!(
            "[agents]\ndirectory = {:?}\n[model]\nprovider = 'openai'\nbase_url = '{}/v1'\napi_key = 'model-key'\n\
             default = 'small'\ncatalogue = {{ small = 'vendor/tiny-medium', large = 'vendor/huge' }}\n",
            directory.path(),
            model.url,
        );
        Self { site: Site::with(engine, |config| change(config + &more)).await, model, directory }
    }

    fn write(&self, file: &str, text: impl ToString) {
        let draft = self.directory.path().join(".draft");
        std::fs::write(&draft, text.to_string()).unwrap();
        std::fs::rename(draft, self.directory.path().join(file)).unwrap();
    }

    fn user(&self, claims: &Value) -> Mcp<'_> {
        orchestrator(&self.site.host, &self.site.mint(claims))
    }

    async fn browser(&self, claims: &Value) -> Browser<'_> {
        Browser::signed_in(&self.site.host, claims).await
    }

    /// As the default user sees it.
    async fn ledger(&self) -> Page {
        self.browser(&Value::Null).await.get("/console/ledger").await
    }
}

fn orchestrator<'h>(host: &'h Host, token: &str) -> Mcp<'h> {
    Mcp { path: ORCHESTRATOR, ..host.mcp(token) }
}

fn file_of(name: &str) -> String {
    format!("cortex.agent.{name}.manifest.json")
}

fn manifest(name: &str, guardrails: Value) -> Value {
    let narrow = json!({ "type": "object", "properties": { "at": { "enum": ["here"] } } });
    json!({
        "name": name,
        "display_name": "The <clerk>",
        "description": "Knows the sites.",
        "persona_prompt": "You keep the books.",
        "tools": [
            { "name": "sites", "description": "The sites.", "endpoint": "dataset.sites" },
            { "name": "wages", "description": "The wages.", "endpoint": "dataset.wages" },
            { "name": "peek", "description": "Looks.", "input_schema": narrow, "endpoint": "tool.look" },
            { "name": "settle", "description": "Pays.", "endpoint": "tool.pay" },
        ],
        "guardrails": guardrails,
        "actor": { "capabilities": {} },
    })
}

fn query_sites() -> Move {
    Move::Call("sites", json!({ "query": { "select": ["name"] } }))
}

impl Mcp<'_> {
    async fn delegate(&self) -> Reply {
        self.call("delegate_to_clerk", r#"{"task": "Name the sites."}"#).await
    }

    async fn roster(&self) -> Vec<String> {
        self.tools().await.iter().map(|tool| tool["name"].as_str().unwrap().replace("delegate_to_", "")).collect()
    }
}

impl Reply {
    #[track_caller]
    fn answer(&self) -> String {
        let result = self.result();
        assert!(result["isError"] == false && result.get("structuredContent").is_none(), "{result}");
        result["content"][0]["text"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    fn assert_ended(&self, verdict: &str, words: &str) {
        assert!(
            self.tool_error().contains(words) && self.result()["structuredContent"]["error"]["kind"] == verdict,
            "{self:?}"
        );
    }
}
