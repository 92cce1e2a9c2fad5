//! How each engine's types are read. A cell that is not of its column's type is null everywhere.

mod mysql;
mod postgres;
mod sqlite;

use serde_json::{Value, json};

use crate::support::{Database, Engine, Host, Topology, on_each_engine};

on_each_engine!(a_column_that_ignores_case);

const PUBLIC: &str = "[datasets.t]\npublic = true\norder_by = [{ col = 'id' }]\n[datasets.t.columns]\n";

async fn start(engine: Engine, sql: &str, columns: &str) -> (Database, Host) {
    let database = Database::new(engine, sql).await.for_a_reader().await;
    let host = Host::start(&database, &format!("{PUBLIC}{columns}"), Topology::OneProcess);
    (database, host)
}

async fn values(host: &Host, column: &str) -> Value {
    host.query("t", json!({ "select": [column] })).await.column()
}

async fn ids_where(host: &Host, column: &str, op: &str, value: Value) -> Value {
    let mut filter = json!({ "col": column, "op": op, "value": value });
    filter.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    host.query("t", json!({ "select": ["id"], "filter": filter })).await.column()
}

async fn reduce(host: &Host, function: &str, column: &str) -> Value {
    host.query("t", json!({ "aggregate": [{ "fn": function, "col": column, "as": "x" }] })).await.column()[0].clone()
}

async fn a_column_that_ignores_case(engine: Engine) {
    let (setup, ty) = match engine {
        Engine::Sqlite => ("", "text COLLATE NOCASE"),
        Engine::Postgres => ("CREATE EXTENSION citext;", "citext"),
        Engine::MySql | Engine::MariaDb => ("", "text COLLATE utf8mb4_general_ci"),
    };
    let sql = format!(
        "{setup} CREATE TABLE t (id integer, email {ty}, code text); INSERT INTO t VALUES (1, 'Ann@x', 'a'), (2, 'ann@x', 'A')"
    );
    let (_database, host) = start(engine, &sql, "").await;
    let counts = async |key: Value, having: Value| {
        let query = json!({ "groupBy": [{ "expr": key, "as": "key" }], "aggregate": [{ "fn": "count", "as": "n" }], "having": having });
        host.query("t", query).await.rows().as_array().unwrap().iter().map(|row| row[1].clone()).collect::<Value>()
    };
    let is = |text| json!({ "col": "key", "op": "eq", "value": text });
    assert_eq!(counts(json!("email"), is("ANN@x")).await, json!([2]));
    // In MySQL, text keeps the collation of the column that it is made from.
    let lowered = if engine.is_mysql() { json!([2]) } else { json!([]) };
    assert_eq!(counts(json!({ "fn": "lower", "args": ["email"] }), is("ANN@x")).await, lowered);
    let code = json!({ "case": [{ "when": { "col": "email", "op": "isNotNull" }, "then": "code" }] });
    assert_eq!(counts(code, json!([])).await, json!([1, 1]));
}
