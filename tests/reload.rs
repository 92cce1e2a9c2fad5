//! A running host follows its configuration and the database's schema.

use std::cell::Cell;

use serde_json::{Value, json};

use crate::support::{
    Browser, Collector, Database, Engine, GATEWAY, Host, Reply, Topology, eventually, on_each_engine,
};

on_each_engine!(
    a_dropped_column_disables_only_what_needs_it,
    new_columns_and_keys_appear,
    a_renamed_secret_stays_hidden
);

const SCHEMA: &str = "
    CREATE TABLE site (id integer PRIMARY KEY, org integer, name text, motto text, code text);
    CREATE TABLE job (id integer PRIMARY KEY, site_id integer REFERENCES site (id));
    CREATE TABLE tool (id integer PRIMARY KEY, site_id integer REFERENCES site (id), colour text);
    INSERT INTO site VALUES (1, 1, 'ours', 'go', 'x'), (2, 2, 'theirs', 'no', 'y'); INSERT INTO job VALUES (1, 1), (2, 2);
    INSERT INTO tool VALUES (1, 2, 'red')";

const DATASETS: &str = "
    [claims]
    org.type = 'integer'
    [datasets]
    site = { scope = 'org = {{org}}', exclude = ['code'], columns.motto.description = 'Its cry' }
    job.scope_via = 'site'
    tool = { public = true, only = ['id', 'siteId', 'colour'] }";

const RELOADED: &str = "the configuration has been reloaded";

fn edit(database: &Database, file: &str, from: &str, to: &str) {
    let text = std::fs::read_to_string(database.folder().join(file)).unwrap();
    assert!(text.contains(from), "{text}");
    database.write(file, &text.replace(from, to));
}

#[tokio::test]
async fn no_request_is_dropped_while_the_file_changes() {
    for (topology, file) in [(Topology::OneProcess, "serve.toml"), (Topology::SeparateWorker, "worker.toml")] {
        let database = Database::new(Engine::Sqlite, SCHEMA).await;
        let host = Host::start(&database, DATASETS, topology);
        let (server, is_done) = (host.worker.as_ref().unwrap_or(&host.gateway), Cell::new(false));
        let load = async || {
            while !is_done.get() {
                assert_eq!(host.query("tool", "{}").await.column(), json!([1]));
            }
        };
        let changes = async {
            edit(&database, file, "org = {{org}}", "org <> {{org}}");
            server.logs(RELOADED, 1).await;
            assert_eq!(host.query("job", "{}").await.column(), json!([2]));

            edit(&database, file, "job.scope_via", "job.scope_by");
            server.logs("datasets.job.scope_by: unknown key", 1).await;
            edit(&database, file, "[claims]", "[claims");
            server.logs("the last good one stays", 2).await;
            assert_eq!(host.query("job", "{}").await.column(), json!([2]));

            edit(&database, file, "[claims", "[claims]");
            edit(&database, file, "job.scope_by = 'site'", "");
            server.logs(RELOADED, 2).await;
            host.query("job", "{}").await.assert_refused(400, "no dataset 'job'");
            #[cfg(unix)]
            for times in 3..6 {
                server.signal("HUP");
                server.logs(RELOADED, times).await;
            }
            is_done.set(true);
        };
        tokio::join!(load(), load(), changes);
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_file_is_not_read_while_its_writer_has_it_open() {
    use std::io::Write;
    let database = Database::new(Engine::Sqlite, SCHEMA).await;
    let (most, last_rule) = (GATEWAY.to_owned() + &database.configured(DATASETS), "job.require.org = 2");
    let host = Host::serving(&database, &(most.clone() + last_rule));
    let mut file = std::fs::File::create(database.folder().join("serve.toml")).unwrap();
    file.write_all(most.as_bytes()).unwrap();
    host.gateway.signal("HUP");
    host.gateway.logs("still open for writing", 1).await;
    assert_eq!(host.query("job", "{}").await.status, 403);
    file.write_all(last_rule.as_bytes()).unwrap();
    drop(file);
    host.gateway.logs(RELOADED, 1).await;
    assert_eq!(host.query("job", "{}").await.status, 403);
}

#[tokio::test]
async fn a_secret_is_served_only_if_the_file_names_it() {
    let database =
        Database::new(Engine::Sqlite, "CREATE TABLE t (id integer, api_key text); INSERT INTO t VALUES (1, 'k')").await;
    for (naming, rows) in
        [("", json!([[1]])), ("only = ['api_key']", json!([["k"]])), ("columns.apiKey = {}", json!([[1, "k"]]))]
    {
        let host = Host::start(&database, &format!("[datasets.t]\npublic = true\n{naming}"), Topology::OneProcess);
        assert_eq!(host.query("t", "{}").await.rows(), rows);
    }
}

#[tokio::test]
async fn a_key_in_a_file_of_its_own_can_be_rotated() {
    let database = Database::new(Engine::Sqlite, SCHEMA).await;
    database.write("key", "old\n");
    let host = Host::serving(
        &database,
        &(database.configured(DATASETS) + &GATEWAY.replace("test-dataset-key", "${file:key}")),
    );
    let status = async |key| Reply::to(host.bare(reqwest::Method::GET, "/api/datasets").bearer_auth(key)).await.status;
    assert_eq!((status("old").await, status("new").await), (200, 401));
    database.write("key", "new\n");
    host.gateway.logs(RELOADED, 1).await;
    assert_eq!((status("old").await, status("new").await), (401, 200));
}

#[cfg(unix)]
#[tokio::test]
async fn a_replaced_sqlite_file_is_opened() {
    let (database, next) = (
        Database::new(Engine::Sqlite, SCHEMA).await,
        Database::new(Engine::Sqlite, &SCHEMA.replace("red", "blue")).await,
    );
    let host = Host::start(&database, &format!("schema_check_interval = '20ms'{DATASETS}"), Topology::OneProcess);
    std::fs::rename(next.folder().join("test.db"), database.folder().join("test.db")).unwrap();
    eventually("it is read", async || host.query("tool", "{}").await.rows() == json!([[1, 2, "blue"]])).await;
}

/// Nothing is polled here, so the first query after each change has to find it out.
async fn a_dropped_column_disables_only_what_needs_it(engine: Engine) {
    let database = Database::new(engine, SCHEMA).await.for_a_reader().await;
    let host = Host::start(&database, &format!("schema_check_interval = '1h'{DATASETS}"), Topology::SeparateWorker);
    assert_eq!(host.query("site", "{}").await.rows(), json!([[1, 1, "ours", "go"]]));

    database.execute("ALTER TABLE site DROP motto; ALTER TABLE site DROP code; ALTER TABLE tool DROP colour").await;
    assert_eq!(host.query("site", "{}").await.rows(), json!([[1, 1, "ours"]]));
    assert_eq!(host.query("tool", "{}").await.rows(), json!([[1, 2]]));
    host.query("tool", r#"{"select": ["colour"]}"#).await.assert_refused(400, "no column 'colour'");

    database.execute("ALTER TABLE site DROP org").await;
    for (dataset, query) in [("job", "{}"), ("site", "{}"), ("tool", r#"{"select": ["site.name"]}"#)] {
        host.query(dataset, query).await.assert_refused(422, "out of service");
    }
    assert_eq!(host.query("tool", "{}").await.rows(), json!([[1, 2]]));
    assert_eq!(host.describe("tool").await["relations"], json!({}));
    host.worker.as_ref().unwrap().logs("the dataset job is out of service: datasets.site.scope: ", 1).await;
}

async fn new_columns_and_keys_appear(engine: Engine) {
    let database = Database::new(engine, SCHEMA).await.for_a_reader().await;
    let host = Host::start(&database, &format!("schema_check_interval = '20ms'{DATASETS}"), Topology::OneProcess);
    let comes_to = async |dataset, query: &str, rows: Value| {
        let holds = async || {
            Some(host.query(dataset, query).await).is_some_and(|reply| reply.status == 200 && reply.rows() == rows)
        };
        eventually(&format!("{dataset} answers {rows}"), holds).await;
    };
    let key = if engine.is_mysql() { ", ADD FOREIGN KEY (tool_id)" } else { "" };
    database.execute("ALTER TABLE tool ADD price integer; ALTER TABLE job ADD password_hash text").await;
    database
        .execute(&format!("ALTER TABLE job ADD tool_id integer{key} REFERENCES tool (id); UPDATE job SET tool_id = 1"))
        .await;
    comes_to("job", r#"{"select": ["tool.colour"]}"#, json!([["red"]])).await;
    comes_to("tool", "{}", json!([[1, 2, "red"]])).await;

    database.execute("ALTER TABLE site RENAME TO place").await;
    host.gateway.logs("the dataset site is out of service", 1).await;
    eventually("it is refused", async || host.query("site", "{}").await.status == 422).await;
    host.query("job", "{}").await.assert_refused(422, "out of service");
    database.execute("ALTER TABLE place RENAME TO site").await;
    comes_to("job", "{}", json!([[1, 1, 1]])).await;
}

async fn a_renamed_secret_stays_hidden(engine: Engine) {
    let database = Database::new(engine, SCHEMA).await;
    let host = Host::start(&database, &format!("schema_check_interval = '20ms'{DATASETS}"), Topology::OneProcess);
    database.execute("ALTER TABLE site RENAME COLUMN code TO door_code").await;
    eventually("it is refused", async || host.query("site", "{}").await.status == 422).await;
    assert_eq!(host.query("job", "{}").await.column(), json!([1]));

    edit(&database, "serve.toml", "['code']", "['doorCode']");
    host.gateway.logs(RELOADED, 1).await;
    assert_eq!(host.query("site", "{}").await.rows(), json!([[1, 1, "ours", "go"]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_reload_shows_in_the_console_and_in_a_metric() {
    let (database, collector) = (Database::new(Engine::Sqlite, SCHEMA).await, Collector::start().await);
    let config = database.configured(DATASETS) + GATEWAY + "[console]\nadmins = { org = 1 }";
    let host = Host::serving_with(&database, &config, &[collector.env()[0], ("OTEL_METRIC_EXPORT_INTERVAL", "50")]);
    let (admin, other) =
        (Browser::signed_in(&host, &Value::Null).await, Browser::signed_in(&host, &json!({ "org": 2 })).await);
    let last_of = |metric| collector.series().into_iter().rfind(|line| line.starts_with(metric)).unwrap_or_default();

    edit(&database, "serve.toml", "job.scope_via", "job.scope_by");
    eventually("it is counted", async || last_of("cortex.config.reloads_refused").ends_with("= 1")).await;
    eventually("it is stale", async || last_of("cortex.config.stale").ends_with("= 1")).await;
    admin.get("/console").await.assert_says(200, "datasets.job.scope_by: unknown key");
    assert!(!other.get("/console").await.html.contains("scope_by"));

    edit(&database, "serve.toml", "job.scope_by", "job.scope_via");
    eventually("it is fresh", async || last_of("cortex.config.stale").ends_with("= 0")).await;
    assert!(!admin.get("/console").await.html.contains("is refused"));
}
