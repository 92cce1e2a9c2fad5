//! Reads the application's settings, and puts its parts together.

use std::sync::Arc;

use cortex_host_config::claims::DeclaredClaims;
use cortex_host_config::{Document, Location, Problems};
use cortex_host_ops::Ops;
use tokio::sync::watch;

use crate::agents::{AgentSettings, Agents, AvailableEndpoints};
use crate::audit::Audit;
use crate::datasets::Datasets;
use crate::identity::{
    Authenticator, Caller, Resolver, Revalidator, Sessions, SignInSettings, TenancySettings, Tenants, Tokens,
};
use crate::oauth::{OAuthServer, PublicUrls};
use crate::runs::Runner;
use crate::toolbox::{Approvals, CortexServer, Rules, Toolbox};
use crate::upstream::tools::{SourceSettings, ToolServices};
use crate::upstream::{AgentServices, Workers};

/// What the routes and the other roles ask of the application.
#[derive(Default)]
pub struct HostOptions {
    /// Whether the configuration has datasets of its own, or workers.
    pub has_datasets: bool,
    /// Whether Cortex's dataset route is served.
    pub has_dataset_key: bool,
    /// Names that no tool or variable may have.
    pub reserved_names: Vec<String>,
}

/// The application's sections of the configuration. If they came with problems, it must not be started.
pub struct Settings {
    ops: Ops,
    pub(crate) tools: Arc<ToolServices>,
    rules: Arc<Rules>,
    resolver: Option<Arc<Resolver>>,
    /// `None` if nobody can sign in.
    sign_in: Option<SignInSettings>,
    tenancy: TenancySettings,
    agents: Option<AgentSettings>,
    refused_reload: watch::Receiver<Option<String>>,
}

/// The application under one configuration.
pub struct Host {
    /// Turns credentials into callers.
    pub authenticator: Arc<Authenticator>,
    /// Signs people in and out.
    pub sessions: Sessions,
    /// People's own tokens.
    pub tokens: Tokens,
    /// The authorization server.
    pub oauth: OAuthServer,
    /// The audit log.
    pub audit: Audit,
    /// Queries.
    pub datasets: Datasets,
    /// Tool calls.
    pub toolbox: Arc<Toolbox>,
    /// Takes people's answers to requests for approval.
    pub approvals: Approvals,
    /// The rest of Cortex's server routes.
    pub cortex_server: CortexServer,
    /// `None` if the host has no agents.
    pub runner: Option<Arc<Runner>>,
    refused_reload: watch::Receiver<Option<String>>,
}

impl Settings {
    /// Reads the sections. It opens no connection.
    pub fn read(document: &Document, project: &str, options: HostOptions, problems: &mut Problems) -> Option<Self> {
        let claims = DeclaredClaims::new(document.section("claims", problems), problems);
        let sources: Vec<SourceSettings> = document.section("tool_services", problems);
        let tools = Arc::new(ToolServices::configure(&sources, options.reserved_names, document, problems));
        let rules = Arc::new(Rules::read(document, &sources, &claims, problems));
        let sign_in = SignInSettings::read(document, &claims, problems);
        let mut agents = AgentSettings::read(document, problems);
        if sign_in.is_none() && agents.take().is_some() {
            let note = "agents are reached through MCP and the console, so none is served";
            problems.note(&Location::section("mcp").key("enabled"), note);
        }
        let has_resolver = options.has_dataset_key || document.has("identity");
        let resolver = has_resolver.then(|| Resolver::read(document, &tools, problems)).flatten().map(Arc::new);
        let verifies_tokens = resolver.as_ref().is_some_and(|resolver| resolver.verifies());
        let signs_in = sign_in.as_ref().is_some_and(|sign_in| sign_in.provider.is_some() || verifies_tokens);
        let must_state_tenancy = signs_in && !options.has_datasets && !options.has_dataset_key;
        let tenancy = TenancySettings::read(document, &claims, must_state_tenancy, problems);
        let ops = Ops::configure(document, project, problems)?;
        Some(Self { ops, tools, rules, resolver, sign_in, tenancy, agents, refused_reload: watch::channel(None).1 })
    }

    /// Whether MCP, OAuth and the console are served.
    pub fn serves_people(&self) -> bool {
        self.sign_in.is_some()
    }

    /// Whether it has agents, and so has to be given [`AgentServices`].
    pub fn has_agents(&self) -> bool {
        self.agents.is_some()
    }

    /// Whether it has a `[[tool_services]]` entry.
    pub fn has_tools(&self) -> bool {
        self.tools.count() > 0
    }

    /// The header of the end user's token on Cortex's dataset route, in lower case.
    pub fn token_header(&self) -> Option<&str> {
        self.resolver.as_ref().map(|resolver| resolver.header.as_str())
    }

    /// Lets admins see why the last reload was refused.
    pub fn show_refused_reloads(&mut self, cause: &watch::Receiver<Option<String>>) {
        self.refused_reload = cause.clone();
    }

    /// Reports what only the network can tell: the faults of the tool services, the identity provider and the ops store.
    pub async fn check(&self, problems: &mut Problems) {
        self.tools.check(problems).await;
        let catalog = self.tools.catalog();
        self.rules.gaps(&catalog).iter().for_each(|(location, advice)| problems.note(location, advice));
        if let Some(resolver) = &self.resolver {
            resolver.check(problems).await;
        }
        self.ops.check(problems).await;
        let Some(sign_in) = &self.sign_in else { return };
        if let Some(provider) = &sign_in.provider {
            provider
                .check()
                .await
                .unwrap_or_else(|cause| problems.add(Location::section("sign_in").key("issuer"), cause));
        }
        if self.resolves_by_tool_service()
            && catalog.is_complete
            && catalog.manifests().any(|manifest| manifest.resolves_users)
            && !catalog.manifests().any(|manifest| manifest.resolves_subjects)
        {
            let note = "no tool service resolves subjects, so nobody can use MCP or the console";
            problems.note(&Location::section("identity").key("resolver"), note);
        }
    }

    /// Reports that the row rules imply other tenants than the ops store has, unless the tenancy is stated.
    pub async fn check_tenancy(&self, workers: Workers, problems: &mut Problems) {
        if self.serves_people() {
            Tenants::new(self.tenancy.clone(), Some(workers), self.ops.auth.clone()).check(problems).await;
        }
    }

    /// Reports each agent's manifest that would be skipped.
    pub async fn check_agents(&self, workers: Option<Workers>, services: &AgentServices, problems: &mut Problems) {
        if let Some(agents) = &self.agents {
            agents.check(&AvailableEndpoints::look_up(&self.toolbox(workers), services).await, problems);
        }
    }

    /// Starts the application and its background work, which ends when the host is dropped.
    pub fn start(self, workers: Option<Workers>, agent_services: Option<AgentServices>, urls: PublicUrls) -> Host {
        let toolbox = Arc::new(self.toolbox(workers));
        Arc::clone(&self.rules).log_gaps(Arc::clone(&self.tools));
        self.ops.audit.begin();
        if self.serves_people() {
            let tenants = Arc::clone(&toolbox.audit.tenants);
            // A failure is logged, and it is tried again for the first person who comes.
            tokio::spawn(async move { tenants.settled().await });
        }
        let runner = self.agents.zip(agent_services).map(|(settings, services)| {
            let agents =
                Agents::start(settings.directory.clone(), Arc::clone(&toolbox), services.clone(), self.ops.agents);
            Arc::new(Runner::new(&settings, agents, Arc::clone(&toolbox), services, self.ops.runs))
        });
        let sign_in = self.sign_in.unwrap_or_default();
        let authenticator = || Arc::clone(&toolbox.authenticator);
        Host {
            authenticator: authenticator(),
            sessions: Sessions {
                authenticator: authenticator(),
                lifetime: sign_in.session_lifetime,
                allows_tokens: sign_in.signs_in_with_token,
                mcp_resources: urls.resources.clone(),
            },
            tokens: Tokens { authenticator: authenticator(), max_lifetime: sign_in.max_token_lifetime },
            oauth: OAuthServer {
                authenticator: authenticator(),
                urls,
                access_token_lifetime: sign_in.access_token_lifetime,
                grant_lifetime: sign_in.grant_lifetime,
                private_client_hosts: sign_in.private_client_hosts,
                registrations: Default::default(),
            },
            audit: toolbox.audit.clone(),
            datasets: toolbox.datasets.clone(),
            approvals: toolbox.approvals.clone(),
            cortex_server: CortexServer(self.tools),
            toolbox,
            runner,
            refused_reload: self.refused_reload,
        }
    }

    fn toolbox(&self, workers: Option<Workers>) -> Toolbox {
        let tenants = Tenants::new(self.tenancy.clone(), workers.clone(), self.ops.auth.clone());
        let audit = Audit { log: self.ops.audit.clone(), auth: self.ops.auth.clone(), tenants: Arc::clone(&tenants) };
        Toolbox {
            services: Arc::clone(&self.tools),
            rules: Arc::clone(&self.rules),
            authenticator: Arc::new(self.authenticator(tenants, workers.clone())),
            datasets: Datasets { workers, audit: audit.clone() },
            approvals: Approvals(self.ops.runs.clone()),
            audit,
        }
    }

    fn authenticator(&self, tenants: Arc<Tenants>, workers: Option<Workers>) -> Authenticator {
        let provider = self.sign_in.as_ref().and_then(|sign_in| sign_in.provider.clone());
        let revalidator = Revalidator {
            tenants,
            store: self.ops.auth.clone(),
            tools: Arc::clone(&self.tools),
            workers,
            provider: provider.clone(),
            must_ask_tools: self.resolves_by_tool_service(),
            queried: Default::default(),
        };
        Authenticator {
            resolver: self.resolver.clone(),
            provider,
            admins: self.sign_in.as_ref().map(|sign_in| sign_in.admins.clone()).unwrap_or_default(),
            revalidator,
            store: self.ops.auth.clone(),
            is_auditing: self.ops.audit.is_enabled(),
        }
    }

    fn resolves_by_tool_service(&self) -> bool {
        self.resolver.as_ref().is_some_and(|resolver| resolver.uses_tool_service())
    }
}

impl Host {
    /// Why the configuration's files are not what is being served. Only an admin is told.
    pub fn refused_reload(&self, caller: &Caller) -> Option<String> {
        self.refused_reload.borrow().clone().filter(|_| caller.is_admin)
    }

    /// Writes what is left of the audit log. It is for after the last call.
    pub async fn close(&self) {
        self.audit.log.close().await;
    }
}
