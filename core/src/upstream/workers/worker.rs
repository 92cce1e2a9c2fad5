//! One worker: its connection, its load, and its health as gRPC's health service and the connection itself tell it.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use cortex_host_config::Keys;
use cortex_host_proto::query::v1::query_service_client::QueryServiceClient;
use cortex_host_proto::query::v1::query_service_server::SERVICE_NAME;
use cortex_host_telemetry::Gauge;
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};
use tonic::Status;
use tonic::transport::Channel;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use crate::upstream::transport::{self, Target, Transport};

/// A frozen worker's calls fail, and are made again elsewhere, after at most the sum of these.
const PING_INTERVAL: Duration = Duration::from_millis(500);
const PING_TIMEOUT: Duration = Duration::from_secs(2);

/// A worker that has not given its health by now gets no call until it does.
const HEALTH_TIMEOUT: Duration = Duration::from_secs(1);
const WATCH_AGAIN_AFTER: Duration = Duration::from_millis(250);

/// How long a worker counts as overloaded after it has turned a query away.
const OVERLOAD_MEMORY: Duration = Duration::from_secs(2);

static WORKERS: Gauge = Gauge::named("cortex.workers");

pub(super) type Client = QueryServiceClient<Transport>;

/// From best to worst. All but the last answer or fail at once, so they are worth a try when there is no better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Health {
    Serving,
    Unknown,
    NotServing,
    Unreachable,
    Silent,
}

/// The workers that are known now.
#[derive(Default)]
pub(super) struct WorkerSet {
    pub(super) all: Vec<Arc<Worker>>,
    /// Whether every name has been looked up once.
    pub(super) is_complete: bool,
}

pub(super) struct Worker {
    client: Client,
    calls: AtomicUsize,
    health: Arc<Mutex<Health>>,
    watcher: Option<AbortHandle>,
    last_shed: Mutex<Option<Instant>>,
}

/// Counts towards a worker's load until it is dropped.
pub(super) struct LoadGuard<'a>(&'a AtomicUsize);

impl Worker {
    pub(super) fn in_process(transport: Transport) -> Arc<Self> {
        Self::new(transport, Arc::new(Mutex::new(Health::Serving)), None)
    }

    pub(super) fn at(address: SocketAddr, target: &Target, keys: Option<&Keys>) -> Result<Arc<Self>, String> {
        let endpoint =
            target.endpoint_at(address)?.http2_keep_alive_interval(PING_INTERVAL).keep_alive_timeout(PING_TIMEOUT);
        let (channel, health) = (endpoint.connect_lazy(), Arc::new(Mutex::new(Health::Unknown)));
        let watcher = tokio::spawn(watch(channel.clone(), address, Arc::clone(&health))).abort_handle();
        let transport = transport::over_network(channel, (&address.ip().to_string(), address.port()), keys);
        Ok(Self::new(transport, health, Some(watcher)))
    }

    fn new(transport: Transport, health: Arc<Mutex<Health>>, watcher: Option<AbortHandle>) -> Arc<Self> {
        // The worker caps its answers.
        let client = Client::new(transport).max_decoding_message_size(usize::MAX);
        Arc::new(Self { client, calls: AtomicUsize::new(0), health, watcher, last_shed: Mutex::default() })
    }

    pub(super) fn client(&self) -> Client {
        self.client.clone()
    }

    /// Lower is better.
    pub(super) fn health_and_load(&self) -> (Health, usize) {
        (*self.health.lock().unwrap_or_else(PoisonError::into_inner), self.calls.load(Ordering::Relaxed))
    }

    pub(super) fn note_shed(&self) {
        *self.last_shed.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
    }

    pub(super) fn is_overloaded(&self) -> bool {
        self.last_shed.lock().unwrap_or_else(PoisonError::into_inner).is_some_and(|at| at.elapsed() < OVERLOAD_MEMORY)
    }

    pub(super) fn take_call(&self) -> LoadGuard<'_> {
        self.calls.fetch_add(1, Ordering::Relaxed);
        LoadGuard(&self.calls)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.watcher.iter().for_each(AbortHandle::abort);
    }
}

impl Drop for LoadGuard<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

async fn watch(channel: Channel, address: SocketAddr, shared: Arc<Mutex<Health>>) {
    let mut _counted = None;
    let mut set = |health: Health, cause: Option<&Status>| {
        if std::mem::replace(&mut *shared.lock().unwrap_or_else(PoisonError::into_inner), health) != health {
            _counted = Some(WORKERS.hold(1, &[("cortex.worker.state", health.name())]));
            let cause = cause.map(|status| transport::root_cause(status).to_string());
            tracing::info!(%address, cause, "a worker is {}", health.name());
        }
    };
    let mut client = HealthClient::new(channel);
    loop {
        let mut opening = Box::pin(client.watch(HealthCheckRequest { service: SERVICE_NAME.to_owned() }));
        let (opened, was_prompt) = match timeout(HEALTH_TIMEOUT, &mut opening).await {
            Ok(opened) => (opened, true),
            Err(_) => {
                set(Health::Silent, None);
                (opening.await, false)
            }
        };
        match opened.map(tonic::Response::into_inner) {
            Ok(mut statuses) => loop {
                match statuses.message().await {
                    Ok(Some(said)) if said.status() == ServingStatus::Serving => set(Health::Serving, None),
                    Ok(Some(_)) => set(Health::NotServing, None),
                    // It has died or frozen, and the next attempt tells which.
                    Err(broken) => break set(Health::Silent, Some(&broken)),
                    Ok(None) => break set(Health::NotServing, None),
                }
            },
            Err(refused) if was_prompt => set(Health::Unreachable, Some(&refused)),
            Err(_) => {}
        }
        sleep(WATCH_AGAIN_AFTER).await;
    }
}

impl Health {
    fn name(self) -> &'static str {
        match self {
            Self::Serving => "serving",
            Self::Unknown => "unknown",
            Self::NotServing => "not serving",
            Self::Unreachable => "unreachable",
            Self::Silent => "silent",
        }
    }
}
