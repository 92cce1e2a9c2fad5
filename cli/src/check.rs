//! `cortex-host check`.

use std::io::Write;
use std::path::Path;

use cortex_host_config::Location;
use cortex_host_core::upstream::{AgentServices, Workers};
use cortex_host_gateway::Gateway;

use crate::configuration::Configuration;
use crate::{agents, trigger};

/// Checks each role that the file has sections for, so it serves for a gateway's file and for a worker's.
pub(crate) async fn run(config: &Path) -> anyhow::Result<()> {
    let mut configuration = Configuration::load(config)?;
    let has_any = |sections: &[&str]| sections.iter().any(|section| configuration.document.has(section));
    let has_gateway =
        has_any(&["gateway", "identity", "tool_services", "tools", "mcp", "sign_in", "console", "agents"]);
    // A gateway reads `[claims]` too, for its tools' rules.
    let has_datasets = has_any(&["database", "datasets"]) || (has_any(&["claims"]) && !has_gateway);

    let (has_triggers, has_model) = (has_any(&["triggers"]), has_any(&["model", "sandbox"]));
    trigger::client(&mut configuration);

    let link = configuration.link("query_service");
    let gateway = has_gateway.then(|| configuration.gateway(&link)).flatten();
    match &gateway {
        Some(gateway) => gateway.core.check(&mut configuration.problems).await,
        None if has_gateway => {}
        None => {
            let note = "there is none, so this file is not for `serve`";
            configuration.problems.note(&Location::section("gateway"), note);
        }
    }
    link.server_tls.iter().for_each(|tls| drop(tls.load("query_service", &mut configuration)));
    // The file is often checked before the other roles are deployed, so their absence is no problem.
    let mut workers = configuration.remote_workers(&link);
    if let Some(workers) = &workers
        && let Err(failure) = workers.check_ready().await
    {
        configuration.problems.note(&Location::section("query_service").key("endpoints"), failure.message());
    }
    let mut datasets = None;
    let needs_datasets = gateway.as_ref().map_or(!has_triggers && !has_model, Gateway::needs_workers);
    if (has_datasets || (link.endpoints.is_none() && needs_datasets))
        && let Some(service) = configuration.query_service().await
    {
        datasets = Some(service.dataset_count());
        workers = Some(Workers::in_process(service.into_routes(None)));
    }
    if let (Some(gateway), Some(workers)) = (&gateway, &workers) {
        gateway.core.check_tenancy(workers.clone(), &mut configuration.problems).await;
    }
    let needs_agents = gateway.as_ref().is_some_and(Gateway::needs_agent_services);
    let agent_services = check_agent_services(&mut configuration, has_model, needs_agents).await;
    // With the datasets at fault, every endpoint would seem to be missing.
    if let Some((gateway, services)) = gateway.zip(agent_services).filter(|_| workers.is_some() || !needs_datasets) {
        gateway.core.check_agents(workers, &services, &mut configuration.problems).await;
    }

    let mut out = std::io::stdout().lock();
    configuration.problems.notes().iter().try_for_each(|note| writeln!(out, "note: {note}"))?;
    configuration.accept(Some(()))?;
    match datasets {
        Some(1) => writeln!(out, "{} is sound, with 1 dataset", config.display())?,
        Some(count) => writeln!(out, "{} is sound, with {count} datasets", config.display())?,
        None => writeln!(out, "{} is sound", config.display())?,
    }
    Ok(())
}

async fn check_agent_services(
    configuration: &mut Configuration,
    has_own: bool,
    is_needed: bool,
) -> Option<AgentServices> {
    let link = configuration.link("agent_service");
    link.server_tls.iter().for_each(|tls| drop(tls.load("agent_service", configuration)));
    let remote = configuration.remote_agent_services(&link);
    if let Some(remote) = &remote
        && let Err(failure) = remote.check_ready().await
    {
        configuration.problems.note(&Location::section("agent_service").key("endpoints"), failure.message());
    }
    if has_own || (is_needed && link.endpoints.is_none()) {
        return Some(AgentServices::in_process(agents::checked_service(configuration).await.into_routes(None)));
    }
    remote
}
