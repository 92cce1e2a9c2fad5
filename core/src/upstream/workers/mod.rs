//! The client for query workers. It is the same gRPC client over a network or straight into a service in this process.
//!
//! A call goes to the healthiest worker, and of those to the least loaded. Every call only reads, so one whose worker
//! is lost is made again on another.

mod discovery;
mod worker;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use cortex_host_config::{Document, Keys, Location, Problems};
use cortex_host_proto::query::v1 as wire;
use tokio::sync::watch;
use tonic::service::Routes;
use tonic::{Code, Response, Status};

use self::worker::{Client, Health, Worker, WorkerSet};
use crate::upstream::transport::{self, ClientTls, Target};

const READINESS_TIMEOUT: Duration = Duration::from_secs(4);

/// How long to wait for the first look-up of the workers' names, and for their first health report.
const SETTLING_TIME: Duration = Duration::from_secs(2);
const SETTLING_STEP: Duration = Duration::from_millis(5);

/// A query that kills its worker must not go on to kill them all.
const MAX_ATTEMPTS: usize = 4;

/// The query workers that a gateway calls.
#[derive(Clone)]
pub struct Workers {
    workers: watch::Receiver<WorkerSet>,
    /// The round-robin counter, so that idle workers take turns.
    turn: Arc<AtomicUsize>,
}

impl Workers {
    /// A query service in this process.
    pub fn in_process(service: Routes) -> Self {
        let all = vec![Worker::in_process(transport::in_process(service))];
        Self::of(watch::channel(WorkerSet { all, is_complete: true }).1)
    }

    /// The workers at every address of these endpoints, which are `[query_service]`'s. None has to be up yet.
    pub fn remote(
        endpoints: &[String],
        keys: Option<&Keys>,
        tls: Option<&ClientTls>,
        document: &Document,
        problems: &mut Problems,
    ) -> Option<Self> {
        let targets = Target::all(endpoints, tls, document, &Location::section("query_service"), problems)?;
        let (publish, workers) = watch::channel(WorkerSet::default());
        tokio::spawn(discovery::follow(targets, keys.cloned(), publish));
        Some(Self::of(workers))
    }

    fn of(workers: watch::Receiver<WorkerSet>) -> Self {
        Self { workers, turn: Arc::default() }
    }

    /// Waits a little, until it knows the workers and their health as well as a gateway that has been running does.
    pub async fn settle(&self) {
        let is_settled = |workers: &WorkerSet| {
            workers.is_complete && workers.all.iter().all(|worker| worker.health_and_load().0 != Health::Unknown)
        };
        self.wait_until(is_settled).await;
    }

    async fn wait_until(&self, holds: impl Fn(&WorkerSet) -> bool) {
        let deadline = Instant::now() + SETTLING_TIME;
        while !holds(&self.workers.borrow()) && Instant::now() < deadline {
            tokio::time::sleep(SETTLING_STEP).await;
        }
    }

    pub(crate) async fn list_datasets(
        &self,
        request: wire::ListDatasetsRequest,
    ) -> Result<wire::ListDatasetsResponse, Status> {
        self.call(request, async |mut client: Client, request| client.list_datasets(request).await).await
    }

    pub(crate) async fn run_query(&self, request: wire::RunQueryRequest) -> Result<wire::RunQueryResponse, Status> {
        self.call(request, async |mut client: Client, request| client.run_query(request).await).await
    }

    pub(crate) async fn describe_claims(&self) -> Result<wire::DescribeClaimsResponse, Status> {
        self.call(wire::DescribeClaimsRequest {}, async |mut client: Client, request| {
            client.describe_claims(request).await
        })
        .await
    }

    /// `None` if the user's access has ended.
    pub(crate) async fn resolve_claims(&self, claims: &str) -> Result<Option<String>, Status> {
        let request = wire::ResolveClaimsRequest { claims_json: claims.to_owned() };
        Ok(self
            .call(request, async |mut client: Client, request| client.resolve_claims(request).await)
            .await?
            .claims_json)
    }

    /// Succeeds when a worker accepts the key and its database answers.
    pub async fn check_ready(&self) -> Result<(), Status> {
        let ready = self
            .call(wire::CheckReadyRequest {}, async |mut client: Client, request| client.check_ready(request).await);
        match tokio::time::timeout(READINESS_TIMEOUT, ready).await {
            Ok(answered) => answered.map(drop),
            Err(_) => Err(Status::unavailable("no worker answered in time")),
        }
    }

    async fn call<In: Clone, Out, Call>(&self, message: In, rpc: impl Fn(Client, In) -> Call) -> Result<Out, Status>
    where
        Call: Future<Output = Result<Response<Out>, Status>>,
    {
        let has_a_choice = |workers: &WorkerSet| {
            workers.is_complete || workers.all.iter().any(|worker| worker.health_and_load().0 == Health::Serving)
        };
        if !has_a_choice(&self.workers.borrow()) {
            self.wait_until(has_a_choice).await;
        }
        let (mut tried, mut failure) = (Vec::new(), None);
        while let Some((worker, is_the_last)) = self.choose(&tried, failure.as_ref()) {
            let _load = worker.take_call();
            if is_the_last {
                return rpc(worker.client(), message).await.map(Response::into_inner);
            }
            match rpc(worker.client(), message.clone()).await {
                Err(status) if another_may_do_better(&status) => {
                    tracing::debug!(cause = status.message(), "a call is made again on another worker");
                    if status.code() == Code::ResourceExhausted {
                        worker.note_shed();
                    }
                    failure = Some(status);
                }
                outcome => return outcome.map(Response::into_inner),
            }
            tried.push(Arc::clone(&worker));
        }
        Err(failure.unwrap_or_else(|| Status::unavailable("no worker has an address, or none that has one answers")))
    }

    /// Also says whether no further attempt may follow.
    ///
    /// A query that was turned away moves only to a worker that has turned none away, so overload does not multiply.
    fn choose(&self, tried: &[Arc<Worker>], failure: Option<&Status>) -> Option<(Arc<Worker>, bool)> {
        let workers = self.workers.borrow();
        let workers = Some(&workers.all).filter(|all| !all.is_empty())?;
        let was_shed = failure.is_some_and(|status| status.code() == Code::ResourceExhausted);
        let (after, before) = workers.split_at(self.turn.fetch_add(1, Ordering::Relaxed) % workers.len());
        let untried = before.iter().chain(after).filter(|worker| !tried.iter().any(|other| Arc::ptr_eq(worker, other)));
        let will_do = |health, worker: &Worker| {
            if was_shed { health == Health::Serving && !worker.is_overloaded() } else { health != Health::Silent }
        };
        let ranked = untried
            .map(|worker| (worker.health_and_load(), worker))
            .filter(|((health, _), worker)| will_do(*health, worker));
        let (_, best) = ranked.min_by_key(|(health_and_load, _)| *health_and_load)?;
        Some((Arc::clone(best), workers.len() == 1 || tried.len() + 1 == MAX_ATTEMPTS))
    }
}

/// A status with a source comes from a connection that broke. A worker may also be yet to learn a new key.
fn another_may_do_better(status: &Status) -> bool {
    std::error::Error::source(status).is_some()
        || matches!(status.code(), Code::Unavailable | Code::ResourceExhausted | Code::Unauthenticated)
}
