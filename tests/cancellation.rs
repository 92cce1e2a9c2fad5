//! A query that nobody waits for stops in the database, and its connection serves the next one.
//!
//! Each host has one connection and the slow query would run for hours, so a later answer proves that it stopped.

use serde_json::json;
use sqlx::PgConnection;

use crate::support::{Database, Engine, Host, Reply, Topology, eventually, on_each_engine, on_each_server};

on_each_engine!(past_its_timeout, when_the_caller_hangs_up, when_the_answer_is_too_large);
#[cfg(unix)]
on_each_server!(the_server_stops_it_when_the_host_cannot);

pub(crate) const SCHEMA: &str = "
    CREATE TABLE parent (id integer PRIMARY KEY);
    CREATE TABLE child (id integer PRIMARY KEY, parent_id integer REFERENCES parent (id));
    INSERT INTO parent VALUES (1);
    INSERT INTO child WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000) SELECT i, 1 FROM n;";

pub(crate) const DATASETS: &str = "max_connections = 1\nqueue_timeout = \"1h\"\nschema_check_interval = \"1h\"\n[datasets]\nparent = { public = true }\nchild = { public = true }";

pub(crate) const SLOW: &str =
    r#"{"aggregate": [{"fn": "sum", "col": "child.parent.child.parent.child.parent.child.id", "as": "n"}]}"#;

/// The host's sessions that have run a dataset's query, as their process ids and whether they are running one.
async fn sessions(admin: &mut PgConnection) -> Vec<(i32, bool)> {
    let sql = "SELECT pid, state = 'active' FROM pg_stat_activity
        WHERE application_name = 'cortex-host' AND backend_type = 'client backend' AND query LIKE '%LIMIT%'";
    sqlx::query_as(sql).fetch_all(admin).await.unwrap()
}

/// Whether the server is working on the slow query.
pub(crate) async fn is_running(database: &Database, engine: Engine) -> bool {
    let count: i64 = if engine == Engine::Postgres {
        let sql = "SELECT count(*) FROM pg_stat_activity WHERE state = 'active' AND query LIKE '%LEFT' || ' JOIN%'";
        sqlx::query_scalar(sql).fetch_one(&mut database.postgres().await).await.unwrap()
    } else {
        let sql = "SELECT count(*) FROM information_schema.processlist WHERE db = database() AND info LIKE concat('%LEFT', ' JOIN%')";
        sqlx::query_scalar(sql).fetch_one(&mut database.mysql().await).await.unwrap()
    };
    count > 0
}

#[cfg(unix)]
async fn the_server_stops_it_when_the_host_cannot(engine: Engine) {
    let database = Database::new(engine, SCHEMA).await.for_a_reader().await;
    let host = Host::start(&database, &format!("query_timeout = \"3s\"\n{DATASETS}"), Topology::OneProcess);
    let _slow = tokio::spawn(host.request("parent", SLOW).send());
    eventually("the slow query runs", async || is_running(&database, engine).await).await;
    host.gateway.signal("STOP");
    eventually("the server stops it", async || !is_running(&database, engine).await).await;
}

async fn past_its_timeout(engine: Engine) {
    let database = Database::new(engine, SCHEMA).await;
    let host = Host::start(&database, &format!("query_timeout = \"1s\"\n{DATASETS}"), Topology::SeparateWorker);
    assert_eq!(host.query("parent", "{}").await.rows(), json!([[1]]));
    let before = if engine == Engine::Postgres { sessions(&mut database.postgres().await).await } else { Vec::new() };

    let reply = host.query("parent", SLOW).await;
    reply.assert_refused(504, "ran past 1s");
    assert_eq!(reply.json()["error"]["kind"], "timeout");
    assert_eq!(host.query("parent", "{}").await.rows(), json!([[1]]));
    if engine == Engine::Postgres {
        assert_eq!((sessions(&mut database.postgres().await).await, before.len()), (before, 1));
    }
    assert!(!host.worker.unwrap().output().contains("did not stop"));
}

async fn when_the_caller_hangs_up(engine: Engine) {
    let database = Database::new(engine, SCHEMA).await.for_a_reader().await;
    for topology in [Topology::OneProcess, Topology::SeparateWorker] {
        let host = Host::start(&database, &format!("query_timeout = \"1h\"\n{DATASETS}"), topology);
        let slow = tokio::spawn(host.request("parent", SLOW).send());
        // While the slow query has the connection, a quick one gets no answer.
        let quick = || host.request("parent", "{}").timeout(std::time::Duration::from_millis(300)).send();
        eventually("the slow query runs", async || quick().await.is_err()).await;
        slow.abort();
        assert_eq!(host.query("parent", "{}").await.rows(), json!([[1]]), "{topology:?}");
        assert!(engine == Engine::Sqlite || !is_running(&database, engine).await);
        assert!(!host.worker.as_ref().unwrap_or(&host.gateway).output().contains("did not stop"));
    }
}

async fn when_the_answer_is_too_large(engine: Engine) {
    let database = Database::new(engine, SCHEMA).await;
    let host = Host::start(&database, &format!("max_answer_bytes = 2000\n{DATASETS}"), Topology::OneProcess);
    host.query("child", "{}").await.assert_refused(422, "over 2000 bytes");
    assert_eq!(host.query("child", r#"{"sort": [{"col": "id"}], "limit": 2}"#).await.column(), json!([1, 2]));
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs"]
async fn a_database_that_goes_away_and_comes_back() {
    let database = Database::new(Engine::Postgres, SCHEMA).await;
    let host = Host::start(&database, DATASETS, Topology::SeparateWorker);
    let readiness = async || Reply::to(host.bare(reqwest::Method::GET, "/readyz")).await.status;
    assert_eq!(readiness().await, 200);

    database.server().stop();
    host.query("parent", "{}").await.assert_refused(503, "unavailable");
    assert_eq!(readiness().await, 503);
    database.server().start();
    assert_eq!(host.query("parent", "{}").await.rows(), json!([[1]]));

    // This time the pool still holds a dead connection, which the caller must not notice.
    database.server().stop();
    database.server().start();
    assert_eq!(host.query("parent", "{}").await.rows(), json!([[1]]));
}
