//! The client for agent services. It is the same gRPC client over a network or straight into a service in this process.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use cortex_host_config::{Document, Keys, Location, Problems};
use cortex_host_proto::agent::v1 as wire;
use cortex_host_proto::agent::v1::agent_service_client::AgentServiceClient;
use cortex_host_proto::agent::v1::run_request::Step;
use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;
use tonic::service::Routes;
use tonic::{Code, Status, Streaming};

use super::transport::{self, ClientTls, Target, Transport};

const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(2);
const START_TIMEOUT: Duration = Duration::from_secs(15);
const PING_INTERVAL: Duration = Duration::from_secs(10);

/// The agent services that a gateway calls.
#[derive(Clone)]
pub struct AgentServices {
    all: Arc<[Service]>,
    /// The round-robin counter.
    turn: Arc<AtomicUsize>,
}

enum Service {
    InProcess(Transport),
    Remote(Box<Target>, Option<Keys>),
}

/// A run that has begun. Dropping it kills the run.
pub(crate) struct RunStream {
    pub(crate) results: mpsc::Sender<wire::ToolResult>,
    pub(crate) events: Streaming<wire::RunResponse>,
}

impl AgentServices {
    /// An agent service in this process.
    pub fn in_process(service: Routes) -> Self {
        Self { all: Arc::new([Service::InProcess(transport::in_process(service))]), turn: Arc::default() }
    }

    /// The services at these endpoints, which are `[agent_service]`'s. None has to be up yet.
    pub fn remote(
        endpoints: &[String],
        keys: Option<&Keys>,
        tls: Option<&ClientTls>,
        document: &Document,
        problems: &mut Problems,
    ) -> Option<Self> {
        let targets = Target::all(endpoints, tls, document, &Location::section("agent_service"), problems)?;
        let all = targets.into_iter().map(|target| Service::Remote(Box::new(target), keys.cloned())).collect();
        Some(Self { all, turn: Arc::default() })
    }

    /// Succeeds when a service accepts the key and can run agents.
    pub async fn check_ready(&self) -> Result<(), Status> {
        match self.describe().await?.obstacle {
            none if none.is_empty() => Ok(()),
            obstacle => Err(Status::failed_precondition(obstacle)),
        }
    }

    pub(crate) async fn describe(&self) -> Result<wire::DescribeResponse, Status> {
        let describe =
            |mut client: AgentServiceClient<_>| async move { client.describe(wire::DescribeRequest {}).await };
        Ok(self.call(DESCRIBE_TIMEOUT, describe).await?.into_inner())
    }

    pub(crate) async fn start(&self, start: wire::Start) -> Result<RunStream, Status> {
        let run = |mut client: AgentServiceClient<_>| {
            let (results, mut to_send) = mpsc::channel(1);
            let later = stream::poll_fn(move |context| to_send.poll_recv(context)).map(Step::ToolResult);
            let steps = stream::iter([Step::Start(start.clone())]).chain(later);
            let requests = steps.map(|step| wire::RunRequest { step: Some(step) });
            async move { Ok(RunStream { results, events: client.run(requests).await?.into_inner() }) }
        };
        self.call(START_TIMEOUT, run).await
    }

    /// Skips a service that is down or full. No tool has run by then, so nothing happens twice.
    async fn call<T, Answer: Future<Output = Result<T, Status>>>(
        &self,
        timeout: Duration,
        call: impl Fn(AgentServiceClient<Transport>) -> Answer,
    ) -> Result<T, Status> {
        let (first, count) = (self.turn.fetch_add(1, Ordering::Relaxed), self.all.len());
        let mut outcome = Err(Status::unavailable("there is no agent service"));
        for step in 0..count {
            let client = AgentServiceClient::new(self.all[(first % count + step) % count].transport());
            let late = |_| Err(Status::unavailable("the agent service did not answer in time"));
            outcome = tokio::time::timeout(timeout, call(client)).await.unwrap_or_else(late);
            if !outcome
                .as_ref()
                .is_err_and(|status| matches!(status.code(), Code::Unavailable | Code::ResourceExhausted))
            {
                break;
            }
        }
        outcome
    }
}

impl Service {
    /// Runs are few and long. A connection for each lets any balancer in between spread them.
    fn transport(&self) -> Transport {
        match self {
            Self::InProcess(transport) => transport.clone(),
            Self::Remote(target, keys) => {
                let channel = target.endpoint().clone().http2_keep_alive_interval(PING_INTERVAL).connect_lazy();
                transport::over_network(channel, (target.host(), target.port()), keys.as_ref())
            }
        }
    }
}
