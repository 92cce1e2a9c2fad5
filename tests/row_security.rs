//! `rls = true`: PostgreSQL's own policies, reached directly and through PgBouncer.

use serde_json::{Value, json};
use sqlx::{Connection, Executor, PgConnection, Row};

use crate::cancellation;
use crate::support::{Database, Engine, Host, Topology, eventually};

const SCHEMA: &str = "
    CREATE TABLE bill (id integer PRIMARY KEY, org integer, amount float8);
    CREATE TABLE line (id integer, bill_id integer REFERENCES bill);
    INSERT INTO bill VALUES (1, 1, 5), (2, 2, 1e300); INSERT INTO line VALUES (10, 1), (20, 2);
    ALTER TABLE bill ENABLE ROW LEVEL SECURITY;
    CREATE FUNCTION tenant() RETURNS integer IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN RETURN current_setting('app.org')::int; END $$;
    CREATE POLICY own ON bill USING (org = tenant());
    CREATE VIEW safe WITH (security_invoker = on) AS SELECT id, amount * 1e100 AS scaled FROM bill;";

const DATASETS: &str = "
    settings = { 'app.org' = '{{org}}' }
    [claims]
    org.type = 'integer'
    [datasets]
    bill = { rls = true, columns.twice = { sql = 'id * 2', type = 'integer' } }
    safe.rls = true
    line.scope_via = 'bill'";

async fn database(sql: &str) -> Database {
    Database::new(Engine::Postgres, sql).await.for_a_reader().await
}

async fn ids(host: &Host, dataset: &str, claims: Value) -> Value {
    host.call(dataset, &claims, &json!({ "query": { "select": ["id"], "sort": [{ "col": "id" }] } })).await.column()
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs"]
async fn policies_decide_on_one_reused_connection() {
    let database = database(SCHEMA).await;
    let host = Host::start(&database, &format!("max_connections = 1\n{DATASETS}"), Topology::SeparateWorker);
    // The policy's function is declared immutable, so a plan that was kept would keep its first tenant.
    for org in [1, 2].repeat(6) {
        for (dataset, id) in [("bill", org), ("safe", org), ("line", org * 10)] {
            assert_eq!(ids(&host, dataset, json!({ "org": org })).await, json!([id]));
        }
    }
    let overflows_on_theirs = json!({ "select": ["id"], "filter": { "col": "scaled", "op": "gt", "value": 0 } });
    assert_eq!(host.query("safe", &overflows_on_theirs).await.column(), json!([1]));
    host.call("safe", &json!({ "org": 2 }), &json!({ "query": overflows_on_theirs }))
        .await
        .assert_refused(422, "overflowed");
    assert_eq!(ids(&host, "bill", Value::Null).await, json!([1]));
    for dataset in ["bill", "line"] {
        host.call(dataset, &json!({ "org": null }), &json!({ "query": {} })).await.assert_refused(403, "claim 'org'");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs"]
async fn claims_stay_text_in_settings() {
    let database = database(
        r#"CREATE TABLE by_list (id integer, name text); CREATE TABLE by_json (id integer, name text);
        INSERT INTO by_list VALUES (1, 'a'), (2, 'b'), (3, 'a","b'), (4, 'a,b\'), (5, '", "sub": "b'); INSERT INTO by_json TABLE by_list;
        ALTER TABLE by_list ENABLE ROW LEVEL SECURITY; ALTER TABLE by_json ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON by_list USING (name = ANY (current_setting('app.names')::text[]));
        CREATE POLICY own ON by_json USING (name = current_setting('request.jwt.claims')::jsonb ->> 'sub')"#,
    )
    .await;
    let datasets = r#"settings = { "app.names" = "{{names}}", "request.jwt.claims" = '{"sub": "{{sub}}", "v": 1}' }
        [claims]
        sub.type = "string"
        names = { type = "string", list = true, optional = true }
        [datasets]
        by_list.rls = true
        by_json.rls = true"#;
    let host = Host::start(&database, datasets, Topology::OneProcess);
    assert_eq!(ids(&host, "by_list", json!({ "names": ["a\",\"b", "a,b\\"] })).await, json!([3, 4]));
    assert_eq!(ids(&host, "by_list", Value::Null).await, json!([]));
    assert_eq!(ids(&host, "by_json", json!({ "sub": "\", \"sub\": \"b" })).await, json!([5]));
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs"]
async fn whatever_would_bypass_the_policies_is_refused() {
    let mut database = database(&format!(
        "{SCHEMA} CREATE VIEW owners AS TABLE bill; CREATE VIEW nested WITH (security_invoker) AS TABLE owners;
         CREATE MATERIALIZED VIEW frozen AS SELECT id FROM bill;
         CREATE FUNCTION everything() RETURNS SETOF bill SECURITY DEFINER LANGUAGE sql AS 'TABLE bill';
         CREATE VIEW called WITH (security_invoker) AS TABLE bill UNION SELECT * FROM everything();
         CREATE TABLE event (id integer) PARTITION BY LIST (id); CREATE TABLE event_1 PARTITION OF event FOR VALUES IN (1);
         ALTER TABLE event ENABLE ROW LEVEL SECURITY;
         CREATE ROLE exempt LOGIN BYPASSRLS; CREATE ROLE keeper LOGIN; GRANT SELECT ON bill TO exempt; ALTER TABLE bill OWNER TO keeper"
    ))
    .await;
    let as_reader = database.url.clone();
    let mut check = |role: &str, rest: &str| {
        database.url = as_reader.replace("reader", role);
        database.run(&database.configured(rest), &["check"])
    };
    for (role, dataset, mentioning) in [
        ("admin", "bill", "the role admin is a superuser"),
        ("exempt", "bill", "the role exempt has BYPASSRLS"),
        ("keeper", "bill", "the role keeper owns it"),
        ("admin", "safe", "the policies of public.bill would be bypassed"),
        ("reader", "owners", "the view public.owners would bypass the policies of public.bill"),
        ("reader", "nested", "the view public.owners would bypass"),
        ("reader", "frozen", "the materialized view public.frozen"),
        ("reader", "called", "everything(), which is SECURITY DEFINER"),
        ("reader", "event_1", "a part of public.event"),
        ("reader", "line", "row-level security is not enabled"),
    ] {
        let checked = check(role, &format!("[datasets.{dataset}]\nrls = true"));
        assert!(checked.code == Some(1) && checked.stderr.contains(mentioning), "{role} {dataset}: {checked:?}");
    }
    assert!(
        check("reader", "settings.role = 'admin'\n[datasets.event]\nrls = true").stderr.contains("a prefix and a dot")
    );
    assert!(check("reader", "[datasets.bill]\npublic = true").stdout.contains("its table has policies"));
    database.execute("ALTER TABLE bill FORCE ROW LEVEL SECURITY").await;
    database.url = as_reader.replace("reader", "keeper");
    assert_eq!(database.run(&database.configured("[datasets.bill]\nrls = true"), &["check"]).code, Some(0));
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs"]
async fn a_view_that_also_reads_an_unguarded_table_needs_more() {
    let both = "CREATE TABLE old_bill (LIKE bill); CREATE VIEW every WITH (security_invoker) AS TABLE bill UNION ALL TABLE old_bill";
    let database = database(&format!("{SCHEMA} {both}")).await;
    for (more, code) in [
        ("", 1),
        ("old_bill = { public = true, require.org = 1 }", 1),
        ("old_bill.public = true", 0),
        ("every.scope = 'org = {{org}}'", 0),
    ] {
        let checked = database.run(&database.configured(&format!("{DATASETS}\nevery.rls = true\n{more}")), &["check"]);
        assert_eq!(
            (checked.code, checked.stderr.contains("public.old_bill, which no policy")),
            (Some(code), code == 1),
            "{more}"
        );
    }
    database.run("", &["init", "--database", &database.url, "--out", "first.toml"]);
    let proposed = std::fs::read_to_string(database.folder().join("first.toml")).unwrap();
    assert!(
        proposed.contains("# [datasets.every]") && proposed.contains("\n[datasets.safe]\nrls = true"),
        "{proposed}"
    );
}

#[tokio::test]
async fn sqlite_has_no_policies_to_rely_on() {
    let database = Database::new(Engine::Sqlite, "CREATE TABLE bill (id integer)").await;
    assert!(
        database
            .run(&database.configured("[datasets.bill]\nrls = true"), &["check"])
            .stderr
            .contains("only PostgreSQL")
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs"]
async fn a_migration_that_lifts_the_policies_opens_nothing() {
    for (migration, dataset) in [
        ("CREATE OR REPLACE VIEW safe AS SELECT id, amount * 1e100 AS scaled FROM bill", "safe"),
        (
            "CREATE VIEW owners AS TABLE bill; GRANT SELECT ON owners TO reader;
             CREATE OR REPLACE VIEW safe WITH (security_invoker = on) AS SELECT id, amount * 1e100 AS scaled FROM owners",
            "safe",
        ),
        ("ALTER TABLE bill DISABLE ROW LEVEL SECURITY", "line"),
        ("ALTER ROLE reader BYPASSRLS", "bill"),
    ] {
        let database = database(SCHEMA).await;
        let host = Host::start(&database, &format!("schema_check_interval = '1h'\n{DATASETS}"), Topology::OneProcess);
        database.execute(migration).await;
        host.query(dataset, r#"{"select": ["id"]}"#).await.assert_refused(422, "out of service");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs and PgBouncer"]
async fn two_workers_share_one_server_connection_through_pgbouncer() {
    for pooler_settings in ["", "ignore_startup_parameters = options"] {
        let mut database =
            database(&format!("{SCHEMA} CREATE TYPE mood AS ENUM ('glad'); CREATE VIEW moods AS SELECT 'glad'::mood"))
                .await;
        let pooler = database.server().pooler(pooler_settings);
        database.url = format!("postgres://reader@{}/postgres", pooler.address);
        let hosts = [(); 2].map(|()| Host::start(&database, DATASETS, Topology::SeparateWorker));
        let reads = async |org: usize| {
            for turn in 0..50 {
                let (dataset, id) = if turn % 3 == 0 { ("line", org * 10) } else { ("bill", org) };
                assert_eq!(ids(&hosts[turn % 2], dataset, json!({ "org": org })).await, json!([id]));
            }
        };
        tokio::join!(reads(1), reads(2));

        let left = "SELECT current_setting('app.org'), current_setting('statement_timeout'), current_setting('transaction_read_only'),
            (SELECT count(*) FROM pg_prepared_statements)::text, (SELECT count(*) FROM pg_stat_activity WHERE usename = 'reader')::text";
        let options = database.url.parse::<sqlx::postgres::PgConnectOptions>().unwrap().extra_float_digits(None);
        let row = PgConnection::connect_with(&options).await.unwrap().fetch_one(left).await.unwrap();
        assert_eq!([0, 1, 2, 3, 4].map(|index| row.get::<String, _>(index)), ["", "0", "off", "0", "1"]);
        for host in &hosts {
            let log = host.worker.as_ref().unwrap().output();
            assert!(!log.contains("ERROR") && !log.contains("WARN"), "{log}");
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs and PgBouncer"]
async fn a_query_is_stopped_through_pgbouncer() {
    let mut database = database(cancellation::SCHEMA).await;
    let pooler = database.server().pooler("");
    database.url = format!("postgres://reader@{}/postgres", pooler.address);
    let host =
        Host::start(&database, &format!("query_timeout = '1h'\n{}", cancellation::DATASETS), Topology::OneProcess);
    let slow = tokio::spawn(host.request("parent", cancellation::SLOW).send());
    eventually("it runs", async || cancellation::is_running(&database, Engine::Postgres).await).await;
    slow.abort();
    eventually("it stops", async || !cancellation::is_running(&database, Engine::Postgres).await).await;
    assert_eq!(host.query("parent", "{}").await.rows(), json!([[1]]));
}
