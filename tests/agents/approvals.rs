//! An agent's tool that requires approval still needs the person, on whichever gateway they answer.

use serde_json::{Value, json};

use super::{Office, orchestrator};
use crate::mcp::{on_each_store, rival};
use crate::support::Move::{Call, Refuse, Say};
use crate::support::{Engine, Mcp, Reply, python, succeed};

on_each_store!(a_run_waits_for_answers_that_reach_another_gateway);

async fn delegate(user: &Mcp<'_>, task: &str, answer: Option<(&Value, bool)>) -> Reply {
    let mut params = json!({ "name": "delegate_to_clerk", "arguments": { "task": task } });
    if let Some((asked, is_yes)) = answer {
        params["requestState"] = asked["requestState"].clone();
        params["inputResponses"] = json!({ "approval": { "action": "accept", "content": { "approve": is_yes } } });
    }
    Reply::to(user.modern("tools/call", params, json!({ "elicitation": {} }))).await
}

async fn a_run_waits_for_answers_that_reach_another_gateway(engine: Engine) {
    let office = Office::with(engine, json!({}), |config| config).await;
    let (user, twin) = (office.user(&Value::Null), office.site.twin());
    let elsewhere = orchestrator(&twin, &user.token);
    office.model.will([Call("settle", json!({ "cents": 5 })), Call("settle", json!({ "cents": 6 })), Say("Paid one")]);
    let first = delegate(&user, "Pay", None).await.result();
    assert!(first["inputRequests"]["approval"]["params"]["message"].as_str().unwrap().ends_with(r#"{"cents":5}"#));
    for (who, task) in [(&office.user(&rival()), "Pay"), (&user, "Pay more")] {
        assert!(delegate(who, task, Some((&first, true))).await.tool_error().contains("No run is waiting"));
    }
    assert_eq!(office.site.tool_calls().len(), 0);

    let second = delegate(&elsewhere, "Pay", Some((&first, true))).await.result();
    assert!(delegate(&user, "Pay", Some((&first, true))).await.tool_error().contains("No run is waiting"));
    assert_eq!(delegate(&elsewhere, "Pay", Some((&second, false))).await.answer(), "Paid one");
    assert!(office.model.last_message(2).contains("did not approve"));
    assert!(matches!(&office.site.tool_calls()[..], [call] if call.contains(":5}")));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_whose_gateway_dies_leaves_its_calls_and_keeps_nobody_waiting() {
    let office = Office::start(json!({})).await;
    let (user, mut twin) = (office.user(&Value::Null), office.site.twin());
    office.model.will([Call("settle", json!({ "cents": 5 }))]);
    let asked = delegate(&orchestrator(&twin, &user.token), "Pay", None).await.result();
    super::sandbox::kill_and_tidy(&mut twin.gateway);
    assert!(delegate(&user, "Pay", Some((&asked, true))).await.tool_error().contains("No run is waiting"));
    let ledger = office.ledger().await.html;
    assert!([">unfinished<", "<code>settle</code>", "10 / 3"].iter().all(|fact| ledger.contains(fact)), "{ledger}");
    assert_eq!(office.site.tool_calls().len(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_older_client_is_asked_down_the_stream_and_told_what_ran() {
    let office = Office::start(json!({})).await;
    let user = office.user(&Value::Null);
    let session = user.session(json!({ "elicitation": {} })).await;
    office.model.will([Call("settle", json!({})), Refuse(400)]);
    let call = user.calling("delegate_to_clerk", r#"{"task": "Pay"}"#).header("Mcp-Session-Id", session);
    let mut stream = call.send().await.unwrap();
    let mut next = async || {
        serde_json::from_slice::<Value>(stream.chunk().await.unwrap().unwrap().strip_prefix(b"data: ").unwrap())
            .unwrap()
    };
    let yes = json!({ "jsonrpc": "2.0", "id": next().await["id"], "result": { "action": "accept", "content": { "approve": true } } });
    assert_eq!(Reply::to(user.post(yes)).await.status, 202);
    let text = next().await["result"]["content"][0]["text"].take();
    assert!(text.as_str().unwrap().ends_with("It had called settle, which may have taken effect."), "{text}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python and pip"]
async fn the_python_sdk_delegates_and_approves() {
    let (mut script, office) = (python("delegating.py", "mcp==2.4.1"), Office::start(json!({})).await);
    let run = [Call("settle", json!({ "cents": 5 })), Call("settle", json!({ "cents": 6 })), Say("Paid")];
    office.model.will([run.clone(), run].concat());
    let printed = succeed(script.args([office.site.url(super::ORCHESTRATOR), office.site.mint(&Value::Null)]));
    let runs = ["2026-07-28", "2025-11-25"].map(|version| json!([version, ["delegate_to_clerk"], 2, "Paid"]));
    assert_eq!((serde_json::from_str::<Value>(&printed).unwrap(), office.site.tool_calls().len()), (json!(runs), 4));
}
