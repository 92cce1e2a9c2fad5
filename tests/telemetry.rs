//! Traces, metrics and logs from separate processes, as a collector and a log reader receive them.
#![cfg(unix)]

use serde_json::{Value, json};

use crate::support::{Authority, Collector, Database, Engine, Host, Reply, Topology, eventually, fixture, token};

const TREE: &str = "\
POST /api/datasets/{name} Server
  cortex.query.v1.QueryService/RunQuery Client
    cortex.query.v1.QueryService/RunQuery Server
      bind Internal
      plan Internal
      render Internal
      SELECT site Client
";

async fn start(env: &[(&str, &str)]) -> (Database, Host) {
    let database = Database::of_fixtures(Engine::Sqlite).await;
    let host = Host::start_with(&database, &fixture("cortex.toml"), Topology::SeparateWorker, env);
    (database, host)
}

/// The exporters' own timers are too slow for this test, so all that arrives was flushed by the stop.
#[tokio::test(flavor = "multi_thread")]
async fn a_call_is_one_trace_that_holds_no_secret() {
    for protocol in ["http/protobuf", "grpc"] {
        let collector = Collector::start().await;
        let own =
            [("OTEL_EXPORTER_OTLP_PROTOCOL", protocol), ("OTEL_BSP_SCHEDULE_DELAY", "600000"), ("RUST_LOG", "debug")];
        let (_database, mut host) = start(&[&collector.env()[..1], &own].concat()).await;
        let token = token(&json!({ "org": 1, "sub": "private-subject" }));
        let ask = |dataset, column| {
            let filter = json!({ "col": column, "op": "ne", "value": "private-literal" });
            let body =
                json!({ "query": { "filter": filter }, "context": { "threadId": "thread-7", "requestId": "call-8" } });
            host.post(dataset).header("X-End-User-Token", &token).body(body.to_string())
        };
        let answered = ask("sites", "name").header("traceparent", Collector::traceparent()).send().await.unwrap();
        assert_eq!(answered.headers()["x-trace-id"], Collector::TRACE);
        assert!(answered.text().await.unwrap().contains("Outpost"));
        let unparented = ask("myCrews", "name").send().await.unwrap().headers()["x-trace-id"].clone();
        Reply::to(ask("jobs", "state")).await.assert_refused(400, "private-literal");
        Reply::to(host.bare(reqwest::Method::GET, "/readyz")).await;
        let mut worker = host.worker.take().unwrap();
        assert!(host.gateway.terminate().await && worker.terminate().await);

        assert_eq!(collector.tree(), TREE, "{protocol}");
        let roots: Vec<_> = collector.spans().into_iter().filter(|span| span.parent_span_id.is_empty()).collect();
        assert!(roots.len() == 2 && unparented == hex::encode(&roots[0].trace_id), "{roots:?}");
        let attributes = collector.attributes();
        for (span, wanted) in [
            (0, "cortex.dataset=sites cortex.request_id=call-8 cortex.row_count=4 cortex.thread_id=thread-7"),
            (
                0,
                "http.request.method=POST http.response.status_code=200 http.route=/api/datasets/{name} url.path=/api/datasets/sites",
            ),
            (
                1,
                "rpc.method=cortex.query.v1.QueryService/RunQuery rpc.status_code=OK rpc.system.name=grpc server.address=127.0.0.1",
            ),
            (6, "db.collection.name=site db.operation.name=SELECT db.query.text=SELECT"),
            (6, "db.response.returned_rows=4 db.system.name=sqlite"),
        ] {
            assert!(attributes[span].join(" ").contains(wanted), "{wanted} is not in {:?}", attributes[span]);
        }
        let series = collector.series();
        for wanted in [
            "http.server.request.duration POST 200 /api/datasets/{name} http = 2",
            "http.server.request.duration POST 400 /api/datasets/{name} http = 1",
            "rpc.server.call.duration cortex.query.v1.QueryService/RunQuery INVALID_ARGUMENT grpc = 1",
            "db.client.operation.duration sites sqlite = 1",
        ] {
            assert!(series.iter().any(|line| line == wanted), "{wanted} is not in {series:#?}");
        }
        let told = collector.text() + &host.gateway.output() + &worker.output();
        assert!(told.contains("cortex-host-worker") && told.contains(&format!("trace_id={}", Collector::TRACE)));
        for secret in ["private-literal", "private-subject", &token, "test-dataset-key", "test-worker-key", "Outpost"] {
            assert!(!told.contains(secret), "{secret} got out");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_pool_and_the_workers_are_counted() {
    let collector = Collector::start().await;
    let (_database, host) = start(&[collector.env()[0], ("OTEL_METRIC_EXPORT_INTERVAL", "50")]).await;
    assert_eq!(host.query("bays", "{}").await.status, 200);
    for wanted in [
        "db.client.connection.limit = 16",
        "db.client.connection.count used = 0",
        "db.client.connection.count idle = 1",
        "cortex.workers serving = 1",
    ] {
        eventually(wanted, async || collector.series().iter().any(|line| line == wanted)).await;
    }
}

#[tokio::test]
async fn json_logs_have_the_callers_trace_without_a_collector() {
    let (_database, host) = start(&[("CORTEX_LOG_FORMAT", "json")]).await;
    let refused = host.request("absent", "{}").header("traceparent", Collector::traceparent()).send().await.unwrap();
    assert_eq!(refused.headers()["x-trace-id"], Collector::TRACE);
    host.gateway.logs("refused", 1).await;
    let lines: Vec<Value> = host.gateway.output().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let line = lines.iter().find(|line| line["message"] == "refused").unwrap();
    assert_eq!(json!([line["level"], line["status"], line["trace_id"]]), json!(["INFO", 400, Collector::TRACE]));
}

/// It takes connections and never answers, and the exporters would wait on it for an hour.
#[tokio::test]
async fn a_collector_that_hangs_holds_up_no_call_and_no_stop() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let small_queue =
        [("OTEL_BSP_MAX_QUEUE_SIZE", "8"), ("OTEL_BSP_SCHEDULE_DELAY", "1"), ("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000")];
    let (_database, mut host) =
        start(&[&[("OTEL_EXPORTER_OTLP_ENDPOINT", url.as_str())][..], &small_queue].concat()).await;
    for _ in 0..50 {
        assert_eq!(host.query("bays", "{}").await.status, 200);
    }
    assert!(host.gateway.terminate().await);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_standard_variables_for_tls_and_propagation_apply() {
    let (authority, database) = (Authority::new(), Database::of_fixtures(Engine::Sqlite).await);
    authority.write_files(&database, "authority", &["client"]);
    let [trusted, certificate, key] =
        ["authority.pem", "client.pem", "client.key"].map(|name| database.folder().join(name).display().to_string());
    for protocol in ["http/protobuf", "grpc"] {
        let collector = Collector::behind_tls(&authority).await;
        let own = [
            ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
            ("OTEL_EXPORTER_OTLP_CERTIFICATE", &trusted),
            ("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", &certificate),
            ("OTEL_EXPORTER_OTLP_CLIENT_KEY", &key),
            ("OTEL_PROPAGATORS", "b3"),
        ];
        let env = [&collector.env()[..], &own].concat();
        let host = Host::start_with(&database, &fixture("cortex.toml"), Topology::SeparateWorker, &env);
        Reply::to(host.request("sites", "{}").header("b3", &Collector::traceparent()[3..].replace("-01", "-1")))
            .await
            .rows();
        eventually(protocol, async || collector.tree() == TREE).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs"]
async fn a_database_that_is_down_does_not_fill_the_log() {
    let database = Database::of_fixtures(Engine::Postgres).await;
    let host = Host::start(&database, &fixture("cortex.toml"), Topology::OneProcess);
    database.server().stop();
    for _ in 0..200 {
        assert_eq!(host.query("sites", "{}").await.status, 503);
    }
    assert!(host.gateway.output().lines().count() < 20, "{}", host.gateway.output());
}
