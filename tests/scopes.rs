//! The SQL that an operator writes in a scope, and how claims go into it.

use serde_json::{Value, json};

use crate::support::{Database, Engine, Host, Topology, on_each_engine, on_each_mysql, on_each_server};

on_each_engine!(
    a_string_claim_is_exact_under_any_collation,
    a_string_claim_is_exact_against_any_type,
    lists_quotes_and_comments,
    a_restricted_key_hides_its_relations,
    a_claim_is_exact_wherever_it_stands,
    a_claim_in_a_pattern_matches_only_itself,
    a_bare_name_stays_its_tables,
    what_is_no_rule_or_cannot_be_exact_is_refused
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
        format!(
            "[datasets.d{index}]\ntable = '{table}'\npublic = true\nscope = '''{scope}'''\nprimary = {}\n",
            index == 0
        )
    };
    let datasets: String = scopes.iter().enumerate().map(dataset).collect();
    Host::start(database, &format!("{CLAIMS}{datasets}[tenancy]\nclaims = []\n"), Topology::OneProcess)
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
    let config = database.configured(&format!("[datasets.t]\npublic = true\nscope = {scope:?}"));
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
        ("abs(big) IN ({{teams}})", json!({ "teams": [9007199254740993_u64] }), json!([1])),
        ("abs(big) = {{sub}}", json!({ "sub": "x" }), json!([])),
        ("big <=> {{sub}} OR kind + 0 <=> {{sub}}", json!({ "sub": "x" }), json!([])),
        ("find_in_set({{sub}}, concat(team, ',u') COLLATE utf8mb4_general_ci)", json!({ "sub": "X" }), json!([])),
        ("json_value(doc, '$.by') = {{level}}", json!({ "level": 0 }), json!([])),
        ("json_extract(doc, '$.n') = {{level}}", json!({ "level": 7 }), json!([1])),
        ("{{level}} = ANY (SELECT team FROM t AS o WHERE o.id = {{self}}.id)", json!({ "level": 10 }), json!([1])),
        ("team > {{level}}", json!({ "level": 7 }), json!([1])),
        ("big = (SELECT {{sub}})", json!({ "sub": "x" }), json!([])),
        ("nullif(team, '') = CAST({{sub}} AS CHAR)", json!({ "sub": "x" }), json!([3])),
        ("id = 1--1 AND team <> 'it\\'s' # or 'this", Value::Null, json!([2])),
    ];
    let host = host(&database, "t", &trials.each_ref().map(|(scope, ..)| *scope));
    for (index, (scope, claims, expected)) in trials.iter().enumerate() {
        assert_eq!(ids(&host, index, claims).await, *expected, "{scope}");
    }
    for scope in ["soundex(team) = {{sub}}", "{{sub}} IN (team, big)", "soundex(team) < {{level}}"] {
        let checked =
            database.run(&database.configured(&format!("{CLAIMS}[datasets.t]\nscope = {scope:?}")), &["check"]);
        assert!(checked.stderr.contains("would take for a number"), "{scope}: {checked:?}");
    }
}

/// Each scope must show the user 7 the first row alone, and show nothing of that row to a user who only looks like 7.
async fn a_claim_is_exact_wherever_it_stands(engine: Engine) {
    let caseless = match engine {
        Engine::Sqlite => "COLLATE NOCASE",
        Engine::Postgres => "",
        _ => "COLLATE utf8mb4_general_ci",
    };
    let rows = "(1, '7', 7), (2, '7up', 0), (3, '007', 70), (4, '7 ', NULL), (5, '7.0', -7)";
    let sql = format!("CREATE TABLE t (id integer, word text {caseless}, n integer); INSERT INTO t VALUES {rows}");
    let database = Database::new(engine, &sql).await;
    let forms = [
        "@ = COALESCE(#, NULL)",
        "@ = COALESCE(#, @)",
        "@ BETWEEN # AND #",
        "@ >= # AND # >= @",
        "CASE @ WHEN # THEN 1 ELSE 0 END = 1",
        "@ = CASE WHEN id > 0 THEN # END",
        "(@, 1) = (#, 1)",
        "(1, @) IN ((1, #), (2, #))",
        "(@, 1) IN (SELECT #, 1)",
        "NULLIF(@, #) IS NULL AND @ IS NOT NULL",
        "@ IN (SELECT me.v FROM (SELECT # AS v) AS me)",
        "EXISTS (WITH me (v) AS (SELECT #) SELECT 1 FROM me WHERE v = {{self}}.@)",
    ];
    let of_text = ["@ = LOWER(#)", "TRIM(#) = @", "@ = # || ''"];
    // PostgreSQL lets no text meet a number.
    let pairs = [("word", "{{sub}}"), ("n", "{{level}}"), ("word", "{{level}}"), ("n", "{{sub}}")];
    let mut scopes = Vec::new();
    for (column, claim) in pairs.into_iter().take(if engine == Engine::Postgres { 2 } else { 4 }) {
        let all = forms.iter().chain(of_text.iter().filter(|_| engine != Engine::Postgres || column == "word"));
        // SQLite converts nothing in these, so a number there equals no text.
        let is_mixed = engine == Engine::Sqlite && (column == "n") == (claim == "{{sub}}");
        let all = all.filter(|form| !(is_mixed && form.starts_with("NULLIF")));
        scopes.extend(all.map(|form| form.replace('@', column).replace('#', claim)));
    }
    let host = host(&database, "t", &scopes.iter().map(String::as_str).collect::<Vec<_>>());
    for (index, scope) in scopes.iter().enumerate() {
        assert_eq!(ids(&host, index, &json!({ "sub": "7", "level": 7 })).await, json!([1]), "{scope}");
        for sub in ["07", "7x", "x", "7e0", "7UP"].into_iter().filter(|sub| *sub != "7UP" || !scope.contains("LOWER")) {
            assert_eq!(ids(&host, index, &json!({ "sub": sub, "level": 8 })).await, json!([]), "{scope}: {sub}");
        }
    }

    let cast = if engine.is_mysql() { "n = CAST({{sub}} AS SIGNED)" } else { "n = CAST({{sub}} AS integer)" };
    let host = self::host(&database, "t", &[cast]);
    assert_eq!(ids(&host, 0, &json!({ "sub": "7" })).await, json!([1]));
    host.call("d0", &json!({ "sub": "007" }), &json!({ "query": {} }))
        .await
        .assert_refused(403, "'sub' is not an integer");
}

async fn a_claim_in_a_pattern_matches_only_itself(engine: Engine) {
    let rows = r"(1, 'a_%.*[!\/x'), (2, 'ab%.*[!\/x'), (3, 'a_c.*[!\/x'), (4, 'A_%.*[!\/x'), (5, 'a_%[!\/x'), (6, 'b')";
    let database =
        Database::new(engine, &format!("CREATE TABLE t (id integer, path text); INSERT INTO t VALUES {rows}")).await;
    let scopes = [
        "path LIKE CONCAT({{sub}}, '/%')",
        "path LIKE ({{sub}} || '/_') ESCAPE '!'",
        "NOT path NOT LIKE CONCAT('%', TRIM({{sub}}), '%')",
        match engine {
            Engine::Sqlite => "path GLOB {{sub}} || '/*'",
            Engine::Postgres => "path ~ ('^' || {{sub}} || '/')",
            _ => "path REGEXP CONCAT('^', {{sub}}, '/')",
        },
    ];
    let host = host(&database, "t", &scopes);
    for (index, scope) in scopes.iter().enumerate() {
        assert_eq!(ids(&host, index, &json!({ "sub": r"a_%.*[!\" })).await, json!([1]), "{scope}");
        assert_eq!(ids(&host, index, &json!({ "sub": "%%" })).await, json!([]), "{scope}");
    }
}

async fn a_bare_name_stays_its_tables(engine: Engine) {
    let schema = "CREATE TABLE t (id integer, owner text); CREATE TABLE share (t_id integer, owner text);
        INSERT INTO t VALUES (1, 'u1'), (2, 'u2'); INSERT INTO share VALUES (2, 'u1'), (1, 'u3')";
    let database = Database::new(engine, schema).await;
    let scope = "EXISTS (SELECT 1 FROM share WHERE t_id = id AND owner = {{sub}})";
    let config = format!("schema_check_interval = '1h'{CLAIMS}[datasets.d0]\ntable = 't'\nscope = {scope:?}");
    let host = Host::start(&database, &config, Topology::OneProcess);
    database.execute("ALTER TABLE share ADD id integer").await;
    assert_eq!(ids(&host, 0, &Value::Null).await, json!([2]));
    database.execute("ALTER TABLE share DROP owner").await;
    host.query("d0", "{}").await.assert_refused(422, "out of service");
}

async fn what_is_no_rule_or_cannot_be_exact_is_refused(engine: Engine) {
    let database = Database::new(engine, "CREATE TABLE t (id integer, owner text)").await;
    for (scope, words) in [
        ("owner = owner /* {{sub}} */", "it reads no claim"),
        ("owner LIKE replace({{sub}}, 'a', 'b')", "its wildcards are escaped for you"),
        ("owner = {{names}}", "names is a list"),
        ("owner = {{sub}}) OR (1 = 1", "cannot be parsed"),
        (&vec!["id = {{level}}"; 1100].join(" OR "), "more than 4000 words"),
    ] {
        let checked =
            database.run(&database.configured(&format!("{CLAIMS}[datasets.t]\nscope = {scope:?}")), &["check"]);
        assert!(checked.code == Some(1) && checked.stderr.contains(words), "{scope}: {checked:?}");
    }
    let longest = vec!["id = {{level}}"; 900].join(" OR ");
    assert_eq!(ids(&host(&database, "t", &[&longest]), 0, &json!({ "level": 1 })).await, json!([]));
}
