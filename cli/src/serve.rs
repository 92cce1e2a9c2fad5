//! `cortex-host serve`.

use std::cell::Cell;
use std::net::SocketAddr;
use std::path::Path;

use anyhow::Context;
use cortex_host_core::upstream::{AgentServices, Workers};
use cortex_host_gateway::Gateway;
use tokio::net::TcpListener;
use tokio::sync::{OnceCell, watch};

use crate::configuration::Configuration;
use crate::reload::Reloading;
use crate::{agents, shutdown};

pub(crate) async fn run(config: &Path) -> anyhow::Result<()> {
    serve(config, None, &[], |address| tracing::info!("the gateway listens on {address}")).await
}

/// `listen` overrides the configured address. Anyone may sign in as one of `sample_users`.
pub(crate) async fn serve(
    config: &Path,
    listen: Option<&str>,
    sample_users: &[(String, String)],
    announce: impl FnOnce(SocketAddr),
) -> anyhow::Result<()> {
    // The first configuration's address, and what that came to.
    let (first, listener) = (OnceCell::new(), Cell::new(None));
    let (refusal, refused_reload) = watch::channel(None);
    let routes = Reloading::start(config, refusal, async |mut configuration: Configuration| {
        let link = configuration.link("query_service");
        let gateway = configuration.gateway(&link);
        let workers = match link.endpoints {
            _ if !gateway.as_ref().is_some_and(Gateway::needs_workers) => None,
            Some(_) => configuration.remote_workers(&link),
            None => configuration.query_service().await.map(|service| Workers::in_process(service.into_routes(None))),
        };
        // Separate workers are not waited for, and are asked for the first person who comes.
        if let (Some(gateway), Some(workers), None) = (&gateway, &workers, &link.endpoints) {
            gateway.core.check_tenancy(workers.clone(), &mut configuration.problems).await;
        }
        let agent_services = match configuration.link("agent_service") {
            _ if !gateway.as_ref().is_some_and(Gateway::needs_agent_services) => None,
            link if link.endpoints.is_some() => configuration.remote_agent_services(&link),
            _ => {
                // The datasets and tools are served though agents cannot be.
                let (service, sandbox) = agents::service(&mut configuration).await;
                sandbox.unwrap_or_else(|cause| tracing::error!("{cause}"));
                Some(AgentServices::in_process(service.into_routes(None)))
            }
        };
        let mut gateway = configuration.accept_to_serve(gateway)?;
        gateway.offer_sample_users(sample_users);
        gateway.core.show_refused_reloads(&refused_reload);
        if let (Some(workers), Some(_is_a_reload)) = (&workers, first.get()) {
            workers.settle().await;
        }
        let address = listen.unwrap_or(gateway.listen_address());
        let bind = async || {
            let bound = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
            let both = (address.to_owned(), bound.local_addr()?);
            listener.set(Some(bound));
            anyhow::Ok(both)
        };
        let (first_address, bound) = first.get_or_try_init(bind).await?;
        if first_address != address {
            tracing::warn!("gateway.listen has changed, which takes effect at the next start");
        }
        Ok(gateway.into_site(workers, agent_services, first_address, *bound))
    })
    .await?;

    let listener = listener.take().context("nothing listens")?;
    let (address, current) = (listener.local_addr()?, routes.subscribe());
    let served = routes.alongside(shutdown::run_until_signal(async |stop| {
        announce(address);
        cortex_host_gateway::serve(listener, current.clone(), stop).await;
        anyhow::Ok(())
    }));
    let served = served.await;
    let closed = current.borrow().close();
    closed.await;
    served
}
