//! An OTLP collector over HTTP.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;

use super::mock_server;

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const CALLER: &str = "b7ad6b7169203331";

pub(crate) struct Collector {
    url: String,
    exports: Arc<Mutex<Vec<Bytes>>>,
}

impl Collector {
    pub(crate) async fn start() -> Self {
        let exports = Arc::new(Mutex::new(Vec::new()));
        let received = Arc::clone(&exports);
        let collect = async move |export| received.lock().unwrap().push(export);
        Self { url: mock_server(axum::Router::new().route("/v1/traces", axum::routing::post(collect))).await, exports }
    }

    /// What makes a process export here, promptly.
    pub(crate) fn env(&self) -> [(&str, &str); 2] {
        [("OTEL_EXPORTER_OTLP_ENDPOINT", &self.url), ("OTEL_BSP_SCHEDULE_DELAY", "50")]
    }

    /// The header of a caller whose trace [`Self::tree`] draws.
    pub(crate) fn traceparent() -> String {
        format!("00-{TRACE}-{CALLER}-01")
    }

    pub(crate) fn tree(&self) -> String {
        let exports = self.exports.lock().unwrap();
        let decoded =
            exports.iter().flat_map(|export| ExportTraceServiceRequest::decode(&export[..]).unwrap().resource_spans);
        let mut spans: Vec<_> =
            decoded.flat_map(|resource| resource.scope_spans).flat_map(|scope| scope.spans).collect();
        spans.retain(|span| hex::encode(&span.trace_id) == TRACE);
        spans.sort_by_key(|span| span.start_time_unix_nano);
        draw(&spans, &hex::decode(CALLER).unwrap(), 0)
    }

    /// All that it has received, for searching.
    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.exports.lock().unwrap().concat()).into_owned()
    }
}

fn draw(spans: &[Span], parent: &[u8], depth: usize) -> String {
    let line = |span: &Span| {
        format!("{}{} {:?}\n{}", "  ".repeat(depth), span.name, span.kind(), draw(spans, &span.span_id, depth + 1))
    };
    spans.iter().filter(|span| span.parent_span_id == parent).map(line).collect()
}
