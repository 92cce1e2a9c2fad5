//! A person is their `sub` together with their tenant.

use serde_json::{Value, json};

use super::{Site, admin, namesake, on_each_store};
use crate::support::{Browser, Engine, Host, command, fixture, run};

on_each_store!(namesakes_in_two_tenants_share_nothing, old_entries_go_only_to_a_tenant_that_is_certain);

async fn audit_log(host: &Host, claims: &Value) -> String {
    Browser::signed_in(host, claims).await.get("/console/audit").await.html
}

fn mentioning(word: &str) -> Value {
    json!({ "filter": { "col": "aisle", "op": "eq", "value": word } })
}

async fn namesakes_in_two_tenants_share_nothing(engine: Engine) {
    let site = Site::with(engine, |config| config).await;
    let tokens = [Value::Null, namesake()].map(|claims| site.mint(&claims));
    let (prefix, _) = tokens[0].rsplit_once('_').unwrap();
    site.host.mcp(&tokens[0]).query("bays", mentioning("over-mcp")).await;
    site.host.query("bays", mentioning("from-cortex")).await;

    for (claims, is_theirs) in [(Value::Null, true), (namesake(), false), (json!({ "org": null }), false)] {
        let browser = Browser::signed_in(&site.host, &claims).await;
        for (path, words) in [("audit", "over-mcp"), ("audit", "from-cortex"), ("settings", prefix)] {
            let page = browser.get(&format!("/console/{path}")).await;
            assert_eq!((page.status, page.html.contains(words)), (200, is_theirs), "{claims} {words}");
        }
    }
    Browser::signed_in(&site.host, &namesake()).await.post("/console/settings/revoke", &[("prefix", prefix)]).await;
    assert_eq!(site.host.mcp(&tokens[0]).status().await, 200);

    assert!(site.token_command(&["revoke", "--subject", "u1", "--tenant", "team=2"]).stderr.contains("like org="));
    assert_eq!(site.token_command(&["revoke", "--subject", "u1", "--tenant", "org=2"]).code, Some(0));
    assert_eq!([site.host.mcp(&tokens[0]).status().await, site.host.mcp(&tokens[1]).status().await], [200, 401]);
}

#[tokio::test]
async fn users_who_lack_the_tenant_claim_are_not_one_tenant() {
    let site = Site::start().await;
    let [one, other] = ["one", "other"].map(|email| json!({ "org": null, "email": email }));
    site.host.call("bays", &one, &json!({ "query": mentioning("a-secret") })).await;
    assert!(audit_log(&site.host, &one).await.contains("a-secret"));
    assert!(!audit_log(&site.host, &other).await.contains("a-secret"));
}

/// The old store shows `u2` in one tenant, `u1` in two, and `u5` in none.
async fn old_entries_go_only_to_a_tenant_that_is_certain(engine: Engine) {
    let mut sql = fixture("ops/version-1.sql") + &fixture("ops/version-2.sql");
    for org in [1, 2] {
        sql += &format!(
            r#"INSERT INTO cortex_grants VALUES
               ('cx_{org}', 'garage', 'token', 'u1', '{{"sub":"u1","org":{org}}}', 'Of org {org}', '', '', 0, 9000000000000);"#
        );
    }
    for user in ["u1", "u5"] {
        sql += &format!(
            "INSERT INTO cortex_audit (project, at, subject, protocol, client, action, target, outcome, count, milliseconds, \
             trace_id, input, statement) \
             VALUES ('garage', 9000000000000, '{user}', 'mcp', '', 'query', 'sites', 'ok', 1, 2, '', 'asked by {user}', '');"
        );
    }
    let site = Site::start_on_sql(engine, &sql, |config| config).await;
    let readers_of = async |words: &str| {
        let mut readers = Vec::new();
        for (user, org) in [("u1", 1), ("u1", 2), ("u2", 1), ("u2", 2), ("u5", 1)] {
            if audit_log(&site.host, &json!({ "sub": user, "org": org })).await.contains(words) {
                readers.push((user, org));
            }
        }
        readers
    };
    assert_eq!(readers_of("an old query").await, [("u2", 2)]);
    assert_eq!(readers_of("asked by").await, []);
    let user = Browser::signed_in(&site.host, &namesake()).await;
    let tokens = user.get("/console/settings").await.html;
    assert!(tokens.contains("Of org 2") && !tokens.contains("Of org 1"));

    let (boss, naming) = (Browser::signed_in(&site.host, &admin()).await, [("user", "u1"), ("tenant", "org=2")]);
    boss.get("/console/audit?user=u1").await.assert_says(200, "no known tenant");
    assert_eq!(user.post("/console/audit/tenant", &naming).await.status, 403);
    assert_eq!(boss.post("/console/audit/tenant", &naming).await.status, 303);
    assert_eq!(readers_of("asked by").await, [("u1", 2)]);
    boss.get("/console/audit").await.assert_says(200, "asked by u5");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_change_to_the_tenants_claims_is_refused_until_it_is_stated() {
    let site = Site::start().await;
    site.host.query("bays", mentioning("from-before")).await;
    assert!(audit_log(&site.host, &Value::Null).await.contains("from-before"));

    let changed = site.config().replace("[claims]", "[claims]\nzone.type = 'integer'")
        + "[datasets.zones]\ntable = 'crew'\nonly = ['id']\nscope = 'team_id = {{zone}}'\n";
    let file = site.database.write("changed.toml", &changed);
    for program in ["check", "serve"] {
        let refused = run(&mut command(&[program, "--config", &file]));
        assert!(refused.code == Some(1) && refused.stderr.contains(r#"state claims = ["org"] to keep"#), "{refused:?}");
    }
    let stated = Host::serving(&site.database, &(changed + "[tenancy]\nclaims = ['org']"));
    assert!(audit_log(&stated, &json!({ "zone": 5 })).await.contains("from-before"));
}

#[test]
fn a_host_with_no_datasets_must_state_its_tenancy() {
    let folder = tempfile::tempdir().unwrap();
    let (file, config) = (
        folder.path().join("cortex.toml"),
        "gateway.server_key = 'k'\nidentity = { resolver = 'jwt', hs256_secret = 's' }\n",
    );
    for (tenancy, code) in [("", 1), ("tenancy.claims = ['sub']", 1), ("tenancy.claims = ['org']", 0)] {
        std::fs::write(&file, format!("{config}{tenancy}")).unwrap();
        let checked = run(command(&["check", "--config"]).arg(&file));
        assert_eq!((checked.code, checked.stderr.contains("tenancy.claims")), (Some(code), code == 1), "{checked:?}");
    }
}
