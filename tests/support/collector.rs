//! An OTLP collector, over HTTP and gRPC on one port.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use opentelemetry_proto::tonic::collector::metrics::v1 as metrics;
use opentelemetry_proto::tonic::collector::trace::v1 as traces;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::metrics::v1::{metric, number_data_point};
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use tonic::transport::{Certificate, Identity, Server, ServerTlsConfig};
use tonic::{Request, Response, Status};

use super::Authority;

const CALLER: &str = "b7ad6b7169203331";

pub(crate) struct Collector {
    url: String,
    received: Arc<Received>,
}

#[derive(Default)]
struct Received {
    traces: Mutex<Vec<traces::ExportTraceServiceRequest>>,
    metrics: Mutex<Vec<metrics::ExportMetricsServiceRequest>>,
}

impl Collector {
    pub(crate) const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";

    pub(crate) async fn start() -> Self {
        Self::listening(Server::builder(), "http").await
    }

    /// It takes only clients that have a certificate from the same authority.
    pub(crate) async fn behind_tls(authority: &Authority) -> Self {
        let _ = tokio_rustls::rustls::crypto::aws_lc_rs::default_provider().install_default();
        let (certificate, key) = authority.issue("127.0.0.1");
        let tls = ServerTlsConfig::new().identity(Identity::from_pem(certificate, key));
        let server = Server::builder().tls_config(tls.client_ca_root(Certificate::from_pem(authority.pem())));
        Self::listening(server.unwrap(), "https").await
    }

    async fn listening(server: Server, scheme: &str) -> Self {
        let received = Arc::new(Received::default());
        let (for_traces, for_metrics) = (Arc::clone(&received), Arc::clone(&received));
        let over_grpc = tonic::service::Routes::new(traces::trace_service_server::TraceServiceServer::from_arc(
            Arc::clone(&received),
        ))
        .add_service(metrics::metrics_service_server::MetricsServiceServer::from_arc(Arc::clone(&received)));
        let router = (over_grpc.into_axum_router())
            .route(
                "/v1/traces",
                axum::routing::post(async move |export: Bytes| {
                    for_traces.traces.lock().unwrap().push(Message::decode(export).unwrap())
                }),
            )
            .route(
                "/v1/metrics",
                axum::routing::post(async move |export: Bytes| {
                    for_metrics.metrics.lock().unwrap().push(Message::decode(export).unwrap())
                }),
            );
        let incoming = tonic::transport::server::TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
        let url = format!("{scheme}://{}", incoming.local_addr().unwrap());
        tokio::spawn(server.accept_http1(true).serve_with_incoming(router, incoming));
        Self { url, received }
    }

    /// What makes a process export here, promptly.
    pub(crate) fn env(&self) -> [(&str, &str); 2] {
        [("OTEL_EXPORTER_OTLP_ENDPOINT", &self.url), ("OTEL_BSP_SCHEDULE_DELAY", "50")]
    }

    /// The header of a caller whose trace [`Self::tree`] draws.
    pub(crate) fn traceparent() -> String {
        format!("00-{}-{CALLER}-01", Self::TRACE)
    }

    pub(crate) fn spans(&self) -> Vec<Span> {
        let exports = self.received.traces.lock().unwrap().clone();
        let scopes =
            exports.into_iter().flat_map(|export| export.resource_spans).flat_map(|resource| resource.scope_spans);
        let mut spans: Vec<_> = scopes.flat_map(|scope| scope.spans).collect();
        spans.sort_by_key(|span| span.start_time_unix_nano);
        spans
    }

    pub(crate) fn tree(&self) -> String {
        draw(&self.spans_of_the_caller(), &hex::decode(CALLER).unwrap(), 0)
    }

    /// Those of each span in [`Self::tree`], as `key=value`.
    pub(crate) fn attributes(&self) -> Vec<Vec<String>> {
        self.spans_of_the_caller().iter().map(|span| pairs(&span.attributes)).collect()
    }

    /// Each series as its name, its attributes' values in order of key, and its count or level.
    pub(crate) fn series(&self) -> Vec<String> {
        let exports = self.received.metrics.lock().unwrap().clone();
        let scopes =
            exports.into_iter().flat_map(|export| export.resource_metrics).flat_map(|resource| resource.scope_metrics);
        let mut lines = Vec::new();
        for metric in scopes.flat_map(|scope| scope.metrics) {
            let mut add = |attributes: &[KeyValue], amount: i64| {
                let values = pairs(attributes).into_iter().map(|pair| pair.split_once('=').unwrap().1.to_owned());
                lines.push(
                    [metric.name.clone()]
                        .into_iter()
                        .chain(values)
                        .chain([format!("= {amount}")])
                        .collect::<Vec<_>>()
                        .join(" "),
                );
            };
            match metric.data.as_ref().unwrap() {
                metric::Data::Histogram(all) => {
                    all.data_points.iter().for_each(|point| add(&point.attributes, point.count as i64))
                }
                metric::Data::Sum(all) => all.data_points.iter().for_each(|point| {
                    let Some(number_data_point::Value::AsInt(level)) = point.value else { panic!("{point:?}") };
                    add(&point.attributes, level);
                }),
                other => panic!("{other:?}"),
            }
        }
        lines
    }

    /// All that it has received, for searching.
    pub(crate) fn text(&self) -> String {
        format!("{:?}{:?}", self.received.traces.lock().unwrap(), self.received.metrics.lock().unwrap())
    }

    fn spans_of_the_caller(&self) -> Vec<Span> {
        self.spans().into_iter().filter(|span| hex::encode(&span.trace_id) == Self::TRACE).collect()
    }
}

#[tonic::async_trait]
impl traces::trace_service_server::TraceService for Received {
    async fn export(
        &self,
        export: Request<traces::ExportTraceServiceRequest>,
    ) -> Result<Response<traces::ExportTraceServiceResponse>, Status> {
        self.traces.lock().unwrap().push(export.into_inner());
        Ok(Response::new(Default::default()))
    }
}

#[tonic::async_trait]
impl metrics::metrics_service_server::MetricsService for Received {
    async fn export(
        &self,
        export: Request<metrics::ExportMetricsServiceRequest>,
    ) -> Result<Response<metrics::ExportMetricsServiceResponse>, Status> {
        self.metrics.lock().unwrap().push(export.into_inner());
        Ok(Response::new(Default::default()))
    }
}

fn pairs(attributes: &[KeyValue]) -> Vec<String> {
    let pair = |attribute: &KeyValue| match attribute.value.as_ref().and_then(|value| value.value.as_ref()) {
        Some(Value::StringValue(text)) => format!("{}={text}", attribute.key),
        Some(Value::IntValue(number)) => format!("{}={number}", attribute.key),
        other => format!("{}={other:?}", attribute.key),
    };
    let mut pairs: Vec<_> = attributes.iter().map(pair).collect();
    pairs.sort();
    pairs
}

fn draw(spans: &[Span], parent: &[u8], depth: usize) -> String {
    let line = |span: &Span| {
        format!("{}{} {:?}\n{}", "  ".repeat(depth), span.name, span.kind(), draw(spans, &span.span_id, depth + 1))
    };
    spans.iter().filter(|span| span.parent_span_id == parent).map(line).collect()
}
