//! The console's chat.

use serde_json::{Value, json};

use super::{Office, file_of, manifest, query_sites};
use crate::mcp::{admin, rival};
use crate::support::Move::{Call, Hang, Refuse, Say};
use crate::support::{Page, eventually, node, succeed, token};

fn kinds(page: &Page) -> Vec<String> {
    page.html
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["kind"].as_str().unwrap().to_owned())
        .collect()
}

impl Office {
    fn tools_in(&self, request: usize) -> Value {
        self.model.heard()[request].body["tools"]
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| tool["function"]["name"].clone())
            .collect()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_orchestrator_has_everything_and_a_pinned_chat_one_agent() {
    let office = Office::start(json!({})).await;
    office.write(&file_of("aide"), manifest("aide", json!({})));
    let (browser, user) = (office.browser(&Value::Null).await, office.user(&Value::Null));
    eventually("both are there", async || user.roster().await.len() == 2).await;

    office.model.will([
        Call("delegate_to_clerk", json!({ "task": "Sites?" })),
        query_sites(),
        Say("Inner"),
        Say("<b>Outer"),
    ]);
    let turn = browser.post("/console/chat", &[("task", "And now?"), ("history", r#"[["Hello", "Hi"]]"#)]).await;
    assert!(
        kinds(&turn) == ["call", "call", "result", "result", "answer"] && turn.html.contains("&lt;b&gt;Outer"),
        "{turn:?}"
    );
    let all =
        ["delegate_to_aide", "delegate_to_clerk", "list_datasets", "describe_dataset", "query_dataset", "look", "pay"];
    assert_eq!((office.tools_in(0), office.model.last_message(3)), (json!(all), "Inner".to_owned()));
    let heard = office.model.heard();
    assert!(heard[0].body["messages"][2]["content"] == "Hi" && !heard[1].body.to_string().contains("Hello"));
    assert_eq!(office.ledger().await.html.matches(">answered<").count(), 2);

    office.model.will([Call("delegate_to_aide", json!({ "task": "x" })), Say("No")]);
    browser.post("/console/chat", &[("task", "Ask the aide"), ("agent", "clerk")]).await;
    assert_eq!(office.tools_in(0), json!(["sites", "wages", "peek", "settle"]));
    assert!(office.model.last_message(1).contains("There is no tool") && office.model.heard().len() == 2);
    assert_eq!(browser.post("/console/chat", &[("task", "x"), ("history", "[1]")]).await.status, 400);
}

#[tokio::test(flavor = "multi_thread")]
async fn only_the_session_that_was_asked_may_approve_and_it_is_told_what_a_delegate_did() {
    let office = Office::start(json!({})).await;
    let (browser, other) = (office.browser(&Value::Null).await, office.browser(&rival()).await);
    let delegation = Call("delegate_to_clerk", json!({ "task": "Pay" }));
    office.model.will([delegation, Call("settle", json!({ "cents": 5 })), Say("Paid"), Refuse(400)]);
    let (mut turn, mut so_far) =
        (browser.posting("/console/chat", &[("task", "Pay")]).send().await.unwrap(), String::new());
    while !so_far.contains("Decline") {
        so_far += str::from_utf8(&turn.chunk().await.unwrap().unwrap()).unwrap();
    }
    let ticket = so_far.split(r#"name=\"ticket\" value=\""#).nth(1).unwrap().split('\\').next().unwrap();
    assert_eq!(office.site.tool_calls().len(), 0);
    for (who, status) in [(&other, 400), (&browser, 204), (&browser, 400)] {
        assert_eq!(
            who.post("/console/chat/approval", &[("ticket", ticket), ("decision", "approve")]).await.status,
            status
        );
    }
    assert!(turn.text().await.unwrap().contains("It had called settle") && office.site.tool_calls().len() == 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Node.js, npm and Chromium"]
async fn chromium_edits_an_agent_and_chats_with_it() {
    let (mut script, office) = (node("agents.mjs"), Office::start(json!({})).await);
    let jobs = Call("jobs", json!({ "query": { "limit": 1 } }));
    office.model.will([jobs, Call("settle", json!({ "cents": 5 })), Say("<i>Paid</i>"), Hang]);
    succeed(script.args([office.site.url(""), token(&admin())]));
    let heard = office.model.heard();
    assert!(heard[0].body["messages"][0]["content"].as_str().unwrap().starts_with("You are terse.\nVery."));
    assert_eq!((office.tools_in(0), office.site.tool_calls().len()), (json!(["sites", "peek", "settle", "jobs"]), 1));
    assert_eq!(heard[3].body["messages"][2]["content"], "<i>Paid</i>");
}
