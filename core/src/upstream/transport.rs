//! What every gRPC client of the gateway is built on.

use std::net::SocketAddr;
use std::time::Duration;

use cortex_host_config::{Document, Keys, Location, Problems};
use cortex_host_telemetry::TracedClient;
use http::header::AUTHORIZATION;
use http::{HeaderValue, Request, Response, Uri};
use serde::Deserialize;
use tonic::Status;
use tonic::body::Body;
use tonic::service::Routes;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};
use tower::ServiceExt;
use tower::util::BoxCloneSyncService;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) type Transport = BoxCloneSyncService<Request<Body>, Response<Body>, Status>;

/// How a gateway checks a gRPC server's certificate, and the certificate that it shows in turn.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClientTls {
    ca_file: Option<String>,
    cert_file: Option<String>,
    key_file: Option<String>,
    server_name: Option<String>,
}

/// A gRPC server as it is configured.
pub(crate) struct Target {
    endpoint: Endpoint,
    tls: Option<ClientTlsConfig>,
}

impl Target {
    /// Fails with why, and with the key at fault if that is not the address's own.
    pub(crate) fn new(
        address: &str,
        tls: Option<&ClientTls>,
        document: &Document,
    ) -> Result<Self, (Option<&'static str>, String)> {
        let uri = address
            .parse::<Uri>()
            .ok()
            .filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")) && uri.host().is_some());
        let uri = uri.ok_or_else(|| (None, format!("{address:?} is not an address like \"http://service:50051\"")))?;
        let mut target = Self { endpoint: Endpoint::from(uri).connect_timeout(CONNECT_TIMEOUT), tls: None };
        match (target.endpoint.uri().scheme_str(), tls) {
            (Some("http"), None) => return Ok(target),
            (Some("http"), Some(_)) => {
                return Err((None, format!("{address:?} must start with https://, since tls is set")));
            }
            _ => {}
        }
        let in_tls = |cause| (Some("tls"), cause);
        target.tls = Some(tls.unwrap_or(&ClientTls::default()).load(target.host(), document).map_err(in_tls)?);
        target.endpoint = target.configure(target.endpoint.clone()).map_err(in_tls)?;
        Ok(target)
    }

    /// The endpoints of one section.
    pub(crate) fn all(
        endpoints: &[String],
        tls: Option<&ClientTls>,
        document: &Document,
        section: &Location,
        problems: &mut Problems,
    ) -> Option<Vec<Self>> {
        let targets: Result<_, _> = endpoints.iter().map(|endpoint| Self::new(endpoint, tls, document)).collect();
        targets.map_err(|(key, cause)| problems.add(section.key(key.unwrap_or("endpoints")), cause)).ok()
    }

    pub(crate) fn host(&self) -> &str {
        self.endpoint.uri().host().unwrap_or_default().trim_matches(['[', ']'])
    }

    pub(crate) fn port(&self) -> u16 {
        self.endpoint.uri().port_u16().unwrap_or(if self.tls.is_some() { 443 } else { 80 })
    }

    /// Its name is looked up for each connection.
    pub(crate) fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// The endpoint at one of the host name's addresses. The certificate must still be for the name.
    pub(crate) fn endpoint_at(&self, address: SocketAddr) -> Result<Endpoint, String> {
        let endpoint =
            Endpoint::from_shared(format!("{}://{address}", self.endpoint.uri().scheme_str().unwrap_or_default()));
        self.configure(endpoint.map_err(|error| error.to_string())?.origin(self.endpoint.uri().clone()))
    }

    fn configure(&self, endpoint: Endpoint) -> Result<Endpoint, String> {
        let endpoint = endpoint.connect_timeout(CONNECT_TIMEOUT);
        match self.tls.clone() {
            Some(tls) => endpoint.tls_config(tls).map_err(|error| root_cause(&error).to_string()),
            None => Ok(endpoint),
        }
    }
}

impl ClientTls {
    fn load(&self, host: &str, document: &Document) -> Result<ClientTlsConfig, String> {
        let pem = |file: &String, kind: &str| {
            Some(document.read_file(file)?)
                .filter(|text| text.contains(&format!("{kind}-----")))
                .ok_or_else(|| format!("{file} is not a {} in PEM", kind.to_lowercase()))
        };
        let config =
            ClientTlsConfig::new().domain_name(self.server_name.as_deref().unwrap_or(host)).timeout(CONNECT_TIMEOUT);
        let config = match &self.ca_file {
            Some(file) => config.ca_certificate(Certificate::from_pem(pem(file, "CERTIFICATE")?)),
            None => config.with_native_roots(),
        };
        match (&self.cert_file, &self.key_file) {
            (Some(certificate), Some(key)) => {
                Ok(config.identity(Identity::from_pem(pem(certificate, "CERTIFICATE")?, pem(key, "PRIVATE KEY")?)))
            }
            (None, None) => Ok(config),
            _ => Err("cert_file and key_file go together".to_owned()),
        }
    }
}

pub(crate) fn in_process(service: Routes) -> Transport {
    Transport::new(TracedClient::new(ServiceExt::<Request<Body>>::map_err(service, |never| match never {}), None))
}

/// Sends the first of `keys` with each call.
pub(crate) fn over_network(channel: Channel, server: (&str, u16), keys: Option<&Keys>) -> Transport {
    // A key is known to fit a header.
    let mut bearer = keys.and_then(|keys| HeaderValue::try_from(format!("Bearer {}", keys.first())).ok());
    bearer.iter_mut().for_each(|bearer| bearer.set_sensitive(true));
    let authorized = channel.map_request(move |mut request: Request<Body>| {
        request.headers_mut().extend(bearer.clone().map(|bearer| (AUTHORIZATION, bearer)));
        request
    });
    let unreachable = |error| Status::unavailable(format!("it cannot be reached: {}", root_cause(&error)));
    Transport::new(TracedClient::new(authorized.map_err(unreachable), Some(server)))
}

/// The innermost error, which is the one that says what happened.
pub(crate) fn root_cause<'e>(error: &'e (dyn std::error::Error + 'static)) -> &'e (dyn std::error::Error + 'static) {
    error.source().map_or(error, root_cause)
}
