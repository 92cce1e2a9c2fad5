//! `cortex-host agents`, and the agent service wherever it runs.

use std::path::Path;

use cortex_host_agent_service::{AgentService, Program};
use cortex_host_config::Location;
use cortex_host_proto::agent::v1 as wire;

use crate::configuration::Configuration;
use crate::grpc_role::{Role, Service};

/// The argument with which this binary is an agent's process.
pub(crate) const CHILD: &str = "agent-process";

const ROLE: Role = Role {
    name: "agent service",
    section: "agent_service",
    danger: "an agent service spends the model's key for whoever calls it",
    service: wire::agent_service_server::SERVICE_NAME,
    descriptors: wire::DESCRIPTORS,
};

/// With nothing else to do, it does not start unless agents can run.
pub(crate) async fn run(config: &Path, listen: &str) -> anyhow::Result<()> {
    let build = async |configuration: &mut Configuration, keys| {
        if !configuration.document.has("model") {
            configuration.problems.add(Location::section("model"), "an agent service needs it");
        }
        Some(Service { routes: checked_service(configuration).await.into_routes(keys), database: None })
    };
    ROLE.serve(config, listen, build).await
}

/// A sandbox that does not work is one of the configuration's problems.
pub(crate) async fn checked_service(configuration: &mut Configuration) -> AgentService {
    let (service, sandbox) = service(configuration).await;
    sandbox.unwrap_or_else(|cause| configuration.problems.add(Location::section("sandbox"), cause));
    service
}

/// Comes with why its sandbox does not work.
pub(crate) async fn service(configuration: &mut Configuration) -> (AgentService, Result<(), String>) {
    // On Linux this name stays good when an upgrade replaces the file.
    let path =
        if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe().unwrap_or_default() };
    let child = Program { path, arguments: vec![CHILD.to_owned()] };
    let mut service = AgentService::configure(&configuration.document, child, &mut configuration.problems);
    let sandbox = if configuration.document.has("model") { service.try_sandbox().await } else { Ok(()) };
    (service, sandbox)
}
