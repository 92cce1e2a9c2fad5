//! `cortex-host check`.

use std::io::Write;
use std::path::Path;

use cortex_host_config::Place;

use crate::configuration::Configuration;
use crate::trigger;

/// Checks each role that the file has sections for, so it serves for a gateway's file and for a worker's.
pub(crate) async fn run(config: &Path) -> anyhow::Result<()> {
    let mut configuration = Configuration::load(config)?;
    let has_any = |sections: &[&str]| sections.iter().any(|section| configuration.document.has(section));
    let (has_gateway, has_datasets) = (
        has_any(&["gateway", "identity", "tool_services", "mcp", "sign_in", "console"]),
        has_any(&["database", "claims", "datasets"]),
    );

    let has_triggers = has_any(&["triggers"]);
    trigger::client(&mut configuration);

    let hop = configuration.hop();
    let gateway = has_gateway.then(|| configuration.gateway(&hop)).flatten();
    match &gateway {
        Some(gateway) => gateway.check(&mut configuration.problems).await,
        None if has_gateway => {}
        None => {
            let note = "there is none, so this file is not for `serve`";
            configuration.problems.note(&Place::section("gateway"), note);
        }
    }
    hop.server_tls.iter().for_each(|tls| drop(tls.load(&mut configuration)));
    // The file is often checked before the workers are deployed, so their absence is no problem.
    if let Some(workers) = configuration.remote_workers(&hop)
        && let Err(failure) = workers.check_ready().await
    {
        configuration.problems.note(&Place::section("query_service").key("endpoints"), failure.message());
    }
    let mut datasets = None;
    if has_datasets || (hop.endpoints.is_none() && gateway.map_or(!has_triggers, |gateway| gateway.needs_workers())) {
        datasets = configuration.query_service().await.map(|service| service.dataset_count());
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
