//! The SQL that an operator writes in a scope, and how claims go into it.

use serde_json::{Value, json};

use crate::support::{Database, Engine, Host, Topology, on_each_engine, on_each_mysql, on_each_server};

on_each_engine!(
    a_string_claim_is_exact_under_any_collation,
    a_string_claim_is_exact_against_any_type,
    lists_quotes_and_comments,
    a_restricted_key_hides_its_relations
);
on_each_server!(sessions_cannot_write);
on_each_mysql!(text_is_never_taken_for_a_number);

const CLAIMS: &str = r#"
[claims]
sub = { type = "string" }
names = { type = "string", list = true }
teams = { type = "integer", list = true }
level = { type = "integer" }
device = { type = "uuid" }
admin = { type = "boolean", optional = true }
"#;

/// One dataset over `table` for each scope, named `d0`, `d1`, …
fn host(database: &Database, table: &str, scopes: &[&str]) -> Host {
    let dataset = |(index, scope)| {
        format!("[datasets.d{index}]\ntable = '{table}'\nscope = '''{scope}'''\nprimary = {}\n", index == 0)
    };
    Host::start(
        database,
        &(CLAIMS.to_owned() + &scopes.iter().enumerate().map(dataset).collect::<String>()),
        Topology::OneProcess,
    )
}

async fn ids(host: &Host, index: usize, claims: &Value) -> Value {
    host.call(&format!("d{index}"), claims, &json!({ "query": { "sort": [{ "col": "id" }] } })).await.column()
}

async fn a_string_claim_is_exact_under_any_collation(engine: Engine) {
    let (setup, types) = match engine {
        Engine::Sqlite => ("", &["text COLLATE NOCASE", "text COLLATE RTRIM"][..]),
        Engine::Postgres => (
            "CREATE EXTENSION citext; CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false);",
            &["text COLLATE loose", "citext"][..],
        ),
        Engine::MySql | Engine::MariaDb => (
            "",
            &[
                "text COLLATE utf8mb4_general_ci",
                "text COLLATE utf8mb4_bin",
                "text CHARSET latin1",
                "text CHARSET utf8mb3",
                "varbinary(9)",
            ][..],
        ),
    };
    let database =
        Database::new(engine, &format!("CREATE TABLE team (head text); INSERT INTO team VALUES ('a'), ('b'); {setup}"))
            .await;
    let scopes = [
        "owner = {{sub}}",
        "{{ sub }} = owner",
        "owner IN ({{names}})",
        "owner in({{sub}}, 'shared')",
        "NOT (owner NOT IN ({{names}}))",
        "owner IN (SELECT {{sub}} UNION SELECT 'shared')",
        "EXISTS (SELECT 1 FROM team WHERE head = {{sub}} OR {{self}}.owner = {{sub}})",
    ];
    for (number, ty) in types.iter().enumerate() {
        let rows = "(1, 'u7x'), (2, 'U7X'), (3, 'u7x ')";
        database
            .execute(&format!("CREATE TABLE t{number} (id integer, owner {ty}); INSERT INTO t{number} VALUES {rows}"))
            .await;
        if engine.is_mysql() {
            database.execute(&format!("CREATE INDEX by_owner ON t{number} (owner)")).await;
        }
        let host = host(&database, &format!("t{number}"), &scopes);
        for (index, scope) in scopes.iter().enumerate() {
            assert_eq!(
                ids(&host, index, &json!({ "sub": "u7x", "names": ["u7x", "v"] })).await,
                json!([1]),
                "{ty}: {scope}"
            );
        }
    }
}

async fn a_string_claim_is_exact_against_any_type(engine: Engine) {
    let (ty, near_misses) = match engine {
        Engine::Sqlite => ("integer", &["007", "7.0", " 7", "7e0", "+7"][..]),
        Engine::Postgres => ("char(5)", &["7 "][..]),
        Engine::MySql | Engine::MariaDb => ("integer", &["007", "7.0", " 7", "7x", "7 "][..]),
    };
    let database =
        Database::new(engine, &format!("CREATE TABLE t (id integer, owner {ty}); INSERT INTO t VALUES (1, '7')")).await;
    database
        .execute(&format!("CREATE TABLE member (t_id integer, login {ty}); INSERT INTO member VALUES (1, '7')"))
        .await;
    let scopes = [
        "owner = {{sub}}",
        "({{sub}} = {{self}}.\"owner\")",
        "owner IN ({{names}})",
        "NOT owner <> ({{sub}})",
        "{{sub}} IN (owner, owner)",
        "coalesce(owner, owner) = {{sub}}",
        "EXISTS (SELECT 1 FROM member AS m WHERE m.t_id = {{self}}.id AND m.login = {{sub}})",
        "id IN (SELECT t_id FROM member WHERE login IN ({{names}}))",
        "{{sub}} IN (SELECT DISTINCT login FROM member WHERE t_id = {{self}}.id)",
    ];
    // In SQLite only a column converts what it meets, so the number 7 equals no text at all.
    let scopes: Vec<_> = (scopes.into_iter())
        .filter(|scope| {
            engine != Engine::Sqlite || !(scope.starts_with("coalesce") || scope.contains("(owner, owner)"))
        })
        .collect();
    let host = host(&database, "t", &scopes);
    for (index, scope) in scopes.iter().enumerate() {
        for (sub, expected) in near_misses.iter().map(|sub| (*sub, json!([]))).chain([("7", json!([1]))]) {
            assert_eq!(
                ids(&host, index, &json!({ "sub": sub, "names": [sub, "x"] })).await,
                expected,
                "{scope}: {sub:?}"
            );
        }
    }
}

async fn lists_quotes_and_comments(engine: Engine) {
    let database = Database::new(
        engine,
        "CREATE TABLE t (id integer, \"Team\" integer, label text, device uuid);
         INSERT INTO t VALUES (1, 10, '-- ?;', '0b0e7a52-3c1d-4f6a-9b21-5d8e1a7c0001'), (2, 30, 'it''s', NULL)",
    )
    .await;
    let no_teams = json!({ "teams": [] });
    let trials = [
        ("\"Team\" NOT IN ({{teams}})", &no_teams, json!([1, 2])),
        ("\"Team\" NOT IN ({{teams}})", &Value::Null, json!([2])),
        ("\"Team\" IN (30, {{teams}})", &no_teams, json!([2])),
        ("label = '-- ?;' /* or ( this */ -- nor ) that", &Value::Null, json!([1])),
        ("label = {{sub}}", &json!({ "sub": "it's" }), json!([2])),
        ("label = {{sub}}", &json!({ "sub": "' OR ''='" }), json!([])),
        ("device = {{device}}", &json!({ "device": "0B0E7A52-3C1D-4F6A-9B21-5D8E1A7C0001" }), json!([1])),
        ("{{admin}} OR id = 1", &json!({ "admin": true }), json!([1, 2])),
        ("{{admin}} OR id = 1", &Value::Null, json!([1])),
    ];
    let host = host(&database, "t", &trials.each_ref().map(|(scope, ..)| *scope));
    for (index, (scope, claims, expected)) in trials.iter().enumerate() {
        assert_eq!(ids(&host, index, claims).await, *expected, "{scope}");
    }
}

async fn a_restricted_key_hides_its_relations(engine: Engine) {
    let database = Database::new(
        engine,
        "CREATE TABLE author (id integer PRIMARY KEY);
         CREATE TABLE review (id integer PRIMARY KEY, author_id integer REFERENCES author (id));
         CREATE TABLE reply (id integer PRIMARY KEY, review_id integer REFERENCES review (id));
         INSERT INTO author VALUES (7), (8); INSERT INTO review VALUES (1, 7), (2, 8); INSERT INTO reply VALUES (5, 1)",
    )
    .await;
    let datasets = r#"
        [datasets]
        author = { public = true }
        review = { public = true, order_by = [{ col = "authorId", dir = "desc" }, { col = "id" }], columns.authorId.require.admin = true }
        reply = { scope_via = "review", only = ["id"] }"#;
    let host = Host::start(&database, &format!("{CLAIMS}{datasets}"), Topology::OneProcess);
    let admin = json!({ "admin": true });
    assert_eq!(
        host.call("review", &admin, &json!({ "query": { "select": ["author.id"] } })).await.column(),
        json!([8, 7])
    );
    host.query("review", r#"{"select": ["author.id"]}"#)
        .await
        .assert_refused(400, "no relation 'author'. There are no relations");
    host.query("author", r#"{"join": ["review"]}"#).await.assert_refused(400, "no relation 'review'");
    assert_eq!(host.query("review", "{}").await.rows(), json!([[1], [2]]));
    assert_eq!(host.query("reply", "{}").await.rows(), json!([[5]]));
}

async fn sessions_cannot_write(engine: Engine) {
    let (setup, scope) = match engine {
        Engine::Postgres => ("CREATE SEQUENCE s", "nextval('s') > 0"),
        _ => (
            "CREATE TABLE s (n integer); CREATE FUNCTION f(n integer) RETURNS integer BEGIN INSERT INTO s VALUES (n); RETURN 1; END",
            "f(id) > 0",
        ),
    };
    let database =
        Database::new(engine, &format!("CREATE TABLE t (id integer); INSERT INTO t VALUES (1); {setup}")).await;
    let config = database.configured(&format!("[datasets.t]\nscope = {scope:?}"));
    let refusal = database.run(&config, &["query", "t", "{}"]);
    assert!(
        refusal.code == Some(1) && refusal.stderr.to_lowercase().replace('-', " ").contains("read only transaction"),
        "{refusal:?}"
    );
}

async fn text_is_never_taken_for_a_number(engine: Engine) {
    let database = Database::new(
        engine,
        r#"CREATE TABLE t (id integer, team text, big bigint, kind enum('2', '1'), doc json);
           INSERT INTO t VALUES (1, '10', 9007199254740993, '1', '{"by": "u1", "n": 7}'), (2, '10x', 9007199254740992, '2', '{"by": "U1", "n": "7x"}'),
               (3, 'x', 0, NULL, NULL)"#,
    )
    .await;
    let trials = [
        ("team IN ({{teams}})", json!({ "teams": [10, 0] }), json!([1])),
        ("team = {{admin}}", json!({ "admin": false }), json!([])),
        ("kind IN ({{teams}})", json!({ "teams": [1] }), json!([1])),
        ("big = {{sub}}", json!({ "sub": "9007199254740993" }), json!([1])),
        ("big = {{sub}}", json!({ "sub": "x" }), json!([])),
        ("big = {{device}}", json!({ "device": "ab0e7a52-3c1d-4f6a-9b21-5d8e1a7c0001" }), json!([])),
        ("lower(team) = {{sub}}", json!({ "sub": "10X" }), json!([])),
        ("json_unquote(json_extract(doc, '$.by')) = {{sub}}", Value::Null, json!([1])),
        ("nullif(team, '') IN ({{teams}})", json!({ "teams": [10, 0] }), json!([1])),
        ("abs(id) IN ({{teams}})", json!({ "teams": [2] }), json!([2])),
        ("abs(big) IN ({{teams}})", json!({ "teams": [9007199254740993_u64] }), json!([])),
        ("json_value(doc, '$.by') = {{level}}", json!({ "level": 0 }), json!([])),
        ("json_extract(doc, '$.n') = {{level}}", json!({ "level": 7 }), json!([1])),
        ("{{level}} = ANY (SELECT team FROM t AS o WHERE o.id = {{self}}.id)", json!({ "level": 10 }), json!([1])),
        ("team > {{level}}", json!({ "level": 7 }), json!([1, 2])),
        ("big = (SELECT {{sub}})", json!({ "sub": "x" }), json!([])),
        ("nullif(team, '') = CAST({{sub}} AS CHAR)", json!({ "sub": "x" }), json!([3])),
        ("id = 1--1 AND team <> 'it\\'s' # or 'this", Value::Null, json!([2])),
    ];
    let host = host(&database, "t", &trials.each_ref().map(|(scope, ..)| *scope));
    for (index, (scope, claims, expected)) in trials.iter().enumerate() {
        assert_eq!(ids(&host, index, claims).await, *expected, "{scope}");
    }
    for scope in ["abs(big) = {{sub}}", "{{sub}} IN (team, big)", "{{sub}} = (SELECT max(big) FROM t)"] {
        let checked =
            database.run(&database.configured(&format!("{CLAIMS}[datasets.t]\nscope = {scope:?}")), &["check"]);
        assert!(checked.stderr.contains("would take for a number"), "{scope}: {checked:?}");
    }
}
