//! `cortex-host worker`.

mod health;
mod tls;

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Context;
use cortex_host_config::Place;
use cortex_host_query_service::QueryService;
use tokio::net::{TcpListener, lookup_host};
use tokio_rustls::rustls::ServerConfig;
use tonic::body::Body;
use tonic::codegen::http::Request;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tower::ServiceExt;

pub(crate) use self::tls::ServerTls;
use crate::configuration::Configuration;
use crate::reload::Reloading;
use crate::shutdown;

/// A gateway that vanishes without closing its connection is noticed by pinging, and its queries are stopped.
const PING_INTERVAL: Duration = Duration::from_secs(10);

/// Above a gateway's own default limit, so that no call waits unseen for a stream.
const MAX_CALLS_PER_CONNECTION: u32 = 4096;

/// What one configuration makes of a worker.
struct Served {
    service: QueryService,
    routes: Routes,
    tls: Option<Arc<ServerConfig>>,
}

pub(crate) async fn run(config: &Path, listen: &str) -> anyhow::Result<()> {
    let cannot_listen = || format!("cannot listen on {listen}");
    let addresses: Vec<_> = lookup_host(listen).await.with_context(cannot_listen)?.collect();

    let first_mode = OnceLock::new();
    let served = Reloading::start(config, async |mut configuration: Configuration| {
        let (hop, place) = (configuration.hop(), |key| Place::section("query_service").key(key));
        let mode = hop.server_tls.as_ref().map(ServerTls::is_mutual);
        if hop.key.is_none() && mode != Some(true) && !addresses.iter().all(|address| address.ip().is_loopback()) {
            let message = format!(
                "a worker believes the claims that it is sent, so it needs a key or mutual TLS to listen on {listen}"
            );
            configuration.problems.add(place("key"), message);
        }
        // The connections that are open would go on as they were let in.
        if *first_mode.get_or_init(|| mode) != mode {
            configuration.problems.add(place("server_tls"), "turning TLS or mutual TLS on or off takes a restart");
        }
        let tls = hop.server_tls.and_then(|tls| tls.load(&mut configuration));
        let service = configuration.query_service().await;
        let service = configuration.accept_to_serve(service)?;
        Ok(Served { routes: service.clone().into_routes(hop.key), service, tls })
    })
    .await?;

    let listener = TcpListener::bind(&addresses[..]).await.with_context(cannot_listen)?;
    let (address, current) = (listener.local_addr()?, served.subscribe());
    let (standard, reporter) = health::standard_services()?;
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
    let for_calls = current.clone();
    let service = tower::service_fn(move |request: Request<Body>| {
        let is_standard = request.uri().path().starts_with("/grpc.");
        (if is_standard { standard.clone() } else { for_calls.borrow().routes.clone() }).oneshot(request)
    });
    let server = Server::builder()
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .max_concurrent_streams(MAX_CALLS_PER_CONNECTION);
    served
        .alongside(shutdown::run_until_signal(async |stop| {
            let stop = health::report_until(stop, reporter, current.clone()).await;
            tracing::info!("the worker listens on {address}");
            match first_mode.get() {
                Some(Some(_)) => {
                    server.serve_with_incoming_shutdown(service, tls::accept(incoming, current), stop).await
                }
                _ => server.serve_with_incoming_shutdown(service, incoming, stop).await,
            }
        }))
        .await
}
