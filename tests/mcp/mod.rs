//! MCP, OAuth, tokens, the console and the ops store, over the fixtures' data and a scripted tool service.

mod approvals;
mod audit;
mod clients;
mod console;
mod datasets;
mod lifetimes;
mod oauth;
mod provider;
mod store;
mod tenants;
mod tokens;
mod tool_rules;
mod transport;

use cortex_host_proto::tool::v1 as wire;
use serde_json::{Value, json};

use crate::support::{Database, Engine, GATEWAY, Host, Mcp, Outcome, Scripted, command, default_claims, fixture, run};

pub(crate) struct Site {
    pub(crate) host: Host,
    pub(crate) tools: Scripted,
    pub(crate) database: Database,
}

impl Site {
    pub(crate) async fn start() -> Self {
        Self::with(Engine::Sqlite, |config| config).await
    }

    /// It has the read-only tool `look`, and `pay`, which requires approval.
    pub(crate) async fn with(engine: Engine, change: impl FnOnce(String) -> String) -> Self {
        let schema = json!({
            "type": "object",
            "properties": { "at": { "$ref": "#/$defs/place" }, "cents": { "type": "integer" } },
            "$defs": { "place": { "type": "string" } },
        });
        let tool = |name: &str, read_only: bool| wire::Tool {
            name: name.to_owned(),
            description: format!("<{name}>"),
            input_schema_json: schema.to_string(),
            read_only,
            requires_approval: !read_only,
            ..Default::default()
        };
        let manifest =
            wire::DescribeResponse { tools: vec![tool("look", true), tool("pay", false)], ..Default::default() };
        let (database, tools) = (Database::of_fixtures(engine).await, Scripted::start(manifest).await);
        tools.script().answer = r#"{"done": true}"#.to_owned();
        let ops = if engine == Engine::Postgres { format!("url = {:?}", database.url) } else { String::new() };
        let config = format!(
            "project = 'garage'\n{}{GATEWAY}[console]\nadmins = {{ roles = ['boss'] }}\n\
             [[tool_services]]\nendpoint = 'http://{}'\npublic = true\n[ops]\n{ops}\n",
            database.configured(&fixture("cortex.toml")),
            tools.address,
        );
        Self { host: Host::serving(&database, &change(config)), tools, database }
    }

    pub(crate) fn config(&self) -> String {
        std::fs::read_to_string(self.database.folder().join("serve.toml")).unwrap()
    }

    /// Another gateway on the same configuration.
    pub(crate) fn twin(&self) -> Host {
        Host::at(crate::support::Server::start(&mut self.command(&["serve"])))
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> std::process::Command {
        let mut command = command(arguments);
        command.arg("--config").arg(self.database.folder().join("serve.toml"));
        command
    }

    pub(crate) fn token_command(&self, arguments: &[&str]) -> Outcome {
        run(&mut self.command(&[&["token"], arguments].concat()))
    }

    /// For the default user, with these claims laid over theirs.
    pub(crate) fn mint(&self, overrides: &Value) -> String {
        let mut claims = default_claims();
        claims.as_object_mut().unwrap().extend(overrides.as_object().cloned().unwrap_or_default());
        let minted = self.token_command(&["create", "--label", "test", "--claims", &claims.to_string()]);
        assert_eq!((minted.code, minted.stdout.lines().count()), (Some(0), 1), "{minted:?}");
        minted.stdout.trim().to_owned()
    }

    pub(crate) fn user(&self) -> Mcp<'_> {
        self.host.mcp(&self.mint(&Value::Null))
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.host.gateway.address)
    }

    pub(crate) fn tool_calls(&self) -> Vec<String> {
        self.tools.script().calls.iter().map(|(call, _)| call.clone()).collect()
    }
}

pub(crate) fn rival() -> Value {
    json!({ "sub": "u2", "org": 2 })
}

/// Another tenant's user with the default user's `sub`.
pub(crate) fn namesake() -> Value {
    json!({ "org": 2 })
}

pub(crate) fn admin() -> Value {
    json!({ "sub": "u3", "access": { "roles": ["staff", "boss"] } })
}

/// Makes a test of `async fn name(Engine)` for each kind of ops store.
macro_rules! on_each_store {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[tokio::test(flavor = "multi_thread")]
            async fn sqlite() {
                super::$name(crate::support::Engine::Sqlite).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs PostgreSQL's server programs"]
            async fn postgres() {
                super::$name(crate::support::Engine::Postgres).await;
            }
        }
    )+};
}
pub(crate) use on_each_store;
