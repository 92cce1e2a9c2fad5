//! A role that serves gRPC to gateways: its key, its TLS, its health, and its reloading.

mod health;
mod tls;

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Context;
use cortex_host_config::{Keys, Location};
use cortex_host_query_service::QueryService;
use tokio::net::{TcpListener, lookup_host};
use tokio_rustls::rustls::ServerConfig;
use tonic::body::Body;
use tonic::codegen::http::Request;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tower::ServiceExt;

use crate::configuration::{Configuration, ServerTls};
use crate::reload::Reloading;
use crate::shutdown;

/// A gateway that vanishes without closing its connection is noticed by pinging, and its calls are stopped.
const PING_INTERVAL: Duration = Duration::from_secs(10);

/// Above a gateway's own default limit, so that no call waits unseen for a stream.
const MAX_CALLS_PER_CONNECTION: u32 = 4096;

pub(crate) struct Role {
    pub(crate) name: &'static str,
    /// The section of its hop.
    pub(crate) section: &'static str,
    /// Why no stranger may reach it.
    pub(crate) danger: &'static str,
    /// The gRPC service's name.
    pub(crate) service: &'static str,
    pub(crate) descriptors: &'static [u8],
}

/// What one configuration makes of a role.
pub(crate) struct Service {
    pub(crate) routes: Routes,
    /// The role is healthy while this answers.
    pub(crate) database: Option<QueryService>,
}

struct RunningService {
    service: Service,
    tls: Option<Arc<ServerConfig>>,
}

impl Role {
    pub(crate) async fn serve(
        &self,
        config: &Path,
        listen: &str,
        build: impl AsyncFn(&mut Configuration, Option<Keys>) -> Option<Service>,
    ) -> anyhow::Result<()> {
        let cannot_listen = || format!("cannot listen on {listen}");
        let addresses: Vec<_> = lookup_host(listen).await.with_context(cannot_listen)?.collect();

        let first_mode = OnceLock::new();
        let served = Reloading::start(config, Default::default(), async |mut configuration: Configuration| {
            let (link, location) = (configuration.link(self.section), |key| Location::section(self.section).key(key));
            let mode = link.server_tls.as_ref().map(ServerTls::is_mutual);
            if link.key.is_none() && mode != Some(true) && !addresses.iter().all(|address| address.ip().is_loopback()) {
                let message = format!("{}, so it needs a key or mutual TLS to listen on {listen}", self.danger);
                configuration.problems.add(location("key"), message);
            }
            // The connections that are open would go on as they were let in.
            if *first_mode.get_or_init(|| mode) != mode {
                configuration
                    .problems
                    .add(location("server_tls"), "turning TLS or mutual TLS on or off takes a restart");
            }
            let tls = link.server_tls.and_then(|tls| tls.load(self.section, &mut configuration));
            let service = build(&mut configuration, link.key).await;
            Ok(RunningService { service: configuration.accept_to_serve(service)?, tls })
        })
        .await?;

        let listener = TcpListener::bind(&addresses[..]).await.with_context(cannot_listen)?;
        let (address, current) = (listener.local_addr()?, served.subscribe());
        let (standard, reporter) = health::standard_services(self.descriptors)?;
        let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
        let for_calls = current.clone();
        let service = tower::service_fn(move |request: Request<Body>| {
            let is_standard = request.uri().path().starts_with("/grpc.");
            (if is_standard { standard.clone() } else { for_calls.borrow().service.routes.clone() }).oneshot(request)
        });
        let server = Server::builder()
            .http2_keepalive_interval(Some(PING_INTERVAL))
            .max_concurrent_streams(MAX_CALLS_PER_CONNECTION);
        served
            .alongside(shutdown::run_until_signal(async |stop| {
                let stop = health::report_until(stop, self.service, reporter, current.clone()).await;
                tracing::info!("the {} listens on {address}", self.name);
                match first_mode.get() {
                    Some(Some(_)) => {
                        server.serve_with_incoming_shutdown(service, tls::accept(incoming, current), stop).await
                    }
                    _ => server.serve_with_incoming_shutdown(service, incoming, stop).await,
                }
            }))
            .await
    }
}
