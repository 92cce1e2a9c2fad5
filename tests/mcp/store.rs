//! The ops store: its versions, its upkeep, and what happens without it.

use futures_util::future::join_all;
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection};

use super::{Site, admin, on_each_store, rival};
use crate::support::{Browser, Engine, Host, command, eventually, fixture, run, succeed};

on_each_store!(
    a_store_of_version_1_opens_whole,
    a_store_of_version_3_opens_whole,
    many_may_create_it_at_once,
    old_entries_go
);

impl Site {
    /// Its gateway has gone, and there is no store.
    async fn stopped(engine: Engine) -> Self {
        let mut site = Self::with(engine, |config| config).await;
        site.host.gateway.kill();
        let tables = "secrets versions grants clients approvals audit audit_writers agents agent_versions ledger \
                      handovers tenancies former_claims sign_ins";
        for table in tables.split(' ') {
            site.in_store(&format!("DROP TABLE IF EXISTS cortex_{table}")).await;
        }
        site
    }

    /// Its store is what these fixtures make.
    pub(crate) async fn start_on(engine: Engine, fixtures: &[&str], change: impl FnOnce(String) -> String) -> Self {
        Self::start_on_sql(engine, &fixtures.iter().copied().map(fixture).collect::<String>(), change).await
    }

    pub(super) async fn start_on_sql(engine: Engine, sql: &str, change: impl FnOnce(String) -> String) -> Self {
        let key = match engine {
            Engine::Sqlite => "INTEGER PRIMARY KEY",
            _ => "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
        };
        let mut site = Self::stopped(engine).await;
        site.in_store(&sql.replace("{serial}", key)).await;
        site.host = Host::serving(&site.database, &change(site.config()));
        site
    }

    pub(super) async fn connect_to_store(&self) -> sqlx::AnyConnection {
        sqlx::any::install_default_drivers();
        let file = format!("sqlite://{}/cortex-ops.db?mode=rwc", self.database.folder().display());
        let url = if self.database.url.starts_with("postgres") { &self.database.url } else { &file };
        sqlx::AnyConnection::connect(url).await.unwrap()
    }

    /// Runs SQL on the store, and gives the first value of each row.
    pub(super) async fn in_store(&self, sql: &str) -> Vec<i64> {
        let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut self.connect_to_store().await).await.unwrap();
        rows.iter().map(|row| sqlx::Row::get(row, 0)).collect()
    }
}

async fn a_store_of_version_1_opens_whole(engine: Engine) {
    let site = Site::start_on(engine, &["ops/version-1.sql"], |config| config).await;
    assert_eq!(site.host.mcp("cx_000000000001_old").query("sites", "{}").await.output()["rowCount"], 1);
    let browser = Browser::signed_in(&site.host, &rival()).await;
    browser.get("/console/settings").await.assert_says(200, "An old token");
    browser.get("/console/audit").await.assert_says(200, "an old query");
    let consent = format!(
        "/oauth/authorize?client_id=c1&response_type=code&code_challenge_method=S256&code_challenge={}",
        "a".repeat(43)
    );
    browser.get(&consent).await.assert_says(200, "An old client");

    site.in_store("INSERT INTO cortex_versions VALUES (98), (99)").await;
    for command in [&["check"][..], &["token", "list"]] {
        assert!(run(&mut site.command(command)).stderr.contains("upgrade cortex-host"));
    }
}

async fn a_store_of_version_3_opens_whole(engine: Engine) {
    let site =
        Site::start_on(engine, &["ops/version-1.sql", "ops/version-2.sql", "ops/version-3.sql"], |config| config).await;
    assert_eq!(site.host.mcp("cx_000000000001_old").query("sites", "{}").await.output()["rowCount"], 1);
    let [owner, namesake] = [rival(), json!({ "sub": "u2" })];
    for (claims, is_theirs) in [(owner, true), (namesake, false)] {
        let browser = Browser::signed_in(&site.host, &claims).await;
        for (path, words) in [("settings", "An old token"), ("audit", "an old query"), ("audit", "12 older calls")] {
            assert_eq!(browser.get(&format!("/console/{path}")).await.html.contains(words), is_theirs, "{words}");
        }
    }
    assert_eq!(site.in_store("SELECT count(*) FROM cortex_ledger WHERE tenant = 'org=2'").await, [1]);
}

async fn many_may_create_it_at_once(engine: Engine) {
    let site = Site::stopped(engine).await;
    std::thread::scope(|threads| {
        for _ in 0..6 {
            threads.spawn(|| site.mint(&Value::Null));
        }
    });
    assert_eq!(site.in_store("SELECT count(*) FROM cortex_grants").await, [6]);
}

async fn old_entries_go(engine: Engine) {
    let site =
        Site::with(engine, |config| config.replace("[ops]", "[ops]\naudit_max_entries = 3\naudit_inputs = false"))
            .await;
    for _ in 0..5 {
        site.host.query("sites", r#"{"limit": 1}"#).await.rows();
    }
    site.mint(&Value::Null);
    let ids = async || site.in_store("SELECT id FROM cortex_audit WHERE input = '' ORDER BY id").await;
    eventually("all are written", async || ids().await.last() == Some(&5)).await;
    site.in_store("UPDATE cortex_audit SET at = 0 WHERE id = 4; UPDATE cortex_grants SET expires_at = 0").await;
    let _sweeps_as_it_starts = site.twin();
    eventually("only the newest and youngest stay", async || {
        ids().await.ends_with(&[3, 5]) && !ids().await.contains(&1)
    })
    .await;
    // The first gateway's own sweep may have been past the grants already.
    let secrets = async || site.in_store("SELECT count(*) FROM cortex_secrets").await;
    eventually("the token goes with its grant", async || secrets().await == [0]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn without_the_store_queries_go_on_and_lost_entries_are_counted() {
    let site =
        Site::with(Engine::Sqlite, |config| config.replace("[ops]", "[ops]\nurl = 'sqlite://later/ops.db'")).await;
    assert!(run(&mut site.command(&["check"])).stderr.contains("ops.url: there is no folder"));
    assert_eq!(site.host.mcp("cx_any").status().await, 503);
    let (large, calls) = (json!({ "select": ["x".repeat(9000)] }), 1100);
    for _ in 0..calls / 20 {
        assert!(
            join_all((0..20).map(|_| site.host.query("sites", &large))).await.iter().all(|reply| reply.status == 400)
        );
    }
    site.host.gateway.logs("the audit log cannot be written", 1).await;

    std::fs::create_dir(site.database.folder().join("later")).unwrap();
    site.host.gateway.logs("audit entries were lost", 1).await;
    let page = Browser::signed_in(&site.host, &admin()).await.get("/console/audit").await;
    let gaps = page.html.split("could not be written: ").skip(1);
    let lost: i64 = gaps.map(|rest| rest.split_once('.').unwrap().0.parse::<i64>().unwrap()).sum();
    let file = format!("sqlite://{}/later/ops.db", site.database.folder().display());
    let kept = sqlx::query_scalar::<_, i64>("SELECT count(*) FROM cortex_audit WHERE action = 'query'");
    let kept = kept.fetch_one(&mut sqlx::SqliteConnection::connect(&file).await.unwrap()).await.unwrap();
    assert!(lost > 0 && kept + lost == calls, "{kept} + {lost}");
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn a_stop_writes_the_last_entries_to_a_private_file() {
    use std::os::unix::fs::PermissionsExt;
    let mut site = Site::start().await;
    let elsewhere =
        site.database.write("check.toml", &site.config().replace("[ops]", "[ops]\nurl = 'sqlite://new.db'"));
    succeed(&mut command(&["check", "--config", &elsewhere]));
    assert!(!site.database.folder().join("new.db").exists());
    let file = site.database.folder().join("cortex-ops.db");
    site.host.query("sites", "{}").await.rows();
    assert!(site.host.gateway.terminate().await);
    assert_eq!(site.in_store("SELECT count FROM cortex_audit").await, [4]);
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs"]
async fn tokens_work_again_when_postgres_is_back() {
    let site = Site::with(Engine::Postgres, |config| config).await;
    let user = site.user();
    assert_eq!(user.status().await, 200);
    site.database.server().stop();
    assert_eq!(user.status().await, 503);
    site.database.server().start();
    assert_eq!(user.status().await, 200);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL's server programs and PgBouncer"]
async fn the_store_works_through_pgbouncer() {
    let mut site = Site::stopped(Engine::Postgres).await;
    site.in_store("CREATE ROLE reader LOGIN; GRANT CREATE ON SCHEMA public TO reader").await;
    let pooler = site.database.server().pooler("");
    let config = site.config();
    let (before, _) = config.split_once("[ops]").unwrap();
    let config = format!("{before}[ops]\nurl = 'postgres://reader@{}/postgres'", pooler.address);
    site.host = Host::serving(&site.database, &config);
    succeed(&mut site.command(&["check"]));

    let (token, twin) = (site.mint(&Value::Null), site.twin());
    let users = [site.host.mcp(&token), twin.mcp(&token)];
    join_all((0..40).map(async |turn| users[turn % 2].query("sites", "{}").await.output())).await;
    let queries = async || site.in_store("SELECT count(*) FROM cortex_audit WHERE action = 'query'").await;
    eventually("all are written", async || queries().await == [40]).await;
    Browser::signed_in(&twin, &Value::Null).await.get("/console/audit").await.assert_says(200, "sites");
}

#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread")]
async fn check_refuses_a_store_that_cannot_be_written() {
    use std::os::unix::fs::{PermissionsExt, chown};
    use std::os::unix::process::CommandExt;
    const NOBODY: u32 = 65534;

    let folder = tempfile::tempdir().unwrap();
    let (config, store) = (folder.path().join("cortex.toml"), folder.path().join("cortex-ops.db"));
    std::fs::write(&config, "[gateway]\nserver_key = 'key'").unwrap();
    // Root may write anywhere, so it hands the folder to nobody, with the program in it.
    let is_root = chown(folder.path(), Some(NOBODY), Some(NOBODY)).is_ok();
    let (built, program) = (env!("CARGO_BIN_EXE_cortex-host"), folder.path().join("cortex-host"));
    std::fs::hard_link(built, &program).or_else(|_| std::fs::copy(built, &program).map(drop)).unwrap();
    let as_owner = |arguments: &[&str]| {
        let mut command = crate::support::isolated(program.to_str().unwrap());
        command.args(arguments).arg("--config").arg(&config);
        run(if is_root { command.uid(NOBODY).gid(NOBODY) } else { &mut command })
    };
    let set_mode = |path, mode| std::fs::set_permissions(path, std::fs::Permissions::from_mode(mode)).unwrap();
    let mint = ["token", "create", "--label", "a", "--claims", r#"{"sub": "u1"}"#];

    set_mode(folder.path(), 0o555);
    for command in [&["check"][..], &mint] {
        let refused = as_owner(command);
        assert!(refused.code == Some(1) && refused.stderr.contains("cannot be written"), "{refused:?}");
    }
    set_mode(folder.path(), 0o755);
    assert_eq!((as_owner(&mint).code, as_owner(&["check"]).code), (Some(0), Some(0)));
    set_mode(&store, 0o400);
    assert!(as_owner(&["check"]).stderr.contains("readonly database"));
}
