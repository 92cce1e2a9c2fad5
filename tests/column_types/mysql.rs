//! MySQL's and MariaDB's own types, read by a role that has only `SELECT`.

use serde_json::{Value, json};

use super::{PUBLIC, ids_where, reduce, start, values};
use crate::support::{Database, Engine, Host, Topology, on_each_mysql};

on_each_mysql!(
    small_and_unsigned_integers,
    decimals_and_floats,
    zero_dates,
    collations,
    kinds_of_string,
    type_overrides
);

async fn worked_out(host: &Host, expr: Value) -> Value {
    host.query("t", json!({ "select": [{ "expr": expr, "as": "x" }] })).await.column()
}

async fn small_and_unsigned_integers(engine: Engine) {
    let sql = "CREATE TABLE t (id bigint unsigned PRIMARY KEY, held int unsigned, promised bigint unsigned, stars tinyint(1),
            points tinyint(1), flag bit(1), mask bit(9), born year, padded int(5) zerofill);
        INSERT INTO t VALUES (1, 3, 8, 0, 0, 1, 257, 2024, 42), (2, NULL, NULL, 1, 1, 0, NULL, NULL, NULL),
            (18000000000000000001, NULL, NULL, 4, 4, NULL, NULL, NULL, NULL), (18000000000000000002, NULL, NULL, -2, -2, NULL, NULL, NULL, NULL)";
    let (_database, host) = start(engine, sql, "points.type = 'integer'\nmask.type = 'integer'").await;
    let (big, bigger) = (18_000_000_000_000_000_001_u64, 18_000_000_000_000_000_002_u64);
    assert_eq!(host.query("t", "{}").await.rows()[0], json!([1, 3, 8, false, 0, true, 257, 2024, 42]));
    assert_eq!(ids_where(&host, "stars", "eq", json!(true)).await, json!([2, big, bigger]));
    assert_eq!(ids_where(&host, "stars", "in", json!([true])).await, json!([2, big, bigger]));
    assert_eq!(ids_where(&host, "flag", "eq", json!(false)).await, json!([2]));
    assert_eq!(reduce(&host, "sum", "points").await, json!(3));
    assert_eq!(reduce(&host, "countDistinct", "stars").await, json!(2));
    for id in [json!(big), json!(big.to_string())] {
        assert_eq!(ids_where(&host, "id", "eq", id).await, json!([big]));
    }
    assert_eq!(ids_where(&host, "held", "gt", json!(-1)).await, json!([1]));
    assert_eq!(ids_where(&host, "born", "gt", json!(30)).await, json!([1]));
    assert_eq!(ids_where(&host, "born", "eq", json!(24)).await, json!([]));
    assert_eq!(reduce(&host, "max", "id").await, json!(bigger));
    for (op, left, right, result) in [
        ("-", "held", json!("promised"), -5),
        ("*", "held", json!(-1), -3),
        ("+", "promised", json!(-9), -1),
        ("+", "born", json!(-3000), -976),
    ] {
        assert_eq!(worked_out(&host, json!({ "op": op, "left": left, "right": right })).await[0], json!(result));
    }
}

async fn decimals_and_floats(engine: Engine) {
    let sql = "CREATE TABLE t (id int, single float, fixed double(6, 2), huge double, padded decimal(6, 2) zerofill, wide decimal(65, 0));
        INSERT INTO t VALUES (1, 0.1, 1.25, 1.7e308, 1.5, repeat('9', 65)), (2, 1234.567, 0.01, 1.7e308, 0, NULL), (3, 16777216, NULL, NULL, NULL, NULL),
            (4, 0, NULL, NULL, NULL, NULL)";
    let (_database, host) = start(engine, sql, "").await;
    assert_eq!(values(&host, "single").await, json!([0.1, 1234.567, 16777216, 0]));
    assert_eq!(values(&host, "padded").await, json!([1.5, 0, null, null]));
    assert_eq!(ids_where(&host, "single", "eq", json!(1234.567)).await, json!([2]));
    assert_eq!(ids_where(&host, "fixed", "eq", json!(1.251)).await, json!([]));
    assert_eq!(ids_where(&host, "padded", "lt", json!(1e300)).await, json!([1, 2]));
    assert_eq!(ids_where(&host, "padded", "lt", json!(1e-300)).await, json!([2]));
    let eighth = json!({ "op": "/", "left": "fixed", "right": 8 });
    assert_eq!(
        host.query("t", json!({ "groupBy": [{ "expr": eighth, "as": "x" }], "sort": [{ "col": "x" }] })).await.column(),
        json!([0.00125, 0.15625, null])
    );
    assert_eq!(reduce(&host, "avg", "huge").await, json!(1.7e308));
    assert!(host.query("t", r#"{"select": ["wide"]}"#).await.text.contains(&"9".repeat(65)));
    let squared = json!({ "op": "*", "left": "wide", "right": "wide" });
    for query in [
        json!({ "aggregate": [{ "fn": "sum", "col": "huge", "as": "x" }] }),
        json!({ "window": [{ "fn": "sum", "col": "huge", "as": "x" }] }),
        json!({ "select": [{ "expr": squared, "as": "x" }] }),
    ] {
        host.query("t", query).await.assert_refused(422, "overflowed");
    }
}

async fn zero_dates(engine: Engine) {
    let sql = "CREATE TABLE t (id int, at datetime NOT NULL, day date, stamp TIMESTAMP NULL, KEY (at));
        INSERT INTO t VALUES (1, '0000-00-00 00:00:00', '0000-00-00', 0), (2, '2024-00-10 00:00:00', '2024-02-30', NULL),
            (3, '2024-06-10 08:00:00', '0001-01-01', '2024-06-10 08:00:00'), (4, '0000-06-10', '9999-12-31', NULL)";
    let (_database, host) = start(engine, sql, "").await;
    let time = "2024-06-10T08:00:00Z";
    let rows = json!([
        [1, null, null, null],
        [2, null, null, null],
        [3, time, "0001-01-01", time],
        [4, null, "9999-12-31", null]
    ]);
    assert_eq!(host.query("t", "{}").await.rows(), rows);
    for column in ["at", "stamp"] {
        assert_eq!((reduce(&host, "min", column).await, reduce(&host, "count", column).await), (json!(time), json!(1)));
        assert_eq!(ids_where(&host, column, "isNull", Value::Null).await, json!([1, 2, 4]));
        assert_eq!(ids_where(&host, column, "between", json!(["0001-01-01", "9999-12-31"])).await, json!([3]));
        assert_eq!(ids_where(&host, column, "ne", json!("2020-01-01")).await, json!([3]));
        let oldest_first = json!({ "select": ["id"], "sort": [{ "col": column }, { "col": "id" }] });
        assert_eq!(host.query("t", oldest_first).await.column(), json!([3, 1, 2, 4]));
    }
    for (unit, last) in [("year", "9999-01-01"), ("quarter", "9999-10-01"), ("week", "9999-12-27")] {
        let starts = worked_out(&host, json!({ "fn": "dateTrunc", "unit": unit, "of": "day" })).await;
        assert_eq!(starts, json!([null, null, "0001-01-01", last]));
    }
}

async fn collations(engine: Engine) {
    let sql = "CREATE TABLE t (id int, code text COLLATE utf8mb4_bin, owner text COLLATE utf8mb4_general_ci,
            note text CHARSET latin1, old text COLLATE utf8mb3_unicode_ci, city text CHARSET cp1251, KEY (note));
        INSERT INTO t VALUES (1, 'aB', 'u7x', 'café', 'U7X', 'Киев'), (2, '😀', 'U7X', '?', NULL, NULL), (3, NULL, NULL, NULL, '?', NULL);
        CREATE VIEW v AS SELECT id, CASE WHEN id = 1 THEN 'one' END AS word FROM t";
    let more = "both = { sql = 'concat(note, id)', type = 'string' }\n[datasets.t.relations]\ntwin = { dataset = 't', on = ['owner', 'old'] }
        [datasets.v]\npublic = true";
    let (_database, host) = start(engine, sql, more).await;
    assert_eq!(values(&host, "code").await, json!(["aB", "😀", null]));
    for (column, op, value, found) in [
        ("code", "eq", json!("ab"), json!([])),
        ("code", "contains", json!("Ab"), json!([1])),
        ("owner", "eq", json!("u7x"), json!([1, 2])),
        ("note", "eq", json!("😀"), json!([])),
        ("note", "ne", json!("😀"), json!([1, 2])),
        ("note", "in", json!(["😀", "CAFÉ"]), json!([1])),
        ("note", "eq", json!("CAFÉ"), json!([1])),
        ("note", "contains", json!("😀"), json!([])),
        ("note", "endsWith", json!("FE"), json!([])),
        ("old", "eq", json!("😀"), json!([])),
        ("city", "eq", json!("КИЕВ"), json!([1])),
        ("both", "in", json!(["😀", "café1"]), json!([1])),
        ("owner", "eq", json!({ "col": "old" }), json!([1])),
        ("twin.id", "eq", json!(1), json!([1, 2])),
    ] {
        assert_eq!(ids_where(&host, column, op, value.clone()).await, found, "{column} {op} {value}");
    }
    let first = json!({ "fn": "coalesce", "args": ["city", "code", "old", { "value": "😀" }] });
    assert_eq!(worked_out(&host, first).await, json!(["Киев", "😀", "?"]));
    let after_grouping = json!({ "groupBy": ["note"], "aggregate": [{ "fn": "max", "col": "old", "as": "most" }],
        "having": [{ "col": "note", "op": "ne", "value": "😀" }, { "col": "most", "op": "in", "value": ["😀", "u7x"] }] });
    assert_eq!(host.query("t", after_grouping).await.rows(), json!([["café", "U7X"]]));
    assert_eq!(
        host.query("v", r#"{"filter": {"col": "word", "op": "eq", "value": "one"}}"#).await.column(),
        json!([1])
    );
}

async fn kinds_of_string(engine: Engine) {
    let uuid = if engine == Engine::MariaDb { "UUID" } else { "char(36)" };
    let sql = format!(
        "CREATE TABLE t (id int COMMENT 'The key', stage enum('seed', 'grown', 'it''s, cut', '1'), face enum('😀', 'x'), tags set('a', 'b'), opens time,
            serial {uuid}, story TEXT, doc json, photo blob, spot point, twice int AS (id * 2)) COMMENT 'Trees.';
        INSERT INTO t (id, stage, face, tags, opens, serial, story) VALUES
            (1, 'seed', '😀', 'a,b', '09:30', '00000000-0000-1000-8000-00000000000a', concat(repeat('x', 2000), 'b')),
            (2, 'grown', 'x', 'b', '-100:00:00', NULL, concat(repeat('x', 2000), 'a'))"
    );
    let database = Database::new(engine, &sql).await.for_a_reader().await;
    let host = Host::start(&database, PUBLIC, Topology::OneProcess);
    let serial = "00000000-0000-1000-8000-00000000000a";
    let shown = json!({ "select": ["stage", "face", "tags", "opens", "serial", "twice"] });
    assert_eq!(
        host.query("t", shown).await.rows(),
        json!([["seed", "😀", "a,b", "09:30:00", serial, 2], ["grown", "x", "b", "-100:00:00", null, 4]])
    );
    let described = host.describe("t").await;
    assert_eq!(
        (&described["description"], &described["columns"][0]["description"]),
        (&json!("Trees."), &json!("The key"))
    );
    assert_eq!(described["columns"][1]["values"], json!(["seed", "grown", "it's, cut", "1"]));
    for (column, op, value, found) in [
        ("stage", "eq", "grown", json!([2])),
        ("stage", "eq", "1", json!([])),
        ("stage", "lt", "grown", json!([1])),
        ("stage", "contains", "ROW", json!([2])),
        ("face", "eq", "😀", json!([1])),
        ("tags", "eq", "b", json!([2])),
        ("opens", "eq", "09:30:00", json!([1])),
        ("serial", "eq", serial, json!([1])),
    ] {
        assert_eq!(ids_where(&host, column, op, json!(value)).await, found, "{column} {op} {value}");
    }
    for (column, order) in [("stage", json!([1, 2])), ("story", json!([2, 1]))] {
        assert_eq!(host.query("t", json!({ "select": ["id"], "sort": [{ "col": column }] })).await.column(), order);
        assert_eq!(reduce(&host, "countDistinct", column).await, json!(2));
    }
    let notes = database.run(&database.configured(PUBLIC), &["check"]).stdout;
    for note in ["'doc' is left out: it is JSON", "'photo' is left out: it is binary", "'spot' is left out"] {
        assert!(notes.contains(note), "{notes}");
    }
}

async fn type_overrides(engine: Engine) {
    let sql = "CREATE TABLE t (id int, day text, at text, amount text CHARSET latin1, flag text, whole decimal(4, 2), shipped datetime, raw varbinary(4));
        INSERT INTO t VALUES (1, '2024-02-29', '2024-03-05T13:00:00.5+02:00', '42.5', 'T', 7.00, '2024-03-05 23:00', 'ab'),
            (2, '2023-02-29', '2024-03-05 25:00', '4 2', 'no', 7.5, NULL, x'ff'), (3, '2024-00-10', '2024-03-05 05:30-0530', '', '0', NULL, NULL, NULL),
            (4, NULL, '2024-03-05', NULL, NULL, NULL, NULL, NULL), (5, NULL, '2024-03-05 11:00:00Z', NULL, NULL, NULL, NULL, NULL)";
    let columns = "day.type = 'date'\nat.type = 'instant'\namount.type = 'number'\nflag.type = 'boolean'
        whole.type = 'integer'\nshipped.type = 'date'\nraw.type = 'string'";
    let (_database, host) = start(engine, sql, columns).await;
    let rows = json!([
        [1, "2024-02-29", "2024-03-05T11:00:00.5Z", 42.5, true, 7, "2024-03-05", "ab"],
        [2, null, null, null, null, null, null, null],
        [3, null, "2024-03-05T11:00:00Z", null, false, null, null, null],
        [4, null, "2024-03-05T00:00:00Z", null, null, null, null, null],
        [5, null, "2024-03-05T11:00:00Z", null, null, null, null, null],
    ]);
    assert_eq!(host.query("t", "{}").await.rows(), rows);
    assert_eq!(ids_where(&host, "day", "lt", json!("2025-01-01")).await, json!([1]));
    assert_eq!(ids_where(&host, "shipped", "eq", json!("2024-03-05")).await, json!([1]));
}
