//! `cortex-host serve`.

use std::net::SocketAddr;
use std::path::Path;

use anyhow::Context;
use cortex_host_gateway::Workers;
use tokio::net::TcpListener;

use crate::configuration::Configuration;
use crate::shutdown;

pub(crate) async fn run(config: &Path) -> anyhow::Result<()> {
    serve(config, None, |address| tracing::info!("the gateway listens on {address}")).await
}

/// `listen` overrides the configured address.
pub(crate) async fn serve(
    config: &Path,
    listen: Option<&str>,
    announce: impl FnOnce(SocketAddr),
) -> anyhow::Result<()> {
    let mut configuration = Configuration::load(config)?;
    let gateway = configuration.gateway();
    let hop = configuration.hop();
    let workers = match hop.endpoints {
        _ if !gateway.needs_workers() => None,
        Some(_) => configuration.remote_workers(&hop),
        None => configuration.query_service().await.map(|service| Workers::in_process(service.into_routes(None))),
    };
    configuration.log_notes();
    let workers = configuration.accept(Some(workers))?;

    let address = listen.unwrap_or(gateway.listen_address());
    let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    let address = listener.local_addr()?;
    shutdown::run_until_signal(|stop| {
        announce(address);
        gateway.serve(listener, workers, stop)
    })
    .await
}
