//! A tool service inside the test, which declares and answers whatever the test says, however wrong.

use std::sync::{Arc, Mutex, MutexGuard};

use cortex_host_proto::tool::v1 as wire;
use cortex_host_proto::tool::v1::tool_service_server::{ToolService, ToolServiceServer};
use tokio::net::TcpListener;
use tonic::metadata::MetadataMap;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};

#[derive(Default)]
pub(crate) struct Script {
    pub(crate) manifest: wire::DescribeResponse,
    /// The JSON that any call but `Describe` answers with.
    pub(crate) answer: String,
    pub(crate) failure: Option<Status>,
    pub(crate) is_down: bool,
    /// Each call but `Describe`.
    pub(crate) calls: Vec<(String, MetadataMap)>,
}

#[derive(Clone)]
pub(crate) struct Scripted {
    pub(crate) address: String,
    script: Arc<Mutex<Script>>,
}

type Reply<T> = Result<Response<T>, Status>;

impl Scripted {
    pub(crate) async fn start(manifest: wire::DescribeResponse) -> Self {
        Self::start_at("127.0.0.1:0", manifest).await
    }

    pub(crate) async fn start_at(address: &str, manifest: wire::DescribeResponse) -> Self {
        let listener = TcpListener::bind(address).await.unwrap();
        let script = Arc::new(Mutex::new(Script { manifest, ..Script::default() }));
        let service = Self { address: listener.local_addr().unwrap().to_string(), script };
        let server = tonic::transport::Server::builder().add_service(ToolServiceServer::new(service.clone()));
        tokio::spawn(server.serve_with_incoming(TcpIncoming::from(listener)));
        service
    }

    pub(crate) fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap()
    }

    fn answer<In: std::fmt::Debug, Out>(&self, request: &Request<In>, with: impl FnOnce(String) -> Out) -> Reply<Out> {
        let mut script = self.script();
        script.calls.push((format!("{:?}", request.get_ref()), request.metadata().clone()));
        let failure = script.failure.clone().or_else(|| script.is_down.then(|| Status::unavailable("down")));
        failure.map_or_else(|| Ok(Response::new(with(script.answer.clone()))), Err)
    }
}

#[tonic::async_trait]
impl ToolService for Scripted {
    async fn describe(&self, _: Request<wire::DescribeRequest>) -> Reply<wire::DescribeResponse> {
        let script = self.script();
        if script.is_down { Err(Status::unavailable("down")) } else { Ok(Response::new(script.manifest.clone())) }
    }

    async fn resolve_variables(
        &self,
        request: Request<wire::ResolveVariablesRequest>,
    ) -> Reply<wire::ResolveVariablesResponse> {
        self.answer(&request, |values_json| wire::ResolveVariablesResponse { values_json })
    }

    async fn call_tool(&self, request: Request<wire::CallToolRequest>) -> Reply<wire::CallToolResponse> {
        self.answer(&request, |output_json| wire::CallToolResponse { output_json })
    }

    async fn verify_token(&self, request: Request<wire::VerifyTokenRequest>) -> Reply<wire::VerifyTokenResponse> {
        self.answer(&request, |claims_json| wire::VerifyTokenResponse { subject: "anyone".to_owned(), claims_json })
    }

    async fn notify_approval_requested(
        &self,
        request: Request<wire::NotifyApprovalRequestedRequest>,
    ) -> Reply<wire::NotifyApprovalRequestedResponse> {
        self.answer(&request, |_| wire::NotifyApprovalRequestedResponse {})
    }

    async fn resolve_user(&self, request: Request<wire::ResolveUserRequest>) -> Reply<wire::ResolveUserResponse> {
        self.answer(&request, |claims_json| wire::ResolveUserResponse { claims_json })
    }

    async fn resolve_subject(
        &self,
        request: Request<wire::ResolveSubjectRequest>,
    ) -> Reply<wire::ResolveSubjectResponse> {
        self.answer(&request, |claims_json| wire::ResolveSubjectResponse { claims_json })
    }
}
