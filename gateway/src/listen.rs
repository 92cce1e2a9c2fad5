//! The HTTP server.

use axum::extract::Request;
use axum::serve::ListenerExt;
use axum::{Router, ServiceExt as _};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tower::ServiceExt;

/// The routes of one configuration.
pub struct Site(pub(crate) Router);

/// Gives each request to the site that is current, until `stop` is ready and the calls in progress have been answered.
pub async fn serve(
    listener: TcpListener,
    current: watch::Receiver<Site>,
    stop: impl Future<Output = ()> + Send + 'static,
) -> std::io::Result<()> {
    let service = tower::service_fn(move |request: Request| current.borrow().0.clone().oneshot(request));
    // axum leaves Nagle's algorithm on, which delays small answers. Failing to turn it off harms nothing else.
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    axum::serve(listener, service.into_make_service()).with_graceful_shutdown(stop).await
}
