//! A wrong configuration lists every problem with its place, and does not start.

use crate::support::{Database, Engine, GATEWAY, Host, assert_snapshot, fixture, on_each_engine};

on_each_engine!(every_problem_is_listed);

async fn every_problem_is_listed(engine: Engine) {
    let database = Database::of_fixtures(engine).await;
    database.execute(r#"CREATE TABLE twins (user_id integer, "userId" integer)"#).await;
    let config = database.configured(&fixture("wrong.toml"));
    let checked = database.run(&config, &["check"]);
    assert_eq!(checked.code, Some(1));
    assert_snapshot(&format!("wrong-{engine:?}").to_lowercase(), &checked.stderr.replace(&database.name, "test"));
    let served = database.run(&config, &["serve"]);
    assert!(served.code == Some(1) && served.stderr.ends_with(&checked.stderr), "{served:?}");
}

#[tokio::test]
async fn each_of_these_alone_stops_the_start() {
    let database = Database::of_fixtures(Engine::Sqlite).await;
    let sound = database.configured(&fixture("cortex.toml")) + GATEWAY;
    let jwt = "hs256_secret = \"test-jwt-secret\"";
    for (from, to, mentioning) in [
        ("resolver = \"jwt\"", "", "identity.resolver: say how users are identified"),
        (jwt, "", "needs exactly one of"),
        (jwt, "hs256_secret = \" \"", "identity.hs256_secret: it must not be blank"),
        (jwt, "jwks_url = \"http://127.0.0.1:1/\"\nissuer = \"idp\"", "identity.audience: jwks_url needs it"),
        (jwt, "public_key_file = \"cortex.toml\"", "not an RSA, EC or Ed25519 public key"),
        (jwt, "hs256_secret = \"s\"\nheader = \"authorization\"", "the dataset key comes in this header"),
        ("dataset_key = \"test-dataset-key\"", "[mcp]\nenabled = false", "gateway.dataset_key: set it to serve"),
        ("[gateway]", "[gateway]\npublic_url = 'https://host.example/app'", "gateway.public_url: it must be a scheme"),
        ("[gateway]", "[gateway]\nallowed_hosts = ['inner:80']", "gateway.allowed_hosts: each is a name"),
        ("[gateway]", "[mcp]\ngrant_lifetime = '0s'\n[gateway]", "mcp.grant_lifetime: "),
        ("[gateway]", "[sign_in]\nissuer = 'http://127.0.0.1:1'\n[gateway]", "sign_in.client_id: give the id"),
        ("[gateway]", "[console]\nadmins = {}\n[gateway]", "console.admins: it names no claim"),
        ("[gateway]", "[ops]\nurl = 'mysql://user:hunter2@db'\n[gateway]", "ops.url: it must start with sqlite://"),
        ("[database]", "project = 'a/b'\n[database]", "project: it goes into URLs"),
        (
            "require = { roles = [\"owner\", \"payroll\"] }",
            "requires = { roles = [\"owner\"] }",
            "unknown key `requires`",
        ),
        ("margin = { require", "margn = { require", "Did you mean 'margin'?"),
        ("\"doorCode\"", "\"doorcode\"", "Did you mean 'doorCode'?"),
        ("dataset_key =", "server_key = ' '\ndataset_key =", "gateway.server_key: it must not be blank"),
        ("\"jwt\"", "\"tool_service\"", "it needs a [[tool_services]] entry"),
        (
            "[identity]",
            "[[tool_services]]\nendpoint = 'tools:1'\n[identity]",
            "tool_services[0].endpoint: \"tools:1\" is not an address",
        ),
        ("public = true", "public = false", "it does not say who sees its rows"),
        ("\"login = {{sub}}\"", "'\"logon\" <> {{sub}}'", "no such column: logon"),
        ("test.db", "absent.db", "there is no database file"),
        ("sqlite://test.db", "sqlite://cortex.toml", "not a database"),
        ("sqlite://test.db", "oracle://user:hunter2@db", "it must start with sqlite://, postgres:// or mysql://"),
        ("[claims]", "[claims", "cortex.toml:3:8: "),
    ] {
        assert!(sound.contains(from), "{from}");
        let outcome = database.run(&sound.replace(from, to), &["serve"]);
        assert!(outcome.code == Some(1) && outcome.stderr.contains(mentioning), "wanted {mentioning}: {outcome:?}");
        let problems = outcome.stderr.lines().filter(|line| line.starts_with("cortex.toml")).count();
        assert!(problems == 1 && !outcome.stderr.contains("hunter2"), "{outcome:?}");
    }
}

#[tokio::test]
async fn a_role_needs_only_its_own_secrets() {
    let database = Database::of_fixtures(Engine::Sqlite).await;
    let no_jwt_secret =
        database.configured(&fixture("cortex.toml")) + &GATEWAY.replace("test-jwt-secret", "${UNSET_SECRET}");
    assert_eq!(database.run(&no_jwt_secret, &["query", "bays", "{}"]).code, Some(0));
    assert!(
        database.run(&no_jwt_secret, &["check"]).stderr.contains("the environment variable UNSET_SECRET is not set")
    );

    let no_database = "[database]\nurl = '${UNSET_URL}'\n[query_service]\nendpoints = ['http://127.0.0.1:1']";
    assert!(!Host::serving(&database, &format!("{no_database}{GATEWAY}")).gateway.address.is_empty());
}

#[tokio::test]
async fn a_file_saved_on_windows_works() {
    let database = Database::of_fixtures(Engine::Sqlite).await;
    let config = format!("\u{feff}{}{GATEWAY}", database.configured(&fixture("cortex.toml"))).replace('\n', "\r\n");
    assert!(database.run(&config, &["check"]).stdout.ends_with("\ncortex.toml is sound, with 11 datasets\n"));
}
