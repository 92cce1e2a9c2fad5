//! A role's TLS. tonic's own would keep its first certificate, and this takes the current one for each connection.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use cortex_host_config::{Document, Location};
use futures_util::{Stream, StreamExt};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};
use tokio_rustls::server::TlsStream;
use tonic::transport::server::TcpIncoming;

use super::RunningService;
use crate::configuration::{Configuration, ServerTls};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_HANDSHAKES: usize = 256;

impl ServerTls {
    pub(super) fn is_mutual(&self) -> bool {
        self.client_ca_file.is_some()
    }

    pub(crate) fn load(
        &self,
        section: &str,
        Configuration { document, problems, .. }: &mut Configuration,
    ) -> Option<Arc<ServerConfig>> {
        let report = |cause| problems.add(Location::section(section).key("server_tls"), format!("{cause:#}"));
        self.read(document).map_err(report).ok().map(Arc::new)
    }

    fn read(&self, document: &Document) -> anyhow::Result<ServerConfig> {
        let text = |file: &str| document.read_file(file).map_err(|cause| anyhow!(cause));
        let certificates = |file: &str| {
            let all = CertificateDer::pem_slice_iter(text(file)?.as_bytes()).collect::<Result<Vec<_>, _>>().ok();
            all.filter(|all| !all.is_empty()).with_context(|| format!("{file} is not a certificate in PEM"))
        };
        let provider = Arc::new(aws_lc_rs::default_provider());
        let verifier = match &self.client_ca_file {
            Some(file) => {
                let mut roots = RootCertStore::empty();
                certificates(file)?.into_iter().try_for_each(|authority| roots.add(authority))?;
                WebPkiClientVerifier::builder_with_provider(roots.into(), Arc::clone(&provider)).build()?
            }
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let key = PrivateKeyDer::from_pem_slice(text(&self.key_file)?.as_bytes()).ok();
        let key = key.with_context(|| format!("{} is not a private key in PEM", self.key_file))?;
        let config = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let config = config.with_client_cert_verifier(verifier).with_single_cert(certificates(&self.cert_file)?, key);
        let mut config =
            config.with_context(|| format!("{} and {} cannot be used together", self.cert_file, self.key_file))?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(config)
    }
}

/// The connections whose handshake succeeds.
pub(super) fn accept(
    incoming: TcpIncoming,
    current: watch::Receiver<RunningService>,
) -> impl Stream<Item = std::io::Result<TlsStream<TcpStream>>> {
    let handshake = move |accepted: std::io::Result<TcpStream>| {
        let acceptor = current.borrow().tls.clone().map(TlsAcceptor::from);
        async move {
            let stream = match accepted {
                Ok(stream) => stream,
                Err(error) => return Some(Err(error)),
            };
            let secured = tokio::time::timeout(HANDSHAKE_TIMEOUT, acceptor?.accept(stream)).await.ok()?;
            secured.inspect_err(|error| tracing::debug!(%error, "a TLS handshake failed")).ok().map(Ok)
        }
    };
    incoming.map(handshake).buffer_unordered(MAX_HANDSHAKES).filter_map(std::future::ready)
}
