//! The HTTP gateway. Each handler decodes a request, calls `cortex-host-core`, and encodes the answer.
//!
//! It decides nothing about who may do what, and reaches no database, store or service by itself.

mod console;
mod cortex;
mod http;
mod mcp;
mod oauth;
mod paths;
mod state;

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use ::http::HeaderName;
use ::http::header::AUTHORIZATION;
use cortex_host_config::{Document, Interval, Keys, Location, Problems};
use cortex_host_core::oauth::PublicUrls;
use cortex_host_core::upstream::{AgentServices, Workers};
use cortex_host_core::{HostOptions, Settings};
use serde::Deserialize;

use self::cortex::{DatasetKey, DatasetRoutes, ServerRoutes};
use self::http::address::AddressSettings;
pub use self::http::listen::{ServedRoutes, serve};
use self::http::response_budget::ResponseBudget;
use self::paths::McpPaths;
use self::state::AppState;

const DEFAULT_LISTEN: &str = "127.0.0.1:8080";
const DEFAULT_MAX_CONNECTIONS: NonZeroUsize = NonZeroUsize::new(4096).unwrap();
const DEFAULT_MAX_REQUESTS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();
const DEFAULT_MAX_UNSENT_BYTES: usize = 128 << 20;
const DEFAULT_HEADER_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct GatewaySettings {
    listen: Option<String>,
    public_url: Option<String>,
    allowed_hosts: Vec<String>,
    allowed_origins: Vec<String>,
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
    /// The settings of the application behind it.
    pub core: Settings,
    project: String,
    listen: String,
    address: AddressSettings,
    needs_workers: bool,
    dataset_key: Option<DatasetKey>,
    server_key: Option<Keys>,
    sample_users: Vec<(String, String)>,
    max_connections: NonZeroUsize,
    max_requests: NonZeroUsize,
    max_unsent_bytes: usize,
    header_timeout: Duration,
}

impl Gateway {
    /// Reads the gateway's sections. One that comes with problems must not serve.
    ///
    /// `has_datasets` is whether the configuration has datasets of its own, or workers.
    pub fn configure(document: &Document, project: &str, has_datasets: bool, problems: &mut Problems) -> Option<Self> {
        let location = |key| Location::section("gateway").key(key);
        let settings: GatewaySettings = document.section("gateway", problems);
        let listen = settings.listen.clone().unwrap_or_else(|| DEFAULT_LISTEN.to_owned());
        if listen.rsplit_once(':').is_none_or(|(host, port)| host.is_empty() || port.parse::<u16>().is_err()) {
            problems.add(location("listen"), format!("it must be a host and a port, like \"{DEFAULT_LISTEN}\""));
        }
        let options = HostOptions {
            has_datasets,
            has_dataset_key: settings.dataset_key.is_some(),
            reserved_names: settings.reserved_names.clone(),
        };
        let GatewaySettings { public_url, allowed_hosts, allowed_origins, .. } = &settings;
        let address = AddressSettings::new(public_url.as_deref(), allowed_hosts, allowed_origins, problems);
        let header_timeout = Interval::checked_or(
            settings.header_timeout,
            DEFAULT_HEADER_TIMEOUT,
            1,
            location("header_timeout"),
            problems,
        );
        let core = Settings::read(document, project, options, problems)?;

        let has_server_key = settings.server_key.is_some() || problems.is_unreadable(&location("server_key"));
        let asks_for_mcp = core.serves_people() && ["identity", "sign_in", "mcp"].iter().any(|name| document.has(name));
        if settings.dataset_key.is_none() && !has_server_key && !asks_for_mcp {
            let message = "set it to serve /api/datasets, server_key to serve /api/cortex, or [identity] to serve MCP";
            problems.add(location("dataset_key"), message);
        } else if settings.dataset_key.is_none() && has_datasets {
            problems.note(&location("dataset_key"), "without it /api/datasets is not served");
        }
        if !has_server_key && core.has_tools() {
            problems.note(&location("server_key"), "without it /api/cortex is not served");
        }
        if core.serves_people()
            && public_url.is_none()
            && listen.parse().is_ok_and(|on: SocketAddr| on.ip().is_unspecified())
        {
            problems.note(&location("public_url"), "without it MCP clients can sign in from this machine alone");
        }

        let header = settings.dataset_key_header.and_then(|name| {
            let illegal = |_| problems.add(location("dataset_key_header"), "it is not a legal name for an HTTP header");
            name.parse::<HeaderName>().map_err(illegal).ok()
        });
        if settings.dataset_key.is_some()
            && core.token_header() == Some(header.as_ref().unwrap_or(&AUTHORIZATION).as_str())
        {
            let message = "the dataset key comes in this header; move one of them, with gateway.dataset_key_header";
            problems.add(Location::section("identity").key("header"), message);
        }
        Some(Self {
            needs_workers: settings.dataset_key.is_some() || (core.serves_people() && has_datasets),
            core,
            project: project.to_owned(),
            listen,
            address,
            dataset_key: settings.dataset_key.map(|keys| DatasetKey { keys, header }),
            server_key: settings.server_key,
            sample_users: Vec::new(),
            max_connections: settings.max_connections.unwrap_or(DEFAULT_MAX_CONNECTIONS),
            max_requests: settings.max_requests.unwrap_or(DEFAULT_MAX_REQUESTS),
            max_unsent_bytes: settings.max_unsent_bytes.unwrap_or(DEFAULT_MAX_UNSENT_BYTES),
            header_timeout,
        })
    }

    /// Lets anyone sign in as these users, each a name and an end-user token. It is for the demo.
    pub fn offer_sample_users(&mut self, users: &[(String, String)]) {
        self.sample_users = users.to_vec();
    }

    /// Whether it serves agents, and so has to be given [`AgentServices`].
    pub fn needs_agent_services(&self) -> bool {
        self.core.has_agents()
    }

    /// Whether it serves datasets, and so has to be given [`Workers`].
    pub fn needs_workers(&self) -> bool {
        self.needs_workers
    }

    /// The configured host and port.
    pub fn listen_address(&self) -> &str {
        &self.listen
    }

    /// Starts the application, and returns its routes. `bound` is the address that `listen` was resolved to.
    pub fn into_site(
        self,
        workers: Option<Workers>,
        agent_services: Option<AgentServices>,
        listen: &str,
        bound: SocketAddr,
    ) -> ServedRoutes {
        let address = self.address.at(listen, bound);
        let mcp_paths = McpPaths::new(&self.project, self.core.has_agents());
        let urls = PublicUrls {
            issuer: address.url.clone(),
            resources: mcp_paths.all().map(|path| address.of(path)).collect(),
        };
        let token_header = self.core.token_header().and_then(|name| name.parse().ok());
        let serves_people = self.core.serves_people();
        let host = Arc::new(self.core.start(workers, agent_services, urls));
        let budget = ResponseBudget::new(self.max_unsent_bytes);

        let mut protocols = Vec::new();
        if let Some((key, token_header)) = self.dataset_key.zip(token_header) {
            protocols.push(
                DatasetRoutes { key, token_header, host: Arc::clone(&host), budget: budget.clone() }.into_router(),
            );
        }
        if let Some(keys) = self.server_key {
            protocols.push(ServerRoutes { keys, host: Arc::clone(&host) }.into_router());
        }
        if serves_people {
            let Self { project, sample_users, .. } = self;
            let state =
                Arc::new(AppState { host: Arc::clone(&host), project, address, mcp_paths, budget, sample_users });
            protocols.extend([mcp::routes(&state), oauth::routes(&state), console::routes(&state)]);
        }
        let router = http::router::router(protocols, host.datasets.clone(), self.max_requests.get());
        ServedRoutes { router, max_connections: self.max_connections, header_timeout: self.header_timeout, host }
    }
}
