//! The audit log loses nothing without a mark, and writes nothing twice.

use serde_json::{Value, json};
use sqlx::{AnyConnection, AssertSqlSafe};

use super::{Site, admin, on_each_store, rival};
use crate::support::{Browser, Engine, eventually, token};

on_each_store!(a_busy_user_pushes_out_only_their_own_entries, a_locked_log_stops_writing_tools_and_repeats_nothing);

async fn a_busy_user_pushes_out_only_their_own_entries(engine: Engine) {
    let site = Site::with(engine, |config| config.replace("[ops]", "[ops]\naudit_max_entries = 10")).await;
    for claims in std::iter::repeat_n(rival(), 3).chain(std::iter::repeat_n(Value::Null, 30)) {
        site.host.call("sites", &claims, &json!({ "query": {} })).await.rows();
    }
    let busy = Browser::signed_in(&site.host, &Value::Null).await;
    busy.get("/console/audit").await;
    let _sweeps_as_it_starts = site.twin();
    let counts = async || site.in_store("SELECT count(*) FROM cortex_audit GROUP BY subject ORDER BY subject").await;
    eventually("the log is trimmed", async || counts().await == [7, 3]).await;
    busy.get("/console/audit").await.assert_says(200, "24 older calls");
    assert!(!Browser::signed_in(&site.host, &rival()).await.get("/console/audit").await.html.contains("older call"));
}

async fn lock_the_log(site: &Site, engine: Engine) -> AnyConnection {
    let lock = if engine == Engine::Sqlite { "BEGIN IMMEDIATE" } else { "BEGIN; LOCK cortex_audit" };
    let mut connection = site.connect_to_store().await;
    sqlx::raw_sql(AssertSqlSafe(lock)).execute(&mut connection).await.unwrap();
    connection
}

/// Its tool `pay` writes, and needs no approval.
async fn site_with_writing_tool(engine: Engine, ops: &str) -> Site {
    let mut site = Site::with(engine, |config| {
        config.replace("[gateway]", "[gateway]\nserver_key = 'key'").replace("[ops]", &format!("[ops]\n{ops}"))
    })
    .await;
    site.tools.script().manifest.tools[1].requires_approval = false;
    site.host = site.twin();
    site
}

async fn a_locked_log_stops_writing_tools_and_repeats_nothing(engine: Engine) {
    let site = site_with_writing_tool(engine, "").await;
    let user = site.user();
    user.call("pay", "{}").await.output();
    site.call_as_cortex("pay", Some(token(&Value::Null))).await;
    let paid =
        async || site.in_store("SELECT count(*) FROM cortex_audit WHERE target = 'pay' AND outcome = 'ok'").await;
    eventually("their entries are finished", async || paid().await == [2]).await;

    let lock = lock_the_log(&site, engine).await;
    user.call("look", "{}").await.output();
    site.host.query("sites", "{}").await.rows();
    let (over_mcp, from_cortex) = tokio::join!(user.call("pay", "{}"), site.call_as_cortex("pay", None));
    from_cortex.assert_refused(503, "The tool has not run.");
    assert!(over_mcp.text.contains("The tool has not run."), "{over_mcp:?}");
    assert_eq!(site.tool_calls().len(), 3);
    site.host.gateway.logs("the audit log cannot be written", 1).await;
    drop(lock);

    Browser::signed_in(&site.host, &admin()).await.get("/console/audit").await.assert_says(200, "sites");
    let others = "SELECT count(*) FROM cortex_audit WHERE target IN ('look', 'sites') OR outcome = 'started'";
    assert_eq!(site.in_store(others).await, [2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn with_the_log_turned_off_a_writing_tool_needs_no_store() {
    let site = site_with_writing_tool(Engine::Sqlite, "audit = false\nurl = 'sqlite://absent/ops.db'").await;
    assert_eq!(site.call_as_cortex("pay", None).await.status, 200);
}

#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread")]
async fn only_an_unclean_stop_is_marked() {
    let mut site = Site::start().await;
    for (is_clean, marks) in [(true, 0), (false, 1)] {
        site.host.query("sites", "{}").await.rows();
        Browser::signed_in(&site.host, &admin()).await.get("/console/audit").await;
        if is_clean {
            assert!(site.host.gateway.terminate().await);
        }
        site.host.gateway.kill();
        site.host = site.twin();
        let page = Browser::signed_in(&site.host, &admin()).await.get("/console/audit").await;
        assert_eq!(page.html.matches("A gateway stopped uncleanly").count(), marks);
    }
}
