//! The HTTP/1.1 server, with a limit on everything that a slow or numerous client could hold.

use std::num::NonZeroUsize;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use cortex_host_core::Host;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_io_timeout::TimeoutStream;
use tower::ServiceExt;

/// Room for the largest token beside the other headers.
const MAX_HEADER_BYTES: usize = 128 * 1024;

/// How long a client may read nothing of its answer.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

/// Accepting fails when the process has run out of files, which takes a while to pass.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// The routes of one configuration, and its limits on connections.
pub struct ServedRoutes {
    pub(crate) router: Router,
    pub(crate) max_connections: NonZeroUsize,
    pub(crate) header_timeout: Duration,
    pub(crate) host: Arc<Host>,
}

impl ServedRoutes {
    /// Writes what is left of the audit log. It is for after the last call.
    pub fn close(&self) -> impl Future<Output = ()> + use<> {
        let host = Arc::clone(&self.host);
        async move { host.close().await }
    }
}

/// Gives each request to the routes that are current, until `stop` is ready and the calls in progress have been answered.
pub async fn serve(listener: TcpListener, current: watch::Receiver<ServedRoutes>, stop: impl Future<Output = ()>) {
    let (connections, mut stop) = (GracefulShutdown::new(), pin!(stop));
    loop {
        let next = async {
            // The rest wait in the kernel's queue, where they cost us nothing.
            while connections.count() >= current.borrow().max_connections.get() {
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
            listener.accept().await
        };
        match tokio::select! { accepted = next => accepted, () = &mut stop => break } {
            Ok((stream, _)) => drop(tokio::spawn(connections.watch(connection(stream, current.clone())))),
            Err(error) => {
                tracing::warn!(%error, "a connection could not be accepted");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
    drop(listener);
    connections.shutdown().await;
}

fn connection(
    stream: TcpStream,
    current: watch::Receiver<ServedRoutes>,
) -> impl hyper_util::server::graceful::GracefulConnection<Error = hyper::Error> + Send {
    // Nagle's algorithm delays small answers. Failing to turn it off harms nothing else.
    let _ = stream.set_nodelay(true);
    let mut stream = TimeoutStream::new(stream);
    stream.set_write_timeout(Some(WRITE_TIMEOUT));
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(current.borrow().header_timeout).max_buf_size(MAX_HEADER_BYTES);
    let service = tower::service_fn(move |request: http::Request<hyper::body::Incoming>| {
        current.borrow().router.clone().oneshot(request)
    });
    server.serve_connection(TokioIo::new(Box::pin(stream)), TowerToHyperService::new(service))
}
