//! The HTTP gateway: finds out who is calling, and turns Cortex's JSON into gRPC and back.
//!
//! It holds no state between requests, and never touches the application's database.

mod body;
mod datasets;
mod identity;
mod json;
mod refusal;
mod router;
mod workers;

use axum::serve::ListenerExt;
use cortex_host_config::{Document, Keys, Place, Problems};
use http::HeaderName;
use serde::Deserialize;
use tokio::net::TcpListener;

pub use self::datasets::DatasetCall;
use self::datasets::{DatasetKey, Datasets};
use self::identity::Identity;
pub use self::refusal::Refusal;
pub use self::workers::Workers;

const DEFAULT_LISTEN: &str = "127.0.0.1:8080";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct GatewaySettings {
    listen: Option<String>,
    dataset_key: Option<Keys>,
    dataset_key_header: Option<String>,
}

/// A gateway whose configuration has been read.
pub struct Gateway {
    listen: String,
    key: DatasetKey,
    identity: Identity,
}

impl Gateway {
    /// Reads `[gateway]` and `[identity]`. One that comes with problems must not serve.
    pub fn configure(document: &Document, problems: &mut Problems) -> Option<Self> {
        let place = |key| Place::section("gateway").key(key);
        let settings: GatewaySettings = document.section("gateway", problems);
        let identity = Identity::new(document.section("identity", problems), document.directory(), problems);
        let listen = settings.listen.unwrap_or_else(|| DEFAULT_LISTEN.to_owned());
        if listen.rsplit_once(':').is_none_or(|(host, port)| host.is_empty() || port.parse::<u16>().is_err()) {
            problems.add(place("listen"), format!("it must be a host and a port, like \"{DEFAULT_LISTEN}\""));
        }
        if settings.dataset_key.is_none() {
            problems.add(place("dataset_key"), "this key is required: it is what callers of /api/datasets must send");
        }
        let header =
            settings.dataset_key_header.and_then(|name| header_name(&name, place("dataset_key_header"), problems));
        let identity = identity?;
        if identity.header == header.as_ref().unwrap_or(&http::header::AUTHORIZATION) {
            let message = "the dataset key comes in this header; move one of them, with gateway.dataset_key_header";
            problems.add(Place::section("identity").key("header"), message);
        }
        Some(Self { listen, key: DatasetKey { keys: settings.dataset_key?, header }, identity })
    }

    /// Reports what only the network can tell: an identity provider whose keys cannot be fetched.
    pub async fn check(&self, problems: &mut Problems) {
        self.identity.check(problems).await;
    }

    /// The configured host and port.
    pub fn listen_address(&self) -> &str {
        &self.listen
    }

    /// Serves until `stop` is ready and the calls in progress have been answered.
    pub async fn serve(
        self,
        listener: TcpListener,
        workers: Workers,
        stop: impl Future<Output = ()> + Send + 'static,
    ) -> std::io::Result<()> {
        let router = router::router(Datasets { key: self.key, identity: self.identity, workers });
        // axum leaves Nagle's algorithm on, which delays small answers. Failing to turn it off harms nothing else.
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        axum::serve(listener, router.into_make_service()).with_graceful_shutdown(stop).await
    }
}

fn header_name(name: &str, place: Place, problems: &mut Problems) -> Option<HeaderName> {
    name.parse().map_err(|_| problems.add(place, "it is not a legal name for an HTTP header")).ok()
}
