//! One tool service: its connection, and calls to it under a deadline. No call is ever repeated.

use std::sync::{PoisonError, RwLock};
use std::time::Duration;

use cortex_host_config::claims::RequireSettings;
use cortex_host_config::{Document, Interval, Keys};
use cortex_host_proto::tool::v1::tool_service_client::ToolServiceClient;
use cortex_host_proto::tool::v1::{DescribeRequest, DescribeResponse};
use serde::Deserialize;
use tokio::time::{Instant, timeout_at};
use tonic::{Code, Request, Response, Status};

use crate::transport::{self, ClientTls, Target, Transport};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_ANSWER_BYTES: usize = 16 << 20;

pub(super) type Client = ToolServiceClient<Transport>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ServiceSettings {
    endpoint: Option<String>,
    key: Option<Keys>,
    timeout: Option<Interval>,
    tls: Option<ClientTls>,
    pub(super) public: Option<bool>,
    pub(super) require: Option<RequireSettings>,
}

pub(crate) struct Service {
    target: Target,
    pub(super) keys: Option<Keys>,
    timeout: Duration,
    client: RwLock<Client>,
}

impl Service {
    /// Fails with the key at fault and why.
    pub(super) fn new(settings: ServiceSettings, document: &Document) -> Result<Self, (&'static str, String)> {
        let address = settings.endpoint.ok_or(("endpoint", "this key is required".to_owned()))?;
        let target = Target::new(&address, settings.tls.as_ref(), document);
        let target = target.map_err(|(key, cause)| (key.unwrap_or("endpoint"), cause))?;
        let timeout = settings.timeout.unwrap_or(Interval(DEFAULT_TIMEOUT)).up_to_hours(24);
        let timeout = timeout.map_err(|cause| ("timeout", cause))?;
        let client = RwLock::new(connect(&target, settings.key.as_ref()));
        Ok(Self { target, keys: settings.key, timeout, client })
    }

    pub(super) fn address(&self) -> String {
        self.target.endpoint().uri().authority().map(ToString::to_string).unwrap_or_default()
    }

    pub(super) async fn describe(&self) -> Result<DescribeResponse, Status> {
        let described = describe(self.client()).await;
        // The connection may be dead. Pings would tell sooner, but Go's and Java's servers hang up on frequent ones.
        if described.as_ref().is_err_and(|status| status.code() == Code::DeadlineExceeded) {
            *self.client.write().unwrap_or_else(PoisonError::into_inner) = connect(&self.target, self.keys.as_ref());
        }
        described
    }

    pub(super) async fn describe_without_key(&self) -> Result<DescribeResponse, Status> {
        describe(connect(&self.target, None)).await
    }

    /// Makes one call. If this future is dropped, the service sees the call cancelled.
    pub(super) async fn call<In, Out, Call>(
        &self,
        message: In,
        rpc: impl FnOnce(Client, Request<In>) -> Call,
    ) -> Result<Out, Status>
    where
        Call: Future<Output = Result<Response<Out>, Status>>,
    {
        within(self.timeout, message, |request| rpc(self.client(), request)).await
    }

    fn client(&self) -> Client {
        self.client.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

fn connect(target: &Target, keys: Option<&Keys>) -> Client {
    Client::new(transport::over_network(target.endpoint().connect_lazy(), (target.host(), target.port()), keys))
        .max_decoding_message_size(MAX_ANSWER_BYTES)
}

async fn describe(mut client: Client) -> Result<DescribeResponse, Status> {
    within(DESCRIBE_TIMEOUT, DescribeRequest {}, |request| client.describe(request)).await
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
