//! A host with a SQLite ops store, one tool source and an agent service that never ends a run.

use std::sync::{Arc, Mutex, MutexGuard};

use cortex_host_config::{Document, Problems};
use cortex_host_proto::agent::v1 as agent;
use cortex_host_proto::agent::v1::agent_service_server::{AgentService, AgentServiceServer};
use cortex_host_proto::tool::v1 as wire;
use futures_util::stream::{self, Pending};
use serde_json::{Value, json};
use tempfile::TempDir;
use tonic::service::Routes;
use tonic::{Request, Response, Status, Streaming};

use crate::audit::LogPage;
use crate::identity::Caller;
use crate::oauth::PublicUrls;
use crate::upstream::AgentServices;
use crate::upstream::tools::{ToolServices, ToolSource};
use crate::{Host, HostOptions, Settings};

pub(super) const RESOURCE: &str = "https://host.example/mcp";
pub(super) const FIRST_PAGE: LogPage<'_> = LogPage { subject: None, before: None, size: 50 };

const CONFIG: &str = r#"
identity = { resolver = "jwt", hs256_secret = "secret" }
claims.role.type = "string"
tenancy.claims = ["org"]
console.admins.role = ["admin"]
agents = { directory = ".", timeout = "1h", max_runs_per_user = 1 }
tool_services = [{ endpoint = "http://127.0.0.1:9" }]
tools.look.public = true
tools.pay.require.role = ["finance"]
"#;

pub(super) struct Fixture {
    pub(super) host: Host,
    pub(super) source: Source,
    _folder: TempDir,
}

#[derive(Clone, Default)]
pub(super) struct Source(Arc<Mutex<SourceState>>);

#[derive(Default)]
pub(super) struct SourceState {
    pub(super) manifest: wire::DescribeResponse,
    pub(super) is_frozen: bool,
    pub(super) describes: usize,
    /// The input of each call.
    pub(super) calls: Vec<String>,
}

struct EndlessAgents;

impl Fixture {
    /// It has the tools `look`, `pay`, which requires approval, and `unruled`, and the agent `clerk`.
    pub(super) fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let tools = json!([{ "name": "look", "description": "Looks.", "endpoint": "tool.look" }]);
        let clerk = json!({ "name": "clerk", "display_name": "Clerk", "persona_prompt": "Be brief.", "tools": tools });
        std::fs::write(folder.path().join("cortex.agent.clerk.manifest.json"), clerk.to_string()).unwrap();
        let document = Document::parse(&folder.path().join("cortex.toml"), CONFIG).unwrap();
        let mut problems = Problems::default();
        let mut settings = Settings::read(&document, "test", HostOptions::default(), &mut problems).unwrap();
        document.verdict(problems).unwrap();

        let source = Source::offering(&["look", "pay", "unruled"]);
        settings.tools = Arc::new(ToolServices::new(vec![Box::new(source.clone())], Vec::new()));
        let agent_services = AgentServices::in_process(Routes::new(AgentServiceServer::new(EndlessAgents)));
        let urls = PublicUrls { issuer: "https://host.example".to_owned(), resources: vec![RESOURCE.to_owned()] };
        Self { host: settings.start(None, Some(agent_services), urls), source, _folder: folder }
    }

    pub(super) async fn sign_in(&self, subject: &str, org: u32, role: &str) -> Caller {
        let session = self.host.sessions.sign_in_with_token(&jwt(subject, org, role)).await.unwrap();
        self.host.authenticator.session_caller(&session.secret).await.unwrap().unwrap()
    }
}

pub(super) fn jwt(subject: &str, org: u32, role: &str) -> String {
    let claims: Value =
        json!({ "sub": subject, "org": org, "role": role, "exp": jsonwebtoken::get_current_timestamp() + 600 });
    jsonwebtoken::encode(&Default::default(), &claims, &jsonwebtoken::EncodingKey::from_secret(b"secret").unwrap())
        .unwrap()
}

impl Source {
    pub(super) fn offering(names: &[&str]) -> Self {
        let tool = |name: &&str| wire::Tool {
            name: (*name).to_owned(),
            input_schema_json: r#"{"type": "object", "properties": {"cents": {"type": "integer"}}}"#.to_owned(),
            read_only: *name != "pay",
            requires_approval: *name == "pay",
            ..Default::default()
        };
        let source = Self::default();
        source.state().manifest.tools = names.iter().map(tool).collect();
        source
    }

    pub(super) fn state(&self) -> MutexGuard<'_, SourceState> {
        self.0.lock().unwrap()
    }
}

#[tonic::async_trait]
impl ToolSource for Source {
    fn label(&self) -> String {
        "stand-in".to_owned()
    }

    async fn describe(&self) -> Result<wire::DescribeResponse, Status> {
        if self.state().is_frozen {
            tokio::time::sleep(std::time::Duration::from_secs(3)).await;
            return Err(Status::deadline_exceeded("frozen"));
        }
        self.state().describes += 1;
        Ok(self.state().manifest.clone())
    }

    async fn call_tool(&self, request: wire::CallToolRequest) -> Result<wire::CallToolResponse, Status> {
        self.state().calls.push(request.input_json);
        Ok(wire::CallToolResponse { output_json: "true".to_owned() })
    }
}

#[tonic::async_trait]
impl AgentService for EndlessAgents {
    type RunStream = Pending<Result<agent::RunResponse, Status>>;

    async fn describe(&self, _: Request<agent::DescribeRequest>) -> Result<Response<agent::DescribeResponse>, Status> {
        Ok(Response::new(Default::default()))
    }

    async fn run(&self, _: Request<Streaming<agent::RunRequest>>) -> Result<Response<Self::RunStream>, Status> {
        Ok(Response::new(stream::pending()))
    }
}
