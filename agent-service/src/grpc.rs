//! `cortex.agent.v1.AgentService`.

use std::sync::Arc;
use std::time::Duration;

use cortex_host_config::Keys;
use cortex_host_proto::agent::v1 as wire;
use cortex_host_proto::agent::v1::agent_service_server::{AgentService as Rpc, AgentServiceServer};
use cortex_host_telemetry::{Gauge, TracedServer, in_current_trace};
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use tokio::sync::mpsc;
use tonic::service::Routes;
use tonic::service::interceptor::InterceptedService;
use tonic::{Request, Response, Status, Streaming};

use crate::AgentService;
use crate::process::NotStarted;
use crate::run::{Plan, Run};

const MAX_REQUEST_BYTES: usize = 8 << 20;
const START_TIMEOUT: Duration = Duration::from_secs(10);

const NO_MODEL: &str = "This host has no model. Its operator must set [model] in the configuration.";
const NO_SANDBOX: &str = "Agents cannot be sandboxed on this host, so they do not run. Its log says why.";

static RUNS: Gauge = Gauge::named("cortex.agent.runs");

pub(crate) fn routes(service: AgentService, keys: Option<Keys>) -> Routes {
    let authenticate = move |request: Request<()>| {
        let offered = request.metadata().get("authorization").map_or(&[][..], |value| value.as_bytes());
        match keys.as_ref().is_none_or(|keys| keys.accept_bearer(offered)) {
            true => Ok(request),
            false => Err(Status::unauthenticated("The agent service's key is wrong or missing.")),
        }
    };
    let server = AgentServiceServer::new(service).max_decoding_message_size(MAX_REQUEST_BYTES);
    Routes::new(TracedServer(InterceptedService::new(server, authenticate))).prepare()
}

#[tonic::async_trait]
impl Rpc for AgentService {
    type RunStream = BoxStream<'static, Result<wire::RunResponse, Status>>;

    async fn describe(&self, _: Request<wire::DescribeRequest>) -> Result<Response<wire::DescribeResponse>, Status> {
        let obstacle = if self.models.is_none() {
            NO_MODEL
        } else if self.is_launchable {
            ""
        } else {
            NO_SANDBOX
        };
        let models = self.models.iter().flat_map(|models| models.names()).collect();
        Ok(Response::new(wire::DescribeResponse { models, obstacle: obstacle.to_owned() }))
    }

    async fn run(&self, request: Request<Streaming<wire::RunRequest>>) -> Result<Response<Self::RunStream>, Status> {
        let models = self.models.as_ref().ok_or_else(|| Status::failed_precondition(NO_MODEL))?;
        let mut steps = request.into_inner();
        let first = tokio::time::timeout(START_TIMEOUT, steps.message()).await.unwrap_or(Ok(None))?;
        let Some(wire::run_request::Step::Start(start)) = first.and_then(|first| first.step) else {
            return Err(Status::invalid_argument("The first request must be a Start."));
        };
        let plan = Plan::new(start, models)?;
        let permit = Arc::clone(&self.run_permits).try_acquire_owned();
        let permit = permit.map_err(|_| Status::resource_exhausted("Too many runs are in progress."))?;
        let mut child = self.launcher.launch().await.map_err(|fault| {
            tracing::error!("{fault}");
            match fault {
                NotStarted::Unconfined(_) => Status::failed_precondition(NO_SANDBOX),
                NotStarted::Failed(_) => Status::unavailable("An agent's process cannot be started."),
            }
        })?;

        let (events, mut to_send) = mpsc::channel(4);
        tokio::spawn(in_current_trace(async move {
            let counted = RUNS.hold(1, &[]);
            let outcome = Run::new(plan, steps, events.clone()).run_to_end(&mut child).await;
            // Whoever hears of the end can count on the process, the folder and the permit being gone.
            child.end().await;
            drop((permit, counted));
            let _ = events.send(wire::run_response::Event::Outcome(outcome)).await;
        }));
        let events = stream::poll_fn(move |context| to_send.poll_recv(context));
        Ok(Response::new(events.map(|event| Ok(wire::RunResponse { event: Some(event) })).boxed()))
    }
}
