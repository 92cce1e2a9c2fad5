//! `cortex-host worker`.

use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use cortex_host_config::Place;
use tokio::net::{TcpListener, lookup_host};
use tonic::body::Body;
use tonic::codegen::http::Request;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tower::ServiceExt;

use crate::configuration::Configuration;
use crate::reload::Reloading;
use crate::shutdown;

/// A gateway that vanishes without closing its connection is noticed by pinging, and its queries are stopped.
const PING_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) async fn run(config: &Path, listen: &str) -> anyhow::Result<()> {
    let cannot_listen = || format!("cannot listen on {listen}");
    let addresses: Vec<_> = lookup_host(listen).await.with_context(cannot_listen)?.collect();

    let routes = Reloading::start(config, async |mut configuration: Configuration| {
        let keys = configuration.hop().key;
        if keys.is_none() && !addresses.iter().all(|address| address.ip().is_loopback()) {
            let message =
                format!("a worker believes the claims that it is sent, so it needs a key to listen on {listen}");
            configuration.problems.add(Place::section("query_service").key("key"), message);
        }
        let service = configuration.query_service().await;
        Ok(configuration.accept_to_serve(service)?.into_routes(keys))
    })
    .await?;

    let listener = TcpListener::bind(&addresses[..]).await.with_context(cannot_listen)?;
    let (address, current) = (listener.local_addr()?, routes.subscribe());
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
    let service = tower::service_fn(move |request: Request<Body>| current.borrow().clone().oneshot(request));
    let server = Server::builder().http2_keepalive_interval(Some(PING_INTERVAL));
    routes
        .alongside(shutdown::run_until_signal(|stop| {
            tracing::info!("the worker listens on {address}");
            server.serve_with_incoming_shutdown(service, incoming, stop)
        }))
        .await
}
