//! The HTTP gateway: finds out who is calling, and turns Cortex's JSON into gRPC and back.
//!
//! It holds no state between requests, and never touches the application's database.

mod body;
mod datasets;
mod identity;
mod json;
mod listen;
mod observe;
mod refusal;
mod router;
mod server;
mod tools;
mod transport;
mod workers;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use cortex_host_config::{Document, Interval, Keys, Place, Problems};
use http::HeaderName;
use serde::Deserialize;

pub use self::datasets::DatasetCall;
use self::datasets::{DatasetKey, Datasets, Unsent};
use self::identity::Identity;
pub use self::listen::{Site, serve};
pub use self::refusal::Refusal;
use self::server::Server;
use self::tools::ToolServices;
pub use self::transport::ClientTls;
pub use self::workers::Workers;

const DEFAULT_LISTEN: &str = "127.0.0.1:8080";
const DEFAULT_MAX_CONNECTIONS: NonZeroUsize = NonZeroUsize::new(4096).unwrap();
const DEFAULT_MAX_REQUESTS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();
const DEFAULT_MAX_UNSENT_BYTES: usize = 128 << 20;
const DEFAULT_HEADER_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct GatewaySettings {
    listen: Option<String>,
    dataset_key: Option<Keys>,
    dataset_key_header: Option<String>,
    server_key: Option<Keys>,
    reserved_names: Vec<String>,
    max_connections: Option<NonZeroUsize>,
    max_requests: Option<NonZeroUsize>,
    max_unsent_bytes: Option<usize>,
    header_timeout: Option<Interval>,
}

/// A gateway whose configuration has been read.
pub struct Gateway {
    listen: String,
    dataset_key: Option<DatasetKey>,
    server_key: Option<Keys>,
    identity: Option<Arc<Identity>>,
    tools: Arc<ToolServices>,
    max_connections: NonZeroUsize,
    max_requests: NonZeroUsize,
    unsent: Unsent,
    header_timeout: Duration,
}

impl Gateway {
    /// Reads `[gateway]`, `[identity]` and `[[tool_services]]`. One that comes with problems must not serve.
    pub fn configure(document: &Document, problems: &mut Problems) -> Self {
        let place = |key| Place::section("gateway").key(key);
        let settings: GatewaySettings = document.section("gateway", problems);
        let listen = settings.listen.unwrap_or_else(|| DEFAULT_LISTEN.to_owned());
        if listen.rsplit_once(':').is_none_or(|(host, port)| host.is_empty() || port.parse::<u16>().is_err()) {
            problems.add(place("listen"), format!("it must be a host and a port, like \"{DEFAULT_LISTEN}\""));
        }
        let tools = Arc::new(ToolServices::configure(document, settings.reserved_names, problems));
        let has_server_key = settings.server_key.is_some() || problems.is_unreadable(&place("server_key"));
        match (settings.dataset_key.is_some(), has_server_key) {
            (false, false) => {
                problems.add(place("dataset_key"), "set it to serve /api/datasets, or server_key to serve /api/cortex")
            }
            (false, true) if document.has("datasets") => {
                problems.note(&place("dataset_key"), "without it /api/datasets is not served")
            }
            (true, false) if !tools.is_empty() => {
                problems.note(&place("server_key"), "without it /api/cortex is not served")
            }
            _ => {}
        }

        let identity = (settings.dataset_key.is_some() || document.has("identity"))
            .then(|| Identity::new(document.section("identity", problems), document, &tools, problems));
        let identity = identity.flatten().map(Arc::new);
        let header =
            settings.dataset_key_header.and_then(|name| header_name(&name, place("dataset_key_header"), problems));
        let key_header = header.as_ref().unwrap_or(&http::header::AUTHORIZATION);
        if settings.dataset_key.is_some() && identity.as_ref().is_some_and(|identity| identity.header == key_header) {
            let message = "the dataset key comes in this header; move one of them, with gateway.dataset_key_header";
            problems.add(Place::section("identity").key("header"), message);
        }
        let dataset_key = settings.dataset_key.map(|keys| DatasetKey { keys, header });
        let header_timeout =
            interval(settings.header_timeout, DEFAULT_HEADER_TIMEOUT, 1, place("header_timeout"), problems);
        Self {
            listen,
            dataset_key,
            server_key: settings.server_key,
            identity,
            tools,
            max_connections: settings.max_connections.unwrap_or(DEFAULT_MAX_CONNECTIONS),
            max_requests: settings.max_requests.unwrap_or(DEFAULT_MAX_REQUESTS),
            unsent: Unsent::new(settings.max_unsent_bytes.unwrap_or(DEFAULT_MAX_UNSENT_BYTES)),
            header_timeout,
        }
    }

    /// Reports what only the network can tell: the faults of the tool services and of the identity provider.
    pub async fn check(&self, problems: &mut Problems) {
        let a_service_resolves_users = self.tools.check(problems).await;
        if let Some(identity) = &self.identity {
            identity.check(a_service_resolves_users, problems).await;
        }
    }

    /// Whether it serves datasets, and so has to be given [`Workers`].
    pub fn needs_workers(&self) -> bool {
        self.dataset_key.is_some()
    }

    /// The configured host and port.
    pub fn listen_address(&self) -> &str {
        &self.listen
    }

    /// Its routes, ready to be served.
    pub fn into_site(self, workers: Option<Workers>) -> Site {
        let datasets = self.dataset_key.zip(self.identity.clone()).zip(workers);
        let datasets =
            datasets.map(|((key, identity), workers)| Datasets { key, identity, workers, unsent: self.unsent });
        let server = self.server_key.map(|keys| Server { keys, tools: self.tools, identity: self.identity });
        let router = router::router(datasets, server, self.max_requests.get());
        Site { router, max_connections: self.max_connections, header_timeout: self.header_timeout }
    }
}

fn header_name(name: &str, place: Place, problems: &mut Problems) -> Option<HeaderName> {
    name.parse().map_err(|_| problems.add(place, "it is not a legal name for an HTTP header")).ok()
}

fn interval(
    set: Option<Interval>,
    default: Duration,
    max_hours: u64,
    place: Place,
    problems: &mut Problems,
) -> Duration {
    let checked = set.map(|set| set.up_to_hours(max_hours).map_err(|cause| problems.add(place, cause)));
    checked.and_then(Result::ok).unwrap_or(default)
}
