//! Large cells are refused before they fill the memory.

use futures_util::future::join_all;
use serde_json::json;

use crate::support::{Database, Engine, GATEWAY, Host, Server, Topology, isolated, on_each_engine};

on_each_engine!(a_wide_row_is_answered_if_it_fits, a_column_that_the_database_keeps_short_is_not_measured);

const DATASETS: &str = "[claims]\norg.type = 'integer'\n[datasets.note]\nscope = 'org = {{org}}'\n";

fn text_of(engine: Engine, bytes: usize) -> String {
    if engine == Engine::Sqlite { format!("printf('%.*c', {bytes}, 'x')") } else { format!("repeat('x', {bytes})") }
}

async fn a_wide_row_is_answered_if_it_fits(engine: Engine) {
    let (ty, [large, huge]) =
        (if engine.is_mysql() { "longtext" } else { "text" }, [3 << 20, 7 << 20].map(|bytes| text_of(engine, bytes)));
    let sql = format!(
        "CREATE TABLE note (id integer, a {ty}, b {ty}, org integer); INSERT INTO note VALUES (1, 'too wide 0', NULL, 1),
         (2, {large}, NULL, 1), (3, {large}, {large}, 1), (4, {huge}, 'b', 1), (5, {huge}, 'theirs', 2)"
    );
    let database = Database::new(engine, &sql).await;
    let host = Host::start(&database, &format!("max_answer_bytes = 5000000\n{DATASETS}"), Topology::SeparateWorker);
    let row = async |id: u8| {
        host.query("note", json!({ "select": ["a", "b"], "filter": { "col": "id", "op": "eq", "value": id } })).await
    };
    assert_eq!(row(1).await.rows(), json!([["too wide 0", null]]));
    assert!(row(2).await.rows() == json!([["x".repeat(3 << 20), null]]));
    for id in [3, 4] {
        row(id).await.assert_refused(422, "over 5000000 bytes");
    }
    let lengths = json!({ "select": ["id"], "filter": { "col": { "fn": "length", "args": ["a"] }, "op": "gt", "value": 4 << 20 } });
    assert_eq!(host.query("note", lengths).await.column(), json!([4]));
}

async fn a_column_that_the_database_keeps_short_is_not_measured(engine: Engine) {
    let sql = "CREATE TABLE note (org integer, code char(2), title varchar(512), body varchar(513))";
    let database = Database::new(engine, sql).await;
    let is_measured = |column: &str| {
        let query = json!({ "select": [column] }).to_string();
        let arguments = ["query", "note", &query, "--claims", r#"{"org": 1}"#, "--sql"];
        let shown = database.run(&database.configured(DATASETS), &arguments);
        assert!(shown.stdout.contains("SELECT"), "{}", shown.stderr);
        shown.stdout.contains("too wide")
    };
    let ignores_lengths = engine == Engine::Sqlite;
    assert_eq!(["code", "title", "body"].map(is_measured), [ignores_lengths, ignores_lengths, true]);
}

/// A process that asks for more than its limit of addresses is aborted.
#[tokio::test(flavor = "multi_thread")]
async fn many_large_answers_at_once_are_refused_within_a_gibibyte() {
    let sql = format!(
        "CREATE TABLE note (org integer, a text);
         WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 80) INSERT INTO note SELECT 1, {} FROM n",
        text_of(Engine::Sqlite, 1_000_000)
    );
    let database = Database::new(Engine::Sqlite, &sql).await;
    let roomy = "max_connections_per_user = 16\nquery_timeout = '1m'";
    let file = database.write("serve.toml", &(database.configured(&format!("{roomy}\n{DATASETS}")) + GATEWAY));
    let (mut limited, script) = (isolated("sh"), r#"ulimit -v 1048576 && exec "$0" serve --config "$1""#);
    // Each thread takes addresses of its own, so their number must not depend on the machine.
    limited.args(["-c", script, env!("CARGO_BIN_EXE_cortex-host"), &file]).env("TOKIO_WORKER_THREADS", "2");
    let host = Host::at(Server::start(&mut limited));
    for reply in join_all((0..16).map(|_| host.query("note", "{}"))).await {
        reply.assert_refused(422, "The answer is over");
    }
    assert_eq!(host.query("note", r#"{"limit": 2}"#).await.json()["rowCount"], 2);
}
