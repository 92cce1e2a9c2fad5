//! The OTLP exporters. Their crate reads most `OTEL_EXPORTER_OTLP_*` variables itself, but none of those for TLS, and
//! over gRPC it trusts no certificate unless it is given some.

use std::time::Duration;

use opentelemetry_otlp::tonic_types::transport::{Certificate, ClientTlsConfig, Identity};
use opentelemetry_otlp::{
    MetricExporter, OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT, SpanExporter, WithHttpConfig, WithTonicConfig,
};

type Outcome<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// What an exporter needs beyond what its crate reads.
enum Transport {
    Usual,
    Grpc(Box<ClientTlsConfig>),
    Http(reqwest::blocking::Client),
}

pub(crate) fn for_traces() -> Outcome<SpanExporter> {
    let exporter = SpanExporter::builder();
    Ok(match Transport::of("TRACES")? {
        Transport::Usual => exporter.build(),
        Transport::Grpc(tls) => exporter.with_tonic().with_tls_config(*tls).build(),
        Transport::Http(client) => exporter.with_http().with_http_client(client).build(),
    }?)
}

pub(crate) fn for_metrics() -> Outcome<MetricExporter> {
    let exporter = MetricExporter::builder();
    Ok(match Transport::of("METRICS")? {
        Transport::Usual => exporter.build(),
        Transport::Grpc(tls) => exporter.with_tonic().with_tls_config(*tls).build(),
        Transport::Http(client) => exporter.with_http().with_http_client(client).build(),
    }?)
}

pub(crate) fn setting(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The signal's own, or else the one for all signals.
pub(crate) fn otlp_setting(signal: &str, key: &str) -> Option<String> {
    setting(&format!("OTEL_EXPORTER_OTLP_{signal}_{key}")).or_else(|| setting(&format!("OTEL_EXPORTER_OTLP_{key}")))
}

impl Transport {
    fn of(signal: &str) -> Outcome<Self> {
        let word = |key| otlp_setting(signal, key).unwrap_or_default().trim().to_lowercase();
        let (endpoint, is_grpc) = (word("ENDPOINT"), word("PROTOCOL") == "grpc");
        let is_secure = match endpoint.split_once("://") {
            Some((scheme, _)) => scheme == "https",
            None => is_grpc && word("INSECURE") != "true",
        };
        if !is_secure {
            return Ok(Self::Usual);
        }
        let read = |key| otlp_setting(signal, key).map(|path| read_pem(key, &path)).transpose();
        let authorities = read("CERTIFICATE")?;
        let identity = match (read("CLIENT_CERTIFICATE")?, read("CLIENT_KEY")?) {
            (Some(certificate), Some(key)) => Some([certificate, key]),
            (None, None) => None,
            _ => return Err("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and _CLIENT_KEY must be set together".into()),
        };
        if is_grpc {
            return Ok(Self::Grpc(Box::new(grpc_tls(authorities, identity))));
        }
        let timeout = word("TIMEOUT").parse().map_or(OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT, Duration::from_millis);
        // A blocking client cannot be built on a thread of the runtime.
        let client = std::thread::spawn(move || http_client(authorities, identity, timeout)).join();
        Ok(Self::Http(client.map_err(|_| "the collector's client could not be built")??))
    }
}

fn read_pem(key: &str, path: &str) -> Result<String, String> {
    let fault = |cause: &str| format!("OTEL_EXPORTER_OTLP_{key} names {path}, which cannot be read: {cause}");
    let text = std::fs::read_to_string(path).map_err(|error| fault(&error.to_string()))?;
    let label = if key == "CLIENT_KEY" { "PRIVATE KEY" } else { "CERTIFICATE" };
    // The TLS libraries would take a file without one for an empty list, and every export would then fail.
    if text.contains(&format!("{label}-----")) { Ok(text) } else { Err(fault(&format!("it has no {label} in PEM"))) }
}

fn grpc_tls(authorities: Option<String>, identity: Option<[String; 2]>) -> ClientTlsConfig {
    let tls = match authorities {
        Some(authorities) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(authorities)),
        None => ClientTlsConfig::new().with_native_roots(),
    };
    match identity {
        Some([certificate, key]) => tls.identity(Identity::from_pem(certificate, key)),
        None => tls,
    }
}

fn http_client(
    authorities: Option<String>,
    identity: Option<[String; 2]>,
    timeout: Duration,
) -> reqwest::Result<reqwest::blocking::Client> {
    let mut client = reqwest::blocking::Client::builder().timeout(timeout);
    if let Some(authorities) = authorities {
        client = client.tls_certs_only(reqwest::Certificate::from_pem_bundle(authorities.as_bytes())?);
    }
    if let Some(identity) = identity {
        client = client.identity(reqwest::Identity::from_pem(identity.join("\n").as_bytes())?);
    }
    client.build()
}
