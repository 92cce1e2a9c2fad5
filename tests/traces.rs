//! One trace from the caller to the SQL, across two processes, as a collector receives it.
#![cfg(unix)]

use std::sync::{Arc, Mutex};

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use serde_json::json;

use crate::support::{Database, Engine, Host, Reply, Topology, fixture, mock_server, token};

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const CALLER: &str = "b7ad6b7169203331";

fn tree(spans: &[Span], parent: &[u8], depth: usize) -> String {
    let mut children: Vec<_> = spans.iter().filter(|span| span.parent_span_id == parent).collect();
    children.sort_by_key(|span| span.start_time_unix_nano);
    let line = |span: &Span| {
        format!("{}{} {:?}\n{}", "  ".repeat(depth), span.name, span.kind(), tree(spans, &span.span_id, depth + 1))
    };
    children.into_iter().map(line).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_is_one_trace_that_holds_no_secret() {
    let exports = Arc::new(Mutex::new(Vec::<axum::body::Bytes>::new()));
    let received = Arc::clone(&exports);
    let collect = async move |export| received.lock().unwrap().push(export);
    let collector = mock_server(axum::Router::new().route("/v1/traces", axum::routing::post(collect))).await;
    let database = Database::of_fixtures(Engine::Sqlite).await;
    let env = [("OTEL_EXPORTER_OTLP_ENDPOINT", collector.as_str()), ("RUST_LOG", "debug")];
    let mut host = Host::start_with(&database, &fixture("cortex.toml"), Topology::SeparateWorker, &env);

    let token = token(&json!({ "org": 1, "sub": "private-subject" }));
    let ask = |dataset, column| {
        let filter = json!({ "col": column, "op": "ne", "value": "private-literal" });
        let body = json!({ "query": { "filter": filter }, "context": { "threadId": "thread-7" } });
        host.post(dataset).header("X-End-User-Token", &token).body(body.to_string())
    };
    let answered = Reply::to(ask("sites", "name").header("traceparent", format!("00-{TRACE}-{CALLER}-01"))).await;
    assert!(answered.text.contains("Outpost"));
    assert_eq!(Reply::to(ask("myCrews", "name")).await.status, 200);
    Reply::to(ask("jobs", "state")).await.assert_refused(400, "private-literal");
    let mut worker = host.worker.take().unwrap();
    assert!(host.gateway.terminate().await && worker.terminate().await);

    let exports = exports.lock().unwrap();
    let decoded =
        exports.iter().flat_map(|export| ExportTraceServiceRequest::decode(&export[..]).unwrap().resource_spans);
    let mut spans: Vec<_> = decoded.flat_map(|resource| resource.scope_spans).flat_map(|scope| scope.spans).collect();
    spans.retain(|span| hex::encode(&span.trace_id) == TRACE);
    let expected = "\
POST /api/datasets/{name} Server
  cortex.query.v1.QueryService/RunQuery Client
    cortex.query.v1.QueryService/RunQuery Server
      bind Internal
      plan Internal
      render Internal
      SELECT Client
";
    assert_eq!(tree(&spans, &hex::decode(CALLER).unwrap(), 0), expected);

    let told = String::from_utf8_lossy(&exports.concat()).into_owned() + &host.gateway.output() + &worker.output();
    for wanted in ["thread-7", "FROM `site`", "cortex-host-worker"] {
        assert!(told.contains(wanted), "{wanted} is missing");
    }
    for secret in ["private-literal", "private-subject", &token, "test-dataset-key", "test-worker-key", "Outpost"] {
        assert!(!told.contains(secret), "{secret} got out");
    }
}
