//! What ordinary databases hold and similar tools get wrong, where every engine has the same answer.

use serde_json::{Value, json};

use crate::support::{Database, Engine, Host, Topology, on_each_engine, on_each_server};

on_each_engine!(
    long_ids_and_aliases,
    a_scope_holds_on_a_join,
    a_missing_user_is_forbidden,
    a_column_can_be_renamed,
    a_text_literal_can_be_grouped_and_reduced
);
on_each_server!(wide_decimals, views_partitions_and_schemas_for_a_reader);

async fn start(engine: Engine, sql: &str, datasets: &str) -> (Database, Host) {
    let database = Database::new(engine, sql).await.for_a_reader().await;
    let claims = "[claims]\nsub.type = 'string'\norg.type = 'integer'\n[datasets]\n";
    let host = Host::start(&database, &format!("{claims}{datasets}"), Topology::OneProcess);
    (database, host)
}

async fn long_ids_and_aliases(engine: Engine) {
    let sql = "CREATE TABLE parcel (id bigint, colour text); INSERT INTO parcel VALUES (4611686018427387905, 'red'), (4611686018427387906, 'blue')";
    let (_database, host) = start(engine, sql, "parcel.public = true").await;
    let blue = json!({ "filter": { "col": "id", "op": "eq", "value": 4611686018427387906_u64 } });
    assert_eq!(host.query("parcel", blue).await.rows(), json!([[4611686018427387906_u64, "blue"]]));
    let [first, second] = ["1", "2"].map(|end| "a".repeat(63) + end);
    let query = json!({ "select": [{ "expr": "id", "as": first }, { "expr": "colour", "as": second }], "sort": [{ "col": second }], "limit": 1 });
    assert_eq!(
        host.query("parcel", query).await.json()["rows"],
        json!([{ first: 4611686018427387906_u64, second: "blue" }])
    );
}

async fn a_text_literal_can_be_grouped_and_reduced(engine: Engine) {
    let (_database, host) =
        start(engine, "CREATE TABLE t (k integer); INSERT INTO t VALUES (1), (2)", "t.public = true").await;
    let second = json!({ "col": "k", "op": "gt", "value": 1 });
    let query = json!({ "groupBy": ["k", { "expr": { "value": "x" }, "as": "label" }],
        "aggregate": [{ "fn": "max", "col": { "value": "2023-01" }, "filter": second, "as": "most" }, { "fn": "countDistinct", "col": { "value": "x" }, "as": "n" }],
        "having": { "col": { "case": [{ "when": { "col": "k", "op": "isNull" }, "then": "label" }] }, "op": "isNull" }, "sort": [{ "col": "k" }] });
    assert_eq!(host.query("t", query).await.rows(), json!([[1, "x", null, 1], [2, "x", "2023-01", 1]]));
}

async fn wide_decimals(engine: Engine) {
    let sql = "CREATE TABLE t (id integer, n decimal(40, 2)); INSERT INTO t VALUES (1, 500000000000000000000000000000000.25), (2, 0.10), (3, 0.20)";
    let (_database, host) = start(engine, sql, "t.public = true").await;
    let sum = async |from| {
        let query = json!({ "filter": { "col": "id", "op": "gte", "value": from }, "aggregate": [{ "fn": "sum", "col": "n", "as": "n" }],
            "window": [{ "fn": "max", "col": "n", "as": "most" }], "compute": [{ "expr": { "op": "/", "left": "most", "right": 2 }, "as": "half" }] });
        host.query("t", query).await.text
    };
    assert!(sum(2).await.contains(r#"{"n":0.3,"most":0.3,"half":0.15}"#));
    let whole = sum(1).await;
    assert!(
        whole.contains(r#":500000000000000000000000000000000.55,"half":250000000000000000000000000000000.275}"#),
        "{whole}"
    );
}

async fn a_scope_holds_on_a_join(engine: Engine) {
    let sql = "CREATE TABLE vendor (id integer PRIMARY KEY, org integer, name text);
        CREATE TABLE bill (org integer, vendor_id integer REFERENCES vendor (id), amount integer);
        INSERT INTO vendor VALUES (1, 1, 'own'), (2, 2, 'theirs'); INSERT INTO bill VALUES (1, 1, 10), (1, 2, 20), (1, NULL, 40)";
    let (_database, host) = start(engine, sql, "vendor.scope = 'org = {{org}}'\nbill.scope = 'org = {{org}}'").await;
    let sums = json!({ "groupBy": ["vendor.name"], "aggregate": [{ "fn": "sum", "col": "amount", "as": "n" }], "sort": [{ "col": "n" }] });
    assert_eq!(host.query("bill", sums).await.rows(), json!([["own", 10], [null, 60]]));
    assert_eq!(
        host.query("bill", json!({ "filter": { "col": "vendor.name", "op": "eq", "value": "theirs" } })).await.rows(),
        json!([])
    );
}

async fn a_missing_user_is_forbidden(engine: Engine) {
    let sql = "CREATE TABLE draft (owner text); INSERT INTO draft VALUES ('u1'), ('u2'), (NULL), ('')";
    let (database, host) = start(engine, sql, "draft.scope = 'owner = {{sub}}'").await;
    assert_eq!(host.query("draft", "{}").await.column(), json!(["u1"]));
    let config = std::fs::read_to_string(database.folder().join("serve.toml")).unwrap();
    for claims in [json!({}), json!({ "sub": Value::Null }), json!({ "sub": "" })] {
        let refused = database.run(&config, &["query", "draft", "{}", "--json", "--claims", &claims.to_string()]);
        assert!(refused.stdout.contains(r#""kind":"forbidden""#), "{refused:?}");
    }
}

async fn a_column_can_be_renamed(engine: Engine) {
    let sql = r#"CREATE TABLE size (id integer PRIMARY KEY, label text); CREATE TABLE shoe ("größe" integer REFERENCES size (id), cost integer);
        INSERT INTO size VALUES (42, 'large'); INSERT INTO shoe VALUES (42, 5)"#;
    let datasets = "size.public = true\n[datasets.shoe]\npublic = true\nexclude = ['cost']\ncolumns = { sizeId.column = 'größe', price.column = 'cost' }";
    let (_database, host) = start(engine, sql, datasets).await;
    assert_eq!(host.query("shoe", "{}").await.json()["rows"], json!([{ "sizeId": 42 }]));
    assert_eq!(host.query("shoe", r#"{"select": ["size.label"]}"#).await.column(), json!(["large"]));
}

async fn views_partitions_and_schemas_for_a_reader(engine: Engine) {
    let database = Database::new(
        engine,
        "CREATE TABLE depot (id integer PRIMARY KEY, name text); INSERT INTO depot VALUES (1, 'north')",
    )
    .await;
    let database = database.for_a_reader().await;
    let name = &database.name;
    let other = format!("{name}_sales");
    let (home, partitions, grant) = match engine {
        Engine::Postgres => (
            "public",
            format!(
                "; CREATE TABLE {other}.visit_1 PARTITION OF {other}.visit FOR VALUES WITH (MODULUS 1, REMAINDER 0)"
            ),
            format!(
                "GRANT USAGE ON SCHEMA {other} TO reader; GRANT SELECT ON {other}.depot, {other}.visit, {other}.busy TO reader"
            ),
        ),
        _ => (name.as_str(), " PARTITIONS 2".to_owned(), format!("GRANT SELECT ON {other}.* TO {name}@localhost")),
    };
    let sql = format!(
        "CREATE SCHEMA {other}; CREATE TABLE {other}.depot (id integer, parent_id integer REFERENCES {home}.depot (id));
         CREATE TABLE {other}.visit (id integer, org integer) PARTITION BY HASH (id){partitions};
         CREATE VIEW {other}.busy AS SELECT org, count(*) AS visits FROM {other}.visit GROUP BY org;
         INSERT INTO {other}.depot VALUES (5, 1); INSERT INTO {other}.visit VALUES (1, 1), (2, 1), (3, 2); {grant}"
    );
    database.execute(&sql).await;
    let datasets = format!(
        "[claims]\norg.type = 'integer'\n[datasets]\ndepot.public = true\noutlet = {{ schema = '{other}', table = 'depot', public = true }}
        visit = {{ schema = '{other}', scope = 'org = {{{{org}}}}' }}\nbusy = {{ schema = '{other}', scope = 'org = {{{{org}}}}' }}"
    );
    let host = Host::start(&database, &datasets, Topology::OneProcess);
    assert_eq!(host.query("outlet", r#"{"select": ["id", "parent.name"]}"#).await.rows(), json!([[5, "north"]]));
    assert_eq!(host.query("visit", r#"{"sort": [{"col": "id"}]}"#).await.column(), json!([1, 2]));
    assert_eq!(host.query("busy", "{}").await.rows(), json!([[1, 2]]));
}
