//! PostgreSQL's own types.

use serde_json::{Value, json};

use super::{PUBLIC, ids_where, reduce, start, values};
use crate::support::{Database, Engine, Host, Topology};

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs"]
async fn numbers_and_dates() {
    let sql = "CREATE TABLE t (id int, wide numeric, single real, double float8, cash money, at timestamptz, day date);
        INSERT INTO t VALUES
            (1, 500000000000000000000000000000000.25, 0.1, 1e300, 12.5, '9999-12-31 23:59:59Z', '0001-01-01'),
            (2, -0.000010, 'NaN', 'Infinity', NULL, 'infinity', '-infinity'),
            (3, 'NaN', 2.5, 'NaN', NULL, '0044-03-15 BC', '20000-01-01'),
            (4, 10000, -1, -0.5, NULL, '1969-12-31 23:59:59.5Z', '1999-12-31')";
    let (_database, host) = start(Engine::Postgres, sql, "").await;
    let wide = r#"[{"wide":500000000000000000000000000000000.25},{"wide":-0.00001},{"wide":null},{"wide":10000}]"#;
    assert!(host.query("t", r#"{"select": ["wide"]}"#).await.text.contains(wide));
    let half = r#"{"select": [{"expr": {"op": "/", "left": 100000000000000001, "right": 2}, "as": "h"}], "limit": 1}"#;
    assert!(host.query("t", half).await.text.contains(r#""h":50000000000000000.5}"#));
    let exact =
        r#"{"select": ["id"], "filter": {"col": "wide", "op": "gt", "value": 500000000000000000000000000000000.24}}"#;
    assert_eq!(host.query("t", exact).await.column(), json!([1]));
    assert_eq!(values(&host, "single").await, json!([0.1, null, 2.5, -1]));
    assert_eq!(values(&host, "cash").await, json!([12.5, null, null, null]));
    assert_eq!(values(&host, "day").await, json!(["0001-01-01", null, null, "1999-12-31"]));
    let in_tokyo = json!({ "query": { "select": ["at"] }, "context": { "timeZone": "Asia/Tokyo" } });
    let times = json!(["9999-12-31T23:59:59Z", null, null, "1970-01-01T08:59:59.5+09:00"]);
    assert_eq!(host.call("t", &Value::Null, &in_tokyo).await.column(), times);
    assert_eq!(ids_where(&host, "single", "eq", json!(0.1)).await, json!([1]));
    assert_eq!(ids_where(&host, "single", "lt", json!(0.100000001)).await, json!([1, 4]));
    assert_eq!(ids_where(&host, "double", "gt", json!(0)).await, json!([1]));
    assert_eq!(ids_where(&host, "at", "isNull", Value::Null).await, json!([2, 3]));
    assert_eq!(reduce(&host, "sum", "single").await, json!(1.6));
    assert_eq!(reduce(&host, "max", "day").await, json!("1999-12-31"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs"]
async fn kinds_of_string_for_a_role_that_may_only_read() {
    let sql = r#"CREATE EXTENSION citext; CREATE SCHEMA yard; CREATE TYPE yard."Stage" AS ENUM ('seed', 'grown', 'cut');
        CREATE TYPE feeling AS ENUM ('sad', 'glad'); CREATE DOMAIN mood AS feeling;
        CREATE DOMAIN sku AS text; CREATE DOMAIN short_sku AS sku;
        CREATE TABLE t (id uuid, stage yard."Stage", mood mood, code short_sku, padded char(4), email citext, opens time,
            aliases sku[], doc jsonb, photo bytea, salary int);
        COMMENT ON TABLE t IS 'Trees.'; COMMENT ON COLUMN t.code IS 'The stock code';
        INSERT INTO t VALUES ('00000000-0000-0000-0000-00000000000a', 'seed', 'sad', 'é', 'ab', 'A@b', '09:30'),
            ('00000000-0000-0000-0000-00000000000b', 'grown', 'glad', NULL, 'abcd', 'c@d', NULL);
        CREATE ROLE reader LOGIN; GRANT SELECT (id, stage, mood, code, padded, email, opens, aliases, doc, photo) ON t TO reader"#;
    let mut database = Database::new(Engine::Postgres, sql).await;
    database.url = database.url.replace("admin@", "reader@");
    let host = Host::start(&database, PUBLIC, Topology::OneProcess);
    let (a, b) = ("00000000-0000-0000-0000-00000000000a", "00000000-0000-0000-0000-00000000000b");
    assert_eq!(host.query("t", "{}").await.rows()[0], json!([a, "seed", "sad", "é", "ab", "A@b", "09:30:00"]));
    let described = host.describe("t").await;
    assert_eq!(
        (&described["description"], &described["columns"][3]["description"]),
        (&json!("Trees."), &json!("The stock code"))
    );
    assert_eq!(described["columns"][1]["values"], json!(["seed", "grown", "cut"]));
    for (column, op, value, found) in [
        ("id", "eq", b.to_uppercase().as_str(), b),
        ("id", "endsWith", "0A", a),
        ("stage", "eq", "grown", b),
        ("stage", "contains", "ROW", b),
        ("mood", "eq", "glad", b),
        ("mood", "lt", "glad", a),
        ("code", "startsWith", "É", a),
        ("padded", "eq", "ab", a),
        ("email", "eq", "a@B", a),
    ] {
        assert_eq!(ids_where(&host, column, op, json!(value)).await, json!([found]), "{column} {op}");
    }
    assert_eq!(reduce(&host, "min", "stage").await, json!("seed"));
    for having in [
        json!({ "col": "stage", "op": "eq", "value": "grown" }),
        json!({ "col": "stage", "op": "contains", "value": "ROW" }),
        json!({ "col": { "fn": "upper", "args": ["stage"] }, "op": "eq", "value": "GROWN" }),
    ] {
        assert_eq!(host.query("t", json!({ "groupBy": ["stage"], "having": having })).await.column(), json!(["grown"]));
    }
    assert_eq!(reduce(&host, "max", "id").await, json!(b));
    host.query("t", r#"{"filter": {"col": "id", "op": "eq", "value": "7"}}"#).await.assert_refused(400, "not a UUID");

    let notes = database.run(&database.configured(PUBLIC), &["check"]).stdout;
    for note in [
        "'aliases' is left out: it is an array",
        "'doc' is left out: it is JSON",
        "'photo' is left out",
        "'salary' is left out",
    ] {
        assert!(notes.contains(note), "{notes}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs"]
async fn type_overrides() {
    let sql = "CREATE TABLE t (id int, day text, at varchar(40), count text, flag smallint, whole numeric, shipped timestamp, doc jsonb, ip inet);
        INSERT INTO t VALUES (1, '2024-02-29', '2024-03-05T13:00:00+02:00', '42', 2, 7.00, '2024-03-05 23:00', '{\"a\": 1}', '10.0.0.1'),
            (2, '2023-02-29', '2024-03-05 25:00', '4 2', 0, 7.5, NULL, NULL, NULL), (3, '2024-00-10', '2024-05-00 10:00', '', NULL, NULL, NULL, NULL, NULL)";
    let columns = "day.type = 'date'\nat.type = 'instant'\ncount.type = 'integer'\nflag.type = 'boolean'
        whole.type = 'integer'\nshipped.type = 'date'\ndoc.type = 'string'";
    let (_database, host) = start(Engine::Postgres, sql, columns).await;
    let rows = json!([
        [1, "2024-02-29", "2024-03-05T11:00:00Z", 42, true, 7, "2024-03-05", "{\"a\": 1}", "10.0.0.1"],
        [2, null, null, null, false, null, null, null, null],
        [3, null, null, null, null, null, null, null, null],
    ]);
    assert_eq!(host.query("t", "{}").await.rows(), rows);
    assert_eq!(ids_where(&host, "day", "lt", json!("2025-01-01")).await, json!([1]));
    assert_eq!(ids_where(&host, "shipped", "eq", json!("2024-03-05")).await, json!([1]));
}
