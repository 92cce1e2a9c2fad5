//! One trace from the caller to the SQL, across two processes, as a collector receives it.
#![cfg(unix)]

use serde_json::json;

use crate::support::{Collector, Database, Engine, Host, Reply, Topology, fixture, token};

#[tokio::test(flavor = "multi_thread")]
async fn a_call_is_one_trace_that_holds_no_secret() {
    let collector = Collector::start().await;
    let database = Database::of_fixtures(Engine::Sqlite).await;
    let env = [collector.env()[0], ("RUST_LOG", "debug")];
    let mut host = Host::start_with(&database, &fixture("cortex.toml"), Topology::SeparateWorker, &env);

    let token = token(&json!({ "org": 1, "sub": "private-subject" }));
    let ask = |dataset, column| {
        let filter = json!({ "col": column, "op": "ne", "value": "private-literal" });
        let body = json!({ "query": { "filter": filter }, "context": { "threadId": "thread-7" } });
        host.post(dataset).header("X-End-User-Token", &token).body(body.to_string())
    };
    let answered = Reply::to(ask("sites", "name").header("traceparent", Collector::traceparent())).await;
    assert!(answered.text.contains("Outpost"));
    assert_eq!(Reply::to(ask("myCrews", "name")).await.status, 200);
    Reply::to(ask("jobs", "state")).await.assert_refused(400, "private-literal");
    let mut worker = host.worker.take().unwrap();
    assert!(host.gateway.terminate().await && worker.terminate().await);

    let expected = "\
POST /api/datasets/{name} Server
  cortex.query.v1.QueryService/RunQuery Client
    cortex.query.v1.QueryService/RunQuery Server
      bind Internal
      plan Internal
      render Internal
      SELECT Client
";
    assert_eq!(collector.tree(), expected);

    let told = collector.text() + &host.gateway.output() + &worker.output();
    for wanted in ["thread-7", "FROM `site`", "cortex-host-worker"] {
        assert!(told.contains(wanted), "{wanted} is missing");
    }
    for secret in ["private-literal", "private-subject", &token, "test-dataset-key", "test-worker-key", "Outpost"] {
        assert!(!told.contains(secret), "{secret} got out");
    }
}
