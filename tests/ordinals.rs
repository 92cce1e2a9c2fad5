//! Lengths of time, times of day and enums have their own order, though they are strings.

use serde_json::{Value, json};

use crate::support::{Database, Engine, Host, Topology, on_each_engine, on_each_mysql, on_each_server};

on_each_engine!(lengths_of_time, times_of_day);
on_each_server!(enums);
on_each_mysql!(labels_that_the_server_mangles);

/// The dataset `t` has the ids from 1, and these values in `v`.
async fn start(engine: Engine, setup: &str, ty: &str, values: &[&str]) -> (Database, Host) {
    let rows: Vec<_> = values.iter().zip(1..).map(|(value, id)| format!("({id}, {value}, 1)")).collect();
    let sql =
        format!("{setup} CREATE TABLE t (id integer, v {ty}, org integer); INSERT INTO t VALUES {}", rows.join(", "));
    let database = Database::new(engine, &sql).await;
    let datasets = "[claims]\norg.type = 'integer'\n[datasets.t]\nscope = 'org = {{org}}'\norder_by = [{ col = 'v' }, { col = 'id' }]";
    let host = Host::start(&database, datasets, Topology::OneProcess);
    (database, host)
}

async fn ids(host: &Host, op: &str, value: Value) -> Value {
    host.query("t", json!({ "filter": { "col": "v", "op": op, "value": value } })).await.column()
}

/// The least and the greatest are spelt as their rows are, in an aggregate and in a window.
async fn assert_extremes(host: &Host, least: usize, greatest: usize) {
    let cells = host.query("t", json!({ "select": ["v"], "sort": [{ "col": "id" }] })).await.column();
    let both = json!([{ "fn": "min", "col": "v", "as": "least" }, { "fn": "max", "col": "v", "as": "most" }]);
    let (least, greatest) = (&cells[least - 1], &cells[greatest - 1]);
    let ordered = json!({ "col": "least", "op": "lt", "value": { "col": "most" } });
    assert_eq!(
        host.query("t", json!({ "aggregate": both, "having": ordered })).await.rows(),
        json!([[least, greatest]])
    );
    let windows = json!({ "select": ["org"], "window": both, "limit": 1 });
    assert_eq!(host.query("t", windows).await.rows(), json!([[1, least, greatest]]));
}

async fn lengths_of_time(engine: Engine) {
    let (_database, host) = match engine.is_mysql() {
        true => {
            start(
                engine,
                "",
                "time(1)",
                &["'9:00'", "'10:00'", "'48:00'", "'100:00'", "'-0:30:00.5'", "'2 0:00'", "NULL"],
            )
            .await
        }
        false => {
            let values = ["'9 hours'", "'10 hours'", "'2 days'", "'100 hours'", "'-00:30:00.5'", "'48:00:00'", "NULL"];
            start(engine, "", "interval", &values).await
        }
    };
    assert_eq!(host.query("t", "{}").await.column(), json!([5, 1, 2, 3, 6, 4, 7]));
    assert_eq!(ids(&host, "gt", json!("24:00:00")).await, json!([3, 6, 4]));
    assert_eq!(ids(&host, "in", json!(["P2D", "540 minutes", "-1800.5s"])).await, json!([5, 1, 3, 6]));
    assert_eq!(ids(&host, "lt", json!("1 year")).await, json!([5, 1, 2, 3, 6, 4]));
    assert_extremes(&host, 5, 4).await;

    let filled = json!({ "expr": { "fn": "coalesce", "args": ["v", { "value": "50 days" }] }, "as": "took" });
    let grouped = json!({
        "groupBy": [filled],
        "aggregate": [{ "fn": "sum", "col": "id", "as": "ids" }, { "fn": "countDistinct", "col": "v", "as": "n" }],
        "sort": [{ "col": "took", "dir": "desc" }],
        "limit": 3,
    });
    let rows = host.query("t", grouped).await.rows();
    assert_eq!(json!([rows[0], rows[1][1], rows[2][1], rows[2][2]]), json!([["1200:00:00", 7, 0], 4, 9, 1]));
    let refused = host.query("t", json!({ "filter": { "col": "v", "op": "gt", "value": 90 } })).await;
    refused.assert_refused(400, "'90' is not a length of time");
}

async fn times_of_day(engine: Engine) {
    let (_database, host) = start(engine, "", "time", &["'17:00:00'", "'10:00:00'", "'9:30'"]).await;
    assert_eq!(ids(&host, "between", json!(["09:00", "10:00"])).await, json!([3, 2]));
    assert_eq!(ids(&host, "eq", json!("09:30")).await, json!([3]));
    assert_eq!(ids(&host, "notIn", json!(["09:30:00", "17:00"])).await, json!([2]));
    assert_extremes(&host, 3, 1).await;
    host.query("t", json!({ "filter": { "col": "v", "op": "eq", "value": "noon" } }))
        .await
        .assert_refused(400, "'noon' is not");
    if engine == Engine::Postgres {
        let (_database, host) = start(engine, "", "timetz", &["'09:00-05'", "'10:00+02'"]).await;
        assert_eq!(ids(&host, "gte", json!("09:00+01:00")).await, json!([2, 1]));
    }
}

async fn enums(engine: Engine) {
    let labels = "('G', 'PG', 'PG-13', 'R', 'NC-17')";
    let (setup, ty) = match engine {
        Engine::Postgres => (format!("CREATE TYPE rating AS ENUM {labels};"), "rating".to_owned()),
        _ => (String::new(), format!("enum{labels} CHARSET latin1")),
    };
    let (_database, host) = start(engine, &setup, &ty, &["'NC-17'", "'R'", "'G'", "NULL", "'PG-13'"]).await;
    assert_eq!(host.query("t", "{}").await.column(), json!([3, 5, 2, 1, 4]));
    assert_eq!(ids(&host, "lte", json!("PG-13")).await, json!([3, 5]));
    assert_extremes(&host, 3, 1).await;
    let having = json!({ "col": "v", "op": "gt", "value": "PG" });
    let grouped = json!({ "groupBy": ["v"], "having": having, "sort": [{ "col": "v", "dir": "desc" }] });
    assert_eq!(host.query("t", grouped).await.column(), json!(["NC-17", "R", "PG-13"]));
    host.query("t", json!({ "filter": { "col": "v", "op": "lt", "value": "X" } }))
        .await
        .assert_refused(400, "in order are");
}

async fn labels_that_the_server_mangles(engine: Engine) {
    let (_database, host) =
        start(engine, "", r"enum('z 🙂', 'it''s', 'a\b', '?')", &["'?'", r"'a\b'", "'it''s'", "'z 🙂'"]).await;
    assert_eq!(ids(&host, "gte", json!("z 🙂")).await, json!([4, 3, 2, 1]));
    assert_eq!(ids(&host, "gt", json!("it's")).await, json!([2, 1]));
}
