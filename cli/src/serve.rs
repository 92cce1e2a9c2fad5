//! `cortex-host serve`.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::OnceLock;

use anyhow::Context;
use cortex_host_gateway::Workers;
use tokio::net::TcpListener;

use crate::configuration::Configuration;
use crate::reload::Reloading;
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
    let first_address = OnceLock::new();
    let site = Reloading::start(config, async |mut configuration: Configuration| {
        let gateway = configuration.gateway();
        let hop = configuration.hop();
        let workers = match hop.endpoints {
            _ if !gateway.needs_workers() => None,
            Some(_) => configuration.remote_workers(&hop),
            None => configuration.query_service().await.map(|service| Workers::in_process(service.into_routes(None))),
        };
        let workers = configuration.accept_to_serve(Some(workers))?;
        if let (Some(workers), Some(_is_a_reload)) = (&workers, first_address.get()) {
            workers.settle().await;
        }
        if first_address.get_or_init(|| gateway.listen_address().to_owned()) != gateway.listen_address() {
            tracing::warn!("gateway.listen has changed, which takes effect at the next start");
        }
        Ok(gateway.into_site(workers))
    })
    .await?;

    let address = listen.or(first_address.get().map(String::as_str)).unwrap_or_default();
    let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    let (address, current) = (listener.local_addr()?, site.subscribe());
    site.alongside(shutdown::run_until_signal(async |stop| {
        announce(address);
        cortex_host_gateway::serve(listener, current, stop).await;
        anyhow::Ok(())
    }))
    .await
}
