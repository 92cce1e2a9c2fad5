//! The HTTP gateway: finds out who is calling, and turns Cortex's JSON and MCP into gRPC and back.
//!
//! What it keeps between requests is in the ops store. It never touches the application's database.

mod agents;
mod approval;
mod body;
mod calls;
mod console;
mod datasets;
mod fetch;
mod for_models;
mod form;
mod identity;
mod json;
mod listen;
mod mcp;
mod oauth;
mod observe;
mod people;
mod portal;
mod refusal;
mod router;
mod server;
mod text;
mod tools;
mod transport;
mod workers;

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use cortex_host_config::claims::DeclaredClaims;
use cortex_host_config::{Document, Interval, Keys, Place, Problems};
use cortex_host_ops::Ops;
use http::HeaderName;
use serde::Deserialize;
use tokio::sync::watch;

pub use self::agents::AgentServices;
use self::agents::Agents;
use self::calls::Calls;
pub use self::datasets::DatasetCall;
use self::datasets::{DatasetKey, Datasets, Unsent};
use self::identity::Identity;
pub use self::identity::terms;
pub use self::listen::{Site, serve};
use self::people::{People, TenancySettings, Tenants};
use self::portal::{Naming, Portal};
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
    project: String,
    listen: String,
    naming: Naming,
    portal: Option<portal::Settings>,
    agents: Option<agents::Settings>,
    tenancy: TenancySettings,
    needs_workers: bool,
    ops: Ops,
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
    /// Reads the gateway's sections. One that comes with problems must not serve.
    ///
    /// `has_datasets` is whether the configuration has datasets of its own, or workers.
    pub fn configure(document: &Document, project: &str, has_datasets: bool, problems: &mut Problems) -> Option<Self> {
        let place = |key| Place::section("gateway").key(key);
        let settings: GatewaySettings = document.section("gateway", problems);
        let listen = settings.listen.clone().unwrap_or_else(|| DEFAULT_LISTEN.to_owned());
        if listen.rsplit_once(':').is_none_or(|(host, port)| host.is_empty() || port.parse::<u16>().is_err()) {
            problems.add(place("listen"), format!("it must be a host and a port, like \"{DEFAULT_LISTEN}\""));
        }
        let claims = DeclaredClaims::new(document.section("claims", problems), problems);
        let tools = Arc::new(ToolServices::configure(document, settings.reserved_names.clone(), &claims, problems));
        let has_server_key = settings.server_key.is_some() || problems.is_unreadable(&place("server_key"));
        let portal = portal::Settings::read(document, &claims, problems);
        let agents = agents::Settings::read(document, problems);
        if agents.is_some() && portal.is_none() {
            problems.note(
                &Place::section("mcp").key("enabled"),
                "agents are reached through MCP and the console, so none is served",
            );
        }
        let has_cortex = settings.dataset_key.is_some() || has_server_key;
        if !has_cortex && (portal.is_none() || !["identity", "sign_in", "mcp"].iter().any(|name| document.has(name))) {
            let message = "set it to serve /api/datasets, server_key to serve /api/cortex, or [identity] to serve MCP";
            problems.add(place("dataset_key"), message);
        } else if settings.dataset_key.is_none() && has_datasets {
            problems.note(&place("dataset_key"), "without it /api/datasets is not served");
        }
        if !has_server_key && !tools.is_empty() {
            problems.note(&place("server_key"), "without it /api/cortex is not served");
        }
        let GatewaySettings { public_url, allowed_hosts, allowed_origins, .. } = &settings;
        let naming = Naming::new(public_url.as_deref(), allowed_hosts, allowed_origins, problems);
        if portal.is_some()
            && public_url.is_none()
            && listen.parse().is_ok_and(|on: SocketAddr| on.ip().is_unspecified())
        {
            problems.note(&place("public_url"), "without it MCP clients can sign in from this machine alone");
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
        let verifies_tokens = identity.as_ref().is_some_and(|identity| identity.verifies());
        let signs_in = portal.as_ref().is_some_and(|portal| portal.provider.is_some() || verifies_tokens);
        let tenancy =
            TenancySettings::read(document, &claims, signs_in && !has_datasets && dataset_key.is_none(), problems);
        Some(Self {
            tenancy,
            project: project.to_owned(),
            needs_workers: dataset_key.is_some() || (portal.is_some() && has_datasets),
            ops: Ops::configure(document, project, problems)?,
            naming,
            agents: agents.filter(|_| portal.is_some()),
            portal,
            listen,
            dataset_key,
            server_key: settings.server_key,
            identity,
            tools,
            max_connections: settings.max_connections.unwrap_or(DEFAULT_MAX_CONNECTIONS),
            max_requests: settings.max_requests.unwrap_or(DEFAULT_MAX_REQUESTS),
            unsent: Unsent::new(settings.max_unsent_bytes.unwrap_or(DEFAULT_MAX_UNSENT_BYTES)),
            header_timeout,
        })
    }

    /// Lets anyone sign in as these users, each a name and an end-user token. It is for the demo.
    pub fn offer_sample_users(&mut self, users: &[(String, String)]) {
        self.portal.iter_mut().for_each(|portal| portal.sample_users = users.to_vec());
    }

    /// Has the console tell its admins why the last reload was refused.
    pub fn show_refused_reloads(&mut self, refusal: &watch::Receiver<Option<String>>) {
        self.portal.iter_mut().for_each(|portal| portal.refused_reload = refusal.clone());
    }

    /// Reports that the row rules imply other tenants than the ops store has, unless the tenancy is stated.
    pub async fn check_tenancy(&self, workers: Workers, problems: &mut Problems) {
        if self.portal.is_some() {
            self.calls(Some(workers)).people.tenants.check(problems).await;
        }
    }

    /// Reports what only the network can tell: the faults of the tool services, the identity provider and the ops store.
    pub async fn check(&self, problems: &mut Problems) {
        let a_service_resolves_users = self.tools.check(problems).await;
        if let Some(identity) = &self.identity {
            identity.check(a_service_resolves_users, problems).await;
        }
        self.ops.check(problems).await;
        let Some(portal) = &self.portal else { return };
        if let Some(provider) = &portal.provider {
            provider.check().await.unwrap_or_else(|cause| problems.add(Place::section("sign_in").key("issuer"), cause));
        }
        if self.asks_tools()
            && a_service_resolves_users == Some(true)
            && !self.tools.offer().manifests().any(|manifest| manifest.resolves_subjects)
        {
            let note = "no tool service resolves subjects, so nobody can use MCP or the console";
            problems.note(&Place::section("identity").key("resolver"), note);
        }
    }

    /// Reports each agent's manifest that would be skipped.
    pub async fn check_agents(&self, workers: Option<Workers>, services: &AgentServices, problems: &mut Problems) {
        if let Some(agents) = &self.agents {
            agents.check(&self.calls(workers), services, problems).await;
        }
    }

    /// Whether it serves agents, and so has to be given [`AgentServices`].
    pub fn needs_agent_services(&self) -> bool {
        self.agents.is_some()
    }

    /// Whether it serves datasets, and so has to be given [`Workers`].
    pub fn needs_workers(&self) -> bool {
        self.needs_workers
    }

    /// The configured host and port.
    pub fn listen_address(&self) -> &str {
        &self.listen
    }

    /// Its routes, ready to be served at `listen`, which has come to `bound`.
    pub fn into_site(
        self,
        workers: Option<Workers>,
        agent_services: Option<AgentServices>,
        listen: &str,
        bound: SocketAddr,
    ) -> Site {
        let calls = self.calls(workers.clone());
        self.tools.log_gaps_in_rules();
        self.ops.begin_auditing();
        let Self { project, identity, ops, .. } = self;
        let mut protocols = Vec::new();
        if let Some((key, identity)) = self.dataset_key.zip(identity.clone()) {
            protocols.push(datasets::routes(Datasets { key, identity, calls: calls.clone() }));
        }
        if let Some(keys) = self.server_key {
            protocols.push(server::routes(Server { keys, calls: calls.clone(), identity: identity.clone() }));
        }
        if let Some(settings) = self.portal {
            let tenants = Arc::clone(&calls.people.tenants);
            // A failure is logged, and it is tried again for the first person who comes.
            tokio::spawn(async move { tenants.settled().await });
            let address = self.naming.at(listen, bound);
            let start = |(agents, services)| Agents::start(agents, services, calls.clone(), settings.admins.clone());
            let agents = self.agents.zip(agent_services).map(start);
            let portal = Arc::new(Portal { project, address, settings, identity, calls, agents });
            protocols.extend([mcp::routes(&portal), oauth::routes(&portal), console::routes(&portal)]);
        }
        let router = router::router(protocols, workers, self.max_requests.get());
        Site { router, max_connections: self.max_connections, header_timeout: self.header_timeout, ops }
    }

    fn calls(&self, workers: Option<Workers>) -> Calls {
        let (tools, ops) = (Arc::clone(&self.tools), self.ops.clone());
        let people = People {
            tenants: Tenants::new(self.tenancy.clone(), workers.clone(), ops.clone()),
            ops: ops.clone(),
            tools: Arc::clone(&tools),
            workers: workers.clone(),
            provider: self.portal.as_ref().and_then(|portal| portal.provider.clone()),
            must_ask_tools: self.asks_tools(),
            queried: Default::default(),
        };
        Calls { workers, tools, people: Arc::new(people), ops, unsent: self.unsent.clone() }
    }

    fn asks_tools(&self) -> bool {
        self.identity.as_ref().is_some_and(|identity| identity.asks_tools())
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
