//! `cortex-host worker`.

use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use cortex_host_config::Place;
use tokio::net::{TcpListener, lookup_host};
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

use crate::configuration::Configuration;
use crate::shutdown;

/// A gateway that vanishes without closing its connection is noticed by pinging, and its queries are stopped.
const PING_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) async fn run(config: &Path, listen: &str) -> anyhow::Result<()> {
    let cannot_listen = || format!("cannot listen on {listen}");
    let addresses: Vec<_> = lookup_host(listen).await.with_context(cannot_listen)?.collect();

    let mut configuration = Configuration::load(config)?;
    let keys = configuration.hop().key;
    if keys.is_none() && !addresses.iter().all(|address| address.ip().is_loopback()) {
        let message = format!("a worker believes the claims that it is sent, so it needs a key to listen on {listen}");
        configuration.problems.add(Place::section("query_service").key("key"), message);
    }
    let service = configuration.query_service().await;
    configuration.log_notes();
    let service = configuration.accept(service)?;

    let listener = TcpListener::bind(&addresses[..]).await.with_context(cannot_listen)?;
    let address = listener.local_addr()?;
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
    let server = Server::builder().http2_keepalive_interval(Some(PING_INTERVAL)).add_routes(service.into_routes(keys));
    shutdown::run_until_signal(|stop| {
        tracing::info!("the worker listens on {address}");
        server.serve_with_incoming_shutdown(incoming, stop)
    })
    .await
}
