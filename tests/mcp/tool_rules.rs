//! Who may call a tool, and the id that each call gets.

use std::collections::HashSet;

use reqwest::Method;
use serde_json::{Value, json};

use super::{Site, admin};
use crate::support::{Browser, Engine, Reply, run, token};

const BOSS: &str = "require = { roles = ['boss'] }";

/// `of_service` is the rule of the service's entry, and `of_tools` any `[tools]` tables.
async fn site(of_service: &str, of_tools: &str) -> Site {
    Site::with(Engine::Sqlite, |config| {
        let config = config.replace("public = true\n[ops]", &format!("{of_service}\n{of_tools}\n[ops]"));
        config.replace("[gateway]", "[gateway]\nserver_key = 'key'")
    })
    .await
}

impl Site {
    /// A call on Cortex's route, whose context says that the user is a boss.
    pub(super) async fn call_as_cortex(&self, tool: &str, token: Option<String>) -> Reply {
        let body = json!({ "input": {}, "context": { "agent": "a", "user": { "id": "u3", "claims": admin() } } });
        let request = self.host.bare(Method::POST, &format!("/api/cortex/tools/{tool}")).bearer_auth("key");
        let request = token.iter().fold(request, |request, token| request.header("X-End-User-Token", token));
        Reply::to(request.body(body.to_string())).await
    }

    /// Whether `look` exists for this user. MCP's list, a call, a hint and the console must all agree.
    async fn offers_look_to(&self, claims: &Value) -> bool {
        let (user, calls_before) = (self.host.mcp(&self.mint(claims)), self.tool_calls().len());
        let is_listed = user.tools().await.iter().any(|tool| tool["name"] == "look");
        let refusal = async |tool, input| user.call(tool, input).await.json()["error"]["message"].take();
        for input in ["{}", r#"{"cents": "wrong"}"#] {
            assert_eq!(refusal("look", input).await == "There is no tool 'look'.", !is_listed);
        }
        assert_eq!(self.tool_calls().len() - calls_before, usize::from(is_listed));
        assert_eq!(refusal("loook", "{}").await.as_str().unwrap().contains("'look'"), is_listed);
        let page = Browser::signed_in(&self.host, claims).await.get("/console/tools").await;
        assert_eq!(page.html.contains("&lt;look&gt;"), is_listed);
        is_listed
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rule_holds_on_every_route() {
    let look = |rule| format!("[tools.look]\n{rule}");
    // Whether it exists for a user and for a boss, and Cortex's status for a user.
    for (of_service, of_tools, for_people, for_cortex) in [
        ("", String::new(), [false, false], 200),
        ("", look("public = true"), [true, true], 200),
        ("", look(BOSS), [false, true], 403),
        (BOSS, String::new(), [false, true], 403),
        (BOSS, look("public = true"), [true, true], 200),
        (BOSS, look("public = false"), [false, false], 403),
        ("public = true", look(BOSS), [false, true], 403),
        ("public = true", look("public = false"), [false, false], 200),
    ] {
        let site = site(of_service, &of_tools).await;
        let offered = [site.offers_look_to(&Value::Null).await, site.offers_look_to(&admin()).await];
        assert_eq!(offered, for_people, "{of_service} {of_tools}");
        for token in [None, Some("forged".to_owned()), Some(token(&Value::Null))] {
            assert_eq!(site.call_as_cortex("look", token).await.status, for_cortex, "{of_service} {of_tools}");
        }
        assert_eq!(site.call_as_cortex("look", Some(token(&admin()))).await.status, 200);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn check_and_the_log_name_the_gaps_in_the_rules() {
    let site = site("", "[tools.look]\npublic = true\n[tools.pai]\npublic = true").await;
    let checked = run(&mut site.command(&["check"]));
    assert!(checked.code == Some(0) && !checked.stdout.contains("tools.look"), "{checked:?}");
    for words in
        ["tools.pay: it has no rule", "add [tools.pay] with public = true", "tools.pai: this rule names no tool"]
    {
        assert!(checked.stdout.contains(words), "{checked:?}");
        site.host.gateway.logs(words, 1).await;
    }

    let config = site.config();
    site.database.write("serve.toml", &format!("{config}\n[tools.pay]\nrequire = {{ rank = ['boss'] }}"));
    let checked = run(&mut site.command(&["check"]));
    assert!(checked.stderr.contains("tools.pay.require.rank: 'rank' is not declared under [claims]"), "{checked:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn each_call_has_an_id_of_its_own() {
    let site = site("public = true", "").await;
    let user = site.user();
    for _ in 0..2 {
        user.call("look", "{}").await.output();
        site.call_as_cortex("look", None).await;
    }
    assert_eq!(site.tool_call_ids().len(), 4);
}

impl Site {
    /// The distinct ids of the calls so far, none of which may be empty.
    pub(crate) fn tool_call_ids(&self) -> HashSet<String> {
        let id = |call: &String| call.split("tool_call_id: \"").nth(1).unwrap().split('"').next().unwrap().to_owned();
        self.tool_calls().iter().map(id).inspect(|id| assert_ne!(id, "")).collect()
    }
}
