//! A tool service that speaks `cortex.tool.v1`: its connection, and calls to it under a deadline.

use std::sync::{PoisonError, RwLock};
use std::time::Duration;

use cortex_host_config::{Document, Interval, Keys};
use cortex_host_proto::tool::v1 as wire;
use cortex_host_proto::tool::v1::tool_service_client::ToolServiceClient;
use tokio::time::{Instant, timeout_at};
use tonic::{Code, Request, Response, Status};

use super::source::{SourceSettings, ToolSource};
use crate::upstream::transport::{self, Target, Transport};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_ANSWER_BYTES: usize = 16 << 20;

type Client = ToolServiceClient<Transport>;

pub(super) struct CortexSource {
    target: Target,
    keys: Option<Keys>,
    timeout: Duration,
    client: RwLock<Client>,
}

impl CortexSource {
    /// Fails with the key at fault and why.
    pub(super) fn new(settings: &SourceSettings, document: &Document) -> Result<Self, (&'static str, String)> {
        let address = settings.endpoint.as_ref().ok_or(("endpoint", "this key is required".to_owned()))?;
        let target = Target::new(address, settings.tls.as_ref(), document);
        let target = target.map_err(|(key, cause)| (key.unwrap_or("endpoint"), cause))?;
        let timeout = settings.timeout.unwrap_or(Interval(DEFAULT_TIMEOUT)).up_to_hours(24);
        let timeout = timeout.map_err(|cause| ("timeout", cause))?;
        let client = RwLock::new(connect(&target, settings.key.as_ref()));
        Ok(Self { target, keys: settings.key.clone(), timeout, client })
    }

    fn client(&self) -> Client {
        self.client.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

#[tonic::async_trait]
impl ToolSource for CortexSource {
    fn label(&self) -> String {
        self.target.endpoint().uri().authority().map(ToString::to_string).unwrap_or_default()
    }

    async fn describe(&self) -> Result<wire::DescribeResponse, Status> {
        let described = describe(self.client()).await;
        // The connection may be dead. Pings would tell sooner, but Go's and Java's servers hang up on frequent ones.
        if described.as_ref().is_err_and(|status| status.code() == Code::DeadlineExceeded) {
            *self.client.write().unwrap_or_else(PoisonError::into_inner) = connect(&self.target, self.keys.as_ref());
        }
        described
    }

    async fn call_tool(&self, request: wire::CallToolRequest) -> Result<wire::CallToolResponse, Status> {
        let mut client = self.client();
        within(self.timeout, request, |request| client.call_tool(request)).await
    }

    async fn resolve_variables(
        &self,
        request: wire::ResolveVariablesRequest,
    ) -> Result<wire::ResolveVariablesResponse, Status> {
        let mut client = self.client();
        within(self.timeout, request, |request| client.resolve_variables(request)).await
    }

    async fn verify_token(&self, request: wire::VerifyTokenRequest) -> Result<wire::VerifyTokenResponse, Status> {
        let mut client = self.client();
        within(self.timeout, request, |request| client.verify_token(request)).await
    }

    async fn resolve_user(&self, request: wire::ResolveUserRequest) -> Result<wire::ResolveUserResponse, Status> {
        let mut client = self.client();
        within(self.timeout, request, |request| client.resolve_user(request)).await
    }

    async fn resolve_subject(
        &self,
        request: wire::ResolveSubjectRequest,
    ) -> Result<wire::ResolveSubjectResponse, Status> {
        let mut client = self.client();
        within(self.timeout, request, |request| client.resolve_subject(request)).await
    }

    async fn notify_approval_requested(
        &self,
        request: wire::NotifyApprovalRequestedRequest,
    ) -> Result<wire::NotifyApprovalRequestedResponse, Status> {
        let mut client = self.client();
        within(self.timeout, request, |request| client.notify_approval_requested(request)).await
    }

    async fn check(&self) -> Vec<String> {
        let is_open = self.keys.is_some() && describe(connect(&self.target, None)).await.is_ok();
        is_open.then(|| "it answers a caller who has no key".to_owned()).into_iter().collect()
    }
}

fn connect(target: &Target, keys: Option<&Keys>) -> Client {
    Client::new(transport::over_network(target.endpoint().connect_lazy(), (target.host(), target.port()), keys))
        .max_decoding_message_size(MAX_ANSWER_BYTES)
}

async fn describe(mut client: Client) -> Result<wire::DescribeResponse, Status> {
    within(DESCRIBE_TIMEOUT, wire::DescribeRequest {}, |request| client.describe(request)).await
}

async fn within<In, Out, Call>(
    timeout: Duration,
    message: In,
    rpc: impl FnOnce(Request<In>) -> Call,
) -> Result<Out, Status>
where
    Call: Future<Output = Result<Response<Out>, Status>>,
{
    let (mut request, deadline) = (Request::new(message), Instant::now() + timeout);
    request.set_timeout(timeout);
    match timeout_at(deadline, rpc(request)).await {
        Ok(Ok(response)) => Ok(response.into_inner()),
        // At the deadline each library ends the call in a way of its own.
        Ok(Err(status)) if Instant::now() < deadline => Err(status),
        _ => Err(Status::deadline_exceeded(format!("it did not answer within {timeout:?}"))),
    }
}
