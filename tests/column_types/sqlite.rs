//! SQLite, where any cell may hold any type.

use serde_json::{Value, json};

use super::{ids_where, reduce, start, values};
use crate::support::Engine;

#[tokio::test]
async fn text_under_a_collation_that_we_lack() {
    let sql =
        "CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT COLLATE NOCASE); INSERT INTO t (name) VALUES ('b'), ('B');
        PRAGMA writable_schema = ON; UPDATE sqlite_schema SET sql = replace(sql, 'NOCASE', 'LOCALIZED')";
    let (_database, host) = start(Engine::Sqlite, sql, "").await;
    assert_eq!(values(&host, "name").await, json!(["b", "B"]));
    assert_eq!(ids_where(&host, "name", "eq", json!("B")).await, json!([2]));
    assert_eq!(reduce(&host, "min", "name").await, json!("B"));
}

#[tokio::test]
async fn dates_in_any_spelling() {
    let sql = "CREATE TABLE t (id INTEGER PRIMARY KEY, at DATETIME); CREATE INDEX by_at ON t (at);
        INSERT INTO t (at) VALUES ('2024-03-05 10:00:00'), ('2024-03-05T09:00:00.000Z'), ('2024-03-06 01:00:00+14:00'),
            (1709640000000), ('2024-03-05'), (1709643600), (julianday('2024-03-05 14:00')), ('soon'), ('2024-02-30'), (x'00')";
    let (_database, host) = start(Engine::Sqlite, sql, "").await;
    let hours = [10, 9, 11, 12, 0, 13, 14].map(|hour| json!(format!("2024-03-05T{hour:02}:00:00Z")));
    assert_eq!(
        values(&host, "at").await,
        hours.into_iter().chain([Value::Null, Value::Null, Value::Null]).collect::<Value>()
    );
    let range = json!({ "col": "at", "op": "between", "value": ["2024-03-05T09:30:00Z", "2024-03-05T14:00:00Z"] });
    let oldest_first = json!({ "select": ["id"], "filter": range, "sort": [{ "col": "at" }] });
    assert_eq!(host.query("t", oldest_first).await.column(), json!([1, 3, 4, 6, 7]));
    assert_eq!(ids_where(&host, "at", "lt", json!("9999-12-31T23:59:59")).await, json!([1, 2, 3, 4, 5, 6, 7]));
    assert_eq!(ids_where(&host, "at", "gte", json!("0001-01-01")).await, json!([1, 2, 3, 4, 5, 6, 7]));
    assert_eq!(ids_where(&host, "at", "isNull", Value::Null).await, json!([8, 9, 10]));
}

#[tokio::test]
async fn cells_of_the_wrong_type() {
    let sql = "CREATE TABLE t (id INTEGER PRIMARY KEY, n INT, x REAL, ok BOOLEAN, word TEXT COLLATE NOCASE, price TEXT, photo BLOB, bare);
        INSERT INTO t (n, x, ok, word, price) VALUES
            (5, 1.5, 1, 'b', '10.50'), ('many', 9e999, 'f', x'ff', '9'), (1.5, '', 'maybe', CAST(x'ff' AS TEXT), 'free'), (7, 2, 4, 'B', NULL)";
    let (_database, host) = start(Engine::Sqlite, sql, "price = { type = 'number' }").await;
    let rows = json!([
        [1, 5, 1.5, true, "b", 10.5],
        [2, null, null, false, null, 9],
        [3, null, null, null, null, null],
        [4, 7, 2, true, "B", null]
    ]);
    assert_eq!(host.query("t", "{}").await.rows(), rows);
    assert_eq!(ids_where(&host, "n", "gt", json!(1)).await, json!([1, 4]));
    assert_eq!(ids_where(&host, "x", "ne", json!(2)).await, json!([1]));
    assert_eq!(ids_where(&host, "ok", "eq", json!(true)).await, json!([1, 4]));
    assert_eq!(ids_where(&host, "word", "gte", json!("b")).await, json!([1, 4]));
    assert_eq!(ids_where(&host, "price", "gt", json!(9.5)).await, json!([1]));
    assert_eq!(reduce(&host, "sum", "n").await, json!(12));
    assert_eq!(reduce(&host, "countDistinct", "word").await, json!(1));
    let by_n = r#"{"select": ["id"], "sort": [{"col": "n", "dir": "desc"}, {"col": "id"}]}"#;
    assert_eq!(host.query("t", by_n).await.column(), json!([4, 1, 2, 3]));
}
