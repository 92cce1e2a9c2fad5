//! Bodies that are malformed, oversized, deep or huge, at the gateway. `worker.rs` sends the like over gRPC.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Database, Engine, Host, Reply, Topology, fixture, on_each_engine, on_each_mysql, token};

on_each_engine!(the_deepest_legal_queries_are_answered, the_widest_legal_queries_are_answered);
on_each_mysql!(a_statement_that_multiplies_is_refused);

const IS_ONE: &str = r#"{"col": "id", "op": "eq", "value": 1}"#;

async fn start(engine: Engine) -> (Database, Host) {
    let database = Database::of_fixtures(engine).await;
    let host = Host::start(&database, &fixture("cortex.toml"), Topology::SeparateWorker);
    (database, host)
}

fn nest(before: &str, middle: &str, after: &str, times: usize) -> String {
    format!("{}{middle}{}", before.repeat(times), after.repeat(times))
}

fn in_lists(lists: usize) -> Value {
    json!({ "select": ["id"], "filter": vec![json!({ "col": "id", "op": "in", "value": vec![1; 1000] }); lists] })
}

async fn the_deepest_legal_queries_are_answered(engine: Engine) {
    let (_database, host) = start(engine).await;
    // The query is level 1, so a filter has 31 levels to itself.
    let nots = |times| format!(r#"{{"select": ["id"], "filter": {}}}"#, nest(r#"{"not":"#, IS_ONE, "}", times));
    let subject = |operand| format!(r#"{{"select": ["id"], "filter": {{"col": {operand}, "op": "eq", "value": 1}}}}"#);
    let sums = |times| subject(nest(r#"{"op": "+", "right": 0, "left":"#, r#""id""#, "}", times));
    let cases = |times| subject(nest(&format!(r#"{{"case": [{{"when": {IS_ONE}, "then":"#), r#""id""#, "}]}", times));
    for (deepest, deeper) in [(nots(30), nots(31)), (sums(30), sums(31)), (cases(9), cases(10))] {
        assert_eq!(host.query("jobs", deepest).await.column(), json!([1]));
        host.query("jobs", deeper).await.assert_refused(400, "more than 32 levels");
    }
}

async fn the_widest_legal_queries_are_answered(engine: Engine) {
    let (_database, host) = start(engine).await;
    assert_eq!(host.query("jobs", in_lists(30)).await.column(), json!([1]));
    let any: Vec<_> = (6..3000).map(|id| json!({ "col": "id", "op": "eq", "value": id })).collect();
    assert_eq!(host.query("jobs", json!({ "select": ["id"], "filter": { "any": any } })).await.column(), json!([6]));
    let coalesce = json!({ "expr": { "fn": "coalesce", "args": vec!["id"; 3000] }, "as": "first" });
    assert_eq!(
        host.query("jobs", json!({ "select": [coalesce], "sort": [{ "col": "id" }], "limit": 1 })).await.column(),
        json!([1])
    );
    let ancestor = |steps| json!({ "select": [format!("{}name", "parent.".repeat(steps))], "limit": 1 });
    assert_eq!(host.query("sites", ancestor(60)).await.column(), json!([null]));
    host.query("sites", ancestor(61)).await.assert_refused(400, "more than 61 tables");
    assert_eq!(
        host.query("bays", r#"{"limit": 1e30, "offset": 1e30, "sort": [{"col": "slot"}]}"#).await.rows(),
        json!([])
    );
}

async fn a_statement_that_multiplies_is_refused(engine: Engine) {
    let (_database, host) = start(engine).await;
    let rounded = nest(r#"{"fn": "round", "args": ["#, r#""weight""#, "]}", 14);
    host.query("jobs", format!(r#"{{"select": [{{"expr": {rounded}, "as": "x"}}]}}"#))
        .await
        .assert_refused(400, "Nest less");
}

#[tokio::test]
async fn hostile_sizes_are_refused_and_the_host_goes_on() {
    let (_database, host) = start(Engine::Sqlite).await;
    let heavy = json!({ "expr": { "fn": "coalesce", "args": vec!["id"; 5000] }, "as": "x" });
    let long_text = json!({ "expr": { "value": "é".repeat(60_000) }, "as": "x" });
    let many_keys: Vec<_> = (0..1001).map(|key| json!({ "expr": "id", "as": format!("k{key}") })).collect();
    for (query, mentioning) in [
        (format!(r#"{{"filter": {}}}"#, nest(r#"{"not":"#, IS_ONE, "}", 5000)), "more than 32 levels"),
        (nest("[", "", "]", 100_000), "more than 32 levels"),
        ("[".repeat(200_000), "not valid JSON"),
        (in_lists(51).to_string(), "more than 50000 nodes"),
        (in_lists(40).to_string(), "more literals than this database takes"),
        (json!({ "select": [heavy], "sort": vec![json!({ "col": "x" }); 5000] }).to_string(), "more than 50000 nodes"),
        (
            json!({ "select": [long_text], "sort": vec![json!({ "col": "x" }); 5000] }).to_string(),
            "more than 50000 nodes",
        ),
        (json!({ "window": vec![json!({ "fn": "count", "as": "n" }); 101] }).to_string(), "at most 100 windows"),
        (json!({ "select": many_keys }).to_string(), "at most 1000 keys"),
        (json!({ "select": ["id"], "sort": vec![json!({ "col": "id" }); 5000] }).to_string(), "database's own limits"),
        (json!({ "select": ["字".repeat(80_000)] }).to_string(), "字…'"),
        (json!({ "join": ["site.jobs.".repeat(20_000)] }).to_string(), "more than 61 tables"),
        (r#"{"filter": {"col": "fee", "op": "gt", "value": 1e999999999999}}"#.to_owned(), "out of range"),
        (format!(r#"{{"filter": {{"col": "fee", "op": "gt", "value": {}}}}}"#, "9".repeat(200_000)), "out of range"),
    ] {
        host.query("jobs", query).await.assert_refused(400, mentioning);
    }
    let zero = r#"{"select": ["id"], "filter": {"col": "hours", "op": "eq", "value": 0e999999999}}"#;
    assert_eq!(host.query("jobs", zero).await.column(), json!([3]));
}

#[tokio::test]
async fn a_body_may_have_256_kib() {
    let (_database, host) = start(Engine::Sqlite).await;
    let padded = |bytes: usize| format!("{{}}{}", " ".repeat(bytes - r#"{"query":{}}"#.len()));
    assert_eq!(host.query("bays", padded(256 * 1024)).await.status, 200);
    for bytes in [256 * 1024 + 1, 8 << 20] {
        host.query("bays", padded(bytes)).await.assert_refused(413, "256 KiB");
    }
}

#[tokio::test]
async fn malformed_requests_get_the_envelope() {
    let (_database, host) = start(Engine::Sqlite).await;
    let send = async |body: &'static [u8]| {
        Reply::to(host.post("bays").header("X-End-User-Token", token(&Value::Null)).body(body)).await
    };
    for (body, mentioning) in [
        (&b""[..], "not valid JSON"),
        (b"{\"query\": {}} {}", "trailing characters"),
        (b"{\"query\": {\"select\": [\"\xff\"]}}", "not valid JSON"),
        (b"{\"query\": {\"select\": [\"\\ud800\"]}}", "not valid JSON"),
        (b"[]", "body: Expected an object"),
        (b"{\"select\": [\"id\"]}", "'query' is missing"),
        (b"{\"query\": {}, \"limit\": 1}", "Unknown key 'limit'"),
        (b"{\"query\": {}, \"query\": {}}", "'query' is repeated"),
        (b"{\"query\": {}, \"context\": {\"timeZone\": 2}}", "context.timeZone: Expected a string"),
    ] {
        send(body).await.assert_refused(400, mentioning);
    }
    assert_eq!(send(b"\xef\xbb\xbf{\"query\": {},\r\n\"context\": {\"later\": [null]}}").await.status, 200);
    host.query("%ff", "{}").await.assert_refused(400, "not UTF-8");
    Reply::to(host.bare(Method::GET, "/api/datasets/bays")).await.assert_refused(405, "method");
    Reply::to(host.bare(Method::GET, "/api/nothing")).await.assert_refused(404, "no such path");
}
