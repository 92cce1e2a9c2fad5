//! Too many callers, slow callers, and a stop in the middle of a call.

use serde_json::json;
use sqlx::{ConnectOptions, Executor};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::cancellation::{SCHEMA, SLOW};
use crate::support::{Database, Engine, GATEWAY, Host, Reply, Topology, eventually, token};

const DATASETS: &str = "query_timeout = '1h'\n[datasets]\nparent.public = true\nchild.public = true";

async fn with_gateway_settings(settings: &str) -> (Database, Host) {
    let database = Database::new(Engine::Sqlite, SCHEMA).await;
    let host = Host::serving(
        &database,
        &(database.configured(DATASETS) + &GATEWAY.replace("[identity]", &format!("{settings}\n[identity]"))),
    );
    (database, host)
}

#[tokio::test]
async fn one_users_slow_queries_leave_room_for_the_others() {
    let database = Database::new(Engine::Sqlite, SCHEMA).await;
    let host = Host::start(
        &database,
        &format!("max_connections = 2\nmax_queued = 3\nqueue_timeout = '1h'\n{DATASETS}"),
        Topology::SeparateWorker,
    );
    let mut slow = tokio::task::JoinSet::new();
    for _ in 0..10 {
        slow.spawn(host.request("parent", SLOW).send());
    }
    // One runs and three wait.
    for _ in 0..6 {
        let shed = slow.join_next().await.unwrap().unwrap().unwrap();
        assert_eq!((shed.status().as_u16(), shed.headers()["retry-after"].as_bytes()), (503, &b"1"[..]));
    }
    assert_eq!(host.call("parent", &json!({ "sub": "other" }), &json!({ "query": {} })).await.rows(), json!([[1]]));
    assert!(slow.try_join_next().is_none());
    slow.abort_all();
    eventually("their places are free again", async || host.query("parent", "{}").await.status == 200).await;
}

#[tokio::test]
async fn a_full_gateway_refuses_calls_but_not_probes() {
    let (_database, host) = with_gateway_settings("max_requests = 1").await;
    let mut slow: tokio::task::JoinSet<_> =
        [(); 2].map(|()| Reply::to(host.request("parent", SLOW))).into_iter().collect();
    slow.join_next().await.unwrap().unwrap().assert_refused(503, "unavailable");
    assert_eq!(Reply::to(host.bare(reqwest::Method::GET, "/readyz")).await.status, 200);
    slow.abort_all();
    eventually("it has room", async || host.query("parent", "{}").await.status == 200).await;
}

#[tokio::test]
async fn clients_that_stall_are_cut_off() {
    let (_database, host) = with_gateway_settings("header_timeout = '500ms'\nmax_connections = 3").await;
    let head = "POST /api/datasets/parent HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer test-dataset-key\r\n";
    let mut stalled = Vec::new();
    for sent in [String::new(), head.to_owned(), format!("{head}Content-Length: 9\r\n\r\n{{")] {
        let mut stream = TcpStream::connect(&host.gateway.address).await.unwrap();
        stream.write_all(sent.as_bytes()).await.unwrap();
        stalled.push(stream);
    }
    assert_eq!(host.query("parent", "{}").await.rows(), json!([[1]]));
    let mut said = Vec::new();
    for mut stream in stalled {
        let mut text = String::new();
        stream.read_to_string(&mut text).await.unwrap();
        said.push(text.lines().next().unwrap_or_default().to_owned());
    }
    assert_eq!(said, ["", "", "HTTP/1.1 408 Request Timeout"]);
    let huge = host.post("parent").header("X-End-User-Token", token(&json!({ "pad": "x".repeat(200_000) })));
    assert!(huge.send().await.ok().is_none_or(|response| response.status() == 431));
}

#[tokio::test]
async fn answers_that_nobody_reads_are_bounded() {
    let (database, host) = with_gateway_settings("max_unsent_bytes = 1").await;
    database.execute("ALTER TABLE child ADD story text; UPDATE child SET story = hex(zeroblob(15000))").await;
    let large = r#"{"select": ["story"]}"#;
    eventually("the column appears", async || host.query("child", large).await.status == 200).await;
    let unread = host.request("child", large).send().await.unwrap();
    assert_eq!((unread.status().as_u16(), host.query("child", large).await.status), (200, 503));
    assert_eq!(host.query("parent", "{}").await.status, 200);
    drop(unread);
    eventually("there is room again", async || host.query("child", large).await.status == 200).await;
}

#[cfg(unix)]
#[tokio::test]
async fn a_stop_lets_the_call_in_progress_finish() {
    let database = Database::new(Engine::Sqlite, SCHEMA).await;
    let mut host =
        Host::start(&database, &format!("max_connections = 1\nmax_queued = 0\n{DATASETS}"), Topology::SeparateWorker);
    let file = sqlx::sqlite::SqliteConnectOptions::new().filename(database.folder().join("test.db"));
    let mut writer = file.connect().await.unwrap();
    writer.execute("BEGIN EXCLUSIVE").await.unwrap();
    // The lock holds one call up, and the other being refused shows that it has arrived.
    let mut calls: tokio::task::JoinSet<_> =
        [(); 2].map(|()| Reply::to(host.request("parent", "{}"))).into_iter().collect();
    assert_eq!(calls.join_next().await.unwrap().unwrap().status, 503);

    let mut worker = host.worker.take().unwrap();
    [&host.gateway, &worker].iter().for_each(|server| server.signal("TERM"));
    for server in [&host.gateway, &worker] {
        eventually("it stops listening", async || TcpStream::connect(&server.address).await.is_err()).await;
    }
    writer.execute("COMMIT").await.unwrap();
    assert_eq!(calls.join_next().await.unwrap().unwrap().rows(), json!([[1]]));
    assert!(host.gateway.exits_cleanly().await && worker.exits_cleanly().await);
}
