//! `cortex-host init`, followed as its output says.

use serde_json::{Value, json};

use crate::support::{Database, Engine, Outcome, assert_snapshot, command, on_each_engine, on_each_mysql, run};

on_each_engine!(proposes_rules_that_hold, every_odd_name_is_made_legal);
on_each_mysql!(binary_keys_are_uuids);

const SCHEMA: &str = r#"
    CREATE TABLE country (code text PRIMARY KEY, name text);
    CREATE TABLE organization (id integer PRIMARY KEY, name text, api_key text);
    CREATE TABLE app_user (id integer PRIMARY KEY, "OrgId" integer NOT NULL, password_hash text, token_count integer, prefs json,
        FOREIGN KEY ("OrgId") REFERENCES organization (id));
    CREATE TABLE project (id integer PRIMARY KEY, org_id integer REFERENCES organization (id), name text, account_id integer);
    CREATE TABLE task (id integer PRIMARY KEY, assignee_id integer REFERENCES app_user (id), project_id integer NOT NULL, title text,
        FOREIGN KEY (project_id) REFERENCES project (id));
    CREATE TABLE time_entry (id integer PRIMARY KEY, task_id integer REFERENCES task (id), minutes integer);
    CREATE TABLE bookmark (id integer PRIMARY KEY, user_id integer REFERENCES app_user (id), task_id integer REFERENCES task (id));
    INSERT INTO organization VALUES (1, 'ours', 'k1'), (2, 'theirs', 'k2'); INSERT INTO project VALUES (1, 1, 'roof', NULL), (2, 2, 'vault', NULL);
    INSERT INTO task VALUES (1, NULL, 1, 'tiles'), (2, NULL, 2, 'door'); INSERT INTO time_entry VALUES (1, 1, 30), (2, 1, 15), (3, 2, 99)"#;

fn run_in(database: &Database, arguments: &[&str]) -> Outcome {
    run(command(arguments)
        .current_dir(database.folder())
        .envs([("CORTEX_DATASET_KEY", "key"), ("JWT_SECRET", "secret")]))
}

fn init(database: &Database, more: &[&str]) -> Outcome {
    run_in(database, &[&["init", "--database", &database.url], more].concat())
}

fn rows(database: &Database, file: &str, dataset: &str, query: Value) -> Value {
    let claims = r#"{"org_id": 1, "sub": "5", "tenant_id": "0B0E7A52-3C1D-4F6A-9B21-5D8E1A7C0001"}"#;
    let answered =
        run_in(database, &["query", "--config", file, dataset, &query.to_string(), "--claims", claims, "--json"]);
    assert_eq!(answered.code, Some(0), "{answered:?}");
    serde_json::from_str::<Value>(&answered.stdout).unwrap()["rows"].take()
}

fn read(database: &Database, file: &str) -> String {
    std::fs::read_to_string(database.folder().join(file)).unwrap()
}

async fn proposes_rules_that_hold(engine: Engine) {
    let database = Database::new(engine, SCHEMA).await.for_a_reader().await;
    assert!(init(&database, &[]).stdout.contains("Datasets with a rule: 6."));
    let text = read(&database, "cortex.toml");
    // A URL that has a password is kept beside the file.
    assert_snapshot("init", &text.replace("sqlite://test.db", "${file:cortex.database-url}"));
    let checked = run_in(&database, &["check"]);
    assert_eq!(checked.stdout, "cortex.toml is sound, with 6 datasets\n", "{checked:?}");
    let by_project =
        json!({ "groupBy": ["task.project.name"], "aggregate": [{ "fn": "sum", "col": "minutes", "as": "n" }] });
    assert_eq!(
        rows(&database, "cortex.toml", "timeEntry", by_project),
        json!([{ "task.project.name": "roof", "n": 45 }])
    );
    assert_eq!(rows(&database, "cortex.toml", "organization", json!({})), json!([{ "id": 1, "name": "ours" }]));

    let again = init(&database, &["--public"]);
    assert!(again.code == Some(1) && again.stderr.contains("cortex.toml exists already"), "{again:?}");
    assert_eq!(read(&database, "cortex.toml"), text);
    #[cfg(unix)]
    if engine != Engine::Sqlite {
        let permissions = database.folder().join("cortex.database-url").metadata().unwrap().permissions();
        assert_eq!(std::os::unix::fs::PermissionsExt::mode(&permissions) & 0o777, 0o600);
    }
}

async fn every_odd_name_is_made_legal(engine: Engine) {
    let long = "x".repeat(61);
    let sql = format!(
        r#"CREATE TABLE "q1.costs" ("order" integer, "paid?" boolean, "size 5""" integer, "größe" double precision, user_id integer, "userId" integer,
            "2024" integer, "名前" text, "${{HOME}}`'" integer, "?" integer, "ä{long}" integer, api_token integer, "apiToken" text);
        INSERT INTO "q1.costs" VALUES (1, true, 3, 4.5, 5, 6, 7, 'eight', 9, 10, 11, 12, 'hidden');
        CREATE TABLE q1_costs (id integer); CREATE TABLE "1 ${{x}}" (id integer); INSERT INTO "1 ${{x}}" VALUES (1)"#
    );
    let database = Database::new(engine, &sql).await;
    std::fs::create_dir(database.folder().join("etc")).unwrap();
    assert_eq!(init(&database, &["--public", "--out", "etc/host.toml"]).code, Some(0));
    let checked = run_in(&database, &["check", "--config", "etc/host.toml"]);
    assert_eq!(checked.stdout, "etc/host.toml is sound, with 3 datasets\n", "{checked:?}");
    let row = json!({ "order": 1, "paid": true, "size5": 3, "grosse": 4.5, "userId": 5, "userId2": 6, "column2024": 7, "mingQian": "eight",
        "home": 9, "column": 10, format!("a{long}"): 11, "apiToken2": 12 });
    assert_eq!(rows(&database, "etc/host.toml", "q1Costs", json!({})), json!([row]));
    assert_eq!(rows(&database, "etc/host.toml", "table1X", json!({})), json!([{ "id": 1 }]));
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs"]
async fn skips_partitions_and_finds_policies_and_other_schemas() {
    let sql = "CREATE TABLE event (id integer, org_id integer) PARTITION BY LIST (org_id); CREATE TABLE event_all PARTITION OF event DEFAULT;
        ALTER TABLE event ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON event USING (org_id = current_setting('app.current_org')::int);
        CREATE SCHEMA old; CREATE TABLE old.event (id integer, org_id integer); CREATE TABLE old.closed (id integer);
        INSERT INTO event VALUES (1, 1), (2, 2); INSERT INTO old.event VALUES (3, 1), (4, 2)";
    let database = Database::new(Engine::Postgres, sql).await.for_a_reader().await;
    database.execute("GRANT USAGE ON SCHEMA old TO reader; GRANT SELECT ON old.event TO reader").await;
    init(&database, &[]);
    let text = read(&database, "cortex.toml");
    assert!(text.contains("rls = true") && !text.contains("event_all") && !text.contains("closed"), "{text}");
    assert_eq!(rows(&database, "cortex.toml", "event", json!({})), json!([{ "id": 1, "orgId": 1 }]));
    assert_eq!(rows(&database, "cortex.toml", "oldEvent", json!({})), json!([{ "id": 3, "orgId": 1 }]));
}

#[tokio::test]
async fn writes_nothing_when_it_fails() {
    let mut database = Database::new(Engine::Sqlite, "PRAGMA user_version = 1").await;
    assert!(init(&database, &[]).stderr.contains("no table or view"));
    database.url = "sqlite://absent.db".to_owned();
    assert!(init(&database, &[]).stderr.contains("there is no database file"));
    assert!(!database.folder().join("cortex.toml").exists());
}

#[tokio::test]
async fn an_owner_that_is_no_user_and_a_table_of_tokens() {
    let sql =
        "CREATE TABLE team (id integer PRIMARY KEY); CREATE TABLE auth_user (id integer PRIMARY KEY, user_pass text);
        CREATE TABLE repo (id integer PRIMARY KEY, owner_id integer REFERENCES team);
        CREATE TABLE authtoken_token (key text PRIMARY KEY, user_id integer REFERENCES auth_user);
        INSERT INTO auth_user VALUES (5, 'p'), (6, 'q'); INSERT INTO authtoken_token VALUES ('k', 5), ('l', 6)";
    let database = Database::new(Engine::Sqlite, sql).await;
    init(&database, &[]);
    let text = read(&database, "cortex.toml");
    assert!(text.contains("# [datasets.repo]") && text.contains("# [datasets.team]"), "{text}");
    assert_eq!(rows(&database, "cortex.toml", "authUser", json!({})), json!([{ "id": 5 }]));
    assert_eq!(rows(&database, "cortex.toml", "authtokenToken", json!({})), json!([{ "userId": 5 }]));
}

async fn binary_keys_are_uuids(engine: Engine) {
    let sql = "CREATE TABLE shop (id binary(16) PRIMARY KEY, tenant_id binary(16)); CREATE TABLE till (n integer, shop_id binary(16), FOREIGN KEY (shop_id) REFERENCES shop (id));
        INSERT INTO shop VALUES (x'ff0102030405060708090a0b0c0d0e0f', x'0b0e7a523c1d4f6a9b215d8e1a7c0001'), (repeat('a', 16), repeat('b', 16));
        INSERT INTO till SELECT 1, id FROM shop";
    let database = Database::new(engine, sql).await;
    init(&database, &[]);
    let id = "ff010203-0405-0607-0809-0a0b0c0d0e0f";
    for filter in [json!([]), json!({ "col": "shopId", "op": "eq", "value": id.to_uppercase() })] {
        assert_eq!(
            rows(&database, "cortex.toml", "till", json!({ "select": ["shop.id"], "filter": filter })),
            json!([{ "shop.id": id }])
        );
    }
}
