//! What a run may reach, each guardrail, and the ledger.

use serde_json::{Value, json};

use super::{Office, file_of, manifest, query_sites};
use crate::mcp::{admin, on_each_store, rival};
use crate::support::Move::{Call, Hang, Refuse, Say};
use crate::support::{Engine, eventually};

on_each_store!(the_ledger_shows_what_was_said_to_its_own_user_alone);

#[tokio::test(flavor = "multi_thread")]
async fn an_agent_has_its_callers_access_and_its_manifests_tools() {
    let office = Office::start(json!({ "scope": "Sites alone." })).await;
    for (claims, seen, unseen) in [(Value::Null, "Depot", "Rival Yard"), (rival(), "Rival Yard", "Depot")] {
        office.model.will([query_sites(), Say("{Done}")]);
        assert_eq!(office.user(&claims).delegate().await.answer(), "{Done}");
        assert!(
            office.model.last_message(1).contains(seen) && !office.model.heard()[1].body.to_string().contains(unseen)
        );
    }
    let first = office.model.heard().remove(0).body;
    let instructions = first["messages"][0]["content"].as_str().unwrap();
    assert!(instructions.starts_with("You keep the books.") && instructions.contains("anything else: Sites alone."));
    assert_eq!(first["tools"][1]["function"]["description"], "The wages.\n\nThis user may not use it.");

    let calls = [
        (Call("wages", json!({ "query": {} })), "Error: This user may not read 'wages'."),
        (Call("sites", json!({ "query": {}, "dataset": "jobs" })), "unknown field `dataset`"),
        (
            Call("query_dataset", json!({ "query": {}, "dataset": "jobs" })),
            "The tools are: sites, wages, peek, settle.",
        ),
        (Call("look", json!({})), "There is no tool 'look'."),
        (Call("peek", json!({ "at": "there" })), r#"input.at: the value is not one of ["here"]"#),
        (Call("peek", json!({ "cents": "many" })), "Error: input.cents: "),
        (Call("settle", json!({})), "cannot ask"),
        (Call("peek", json!({ "at": "here" })), r#"{"done": true}"#),
    ];
    office.model.will(calls.iter().map(|(call, _)| call.clone()).chain([Say("Done")]));
    office.user(&Value::Null).delegate().await.answer();
    for ((_, words), request) in calls.iter().zip(1..) {
        assert!(office.model.last_message(request).contains(words), "{}", office.model.last_message(request));
    }
    let [call] = &office.site.tool_calls()[..] else { panic!("{:?}", office.site.tool_calls()) };
    assert!(call.contains(r#"agent_name: "clerk""#) && call.contains(r#"user_id: "u1""#), "{call}");
    office.browser(&Value::Null).await.get("/console/audit").await.assert_says(200, "agent clerk for test (cx_");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_narrowed_query_cannot_hide_in_a_string() {
    let office = Office::start(json!({})).await;
    let (user, mut narrowed) = (office.user(&Value::Null), manifest("aide", json!({})));
    let query = json!({ "properties": { "limit": { "maximum": 1 } } });
    narrowed["tools"][0]["input_schema"] = json!({ "type": "object", "properties": { "query": query } });
    office.write(&file_of("aide"), narrowed);
    eventually("it is there", async || user.roster().await.len() == 2).await;
    let queries = [json!({ "limit": 2 }), json!(r#"{"limit": 2}"#), json!({ "limit": 1 })];
    office.model.will(queries.map(|query| Call("sites", json!({ "query": query }))).into_iter().chain([Say("Done")]));
    user.call("delegate_to_aide", r#"{"task": "List"}"#).await.answer();
    assert_eq!([1, 2, 3].map(|request| office.model.last_message(request).starts_with("Error")), [true, true, false]);
}

#[tokio::test(flavor = "multi_thread")]
async fn grounding_needs_a_call_that_succeeded() {
    let office = Office::start(json!({ "grounding": "tools" })).await;
    let user = office.user(&Value::Null);
    for moves in [vec![Say("A guess")], vec![Call("wages", json!({ "query": {} })), Say("A guess")]] {
        office.model.will(moves);
        let reply = user.delegate().await;
        reply.assert_ended("ungrounded", "rests on no tool result");
        assert!(!reply.text.contains("A guess"));
    }
    office.model.will([Say("A guess"), query_sites(), Say("The depot")]);
    assert_eq!(user.delegate().await.answer(), "The depot");
    assert!(office.model.last_message(1).contains("Call a tool first"));
}

#[tokio::test(flavor = "multi_thread")]
async fn only_an_answer_that_the_verifier_supports_is_given() {
    let office = Office::start(json!({ "verify": true })).await;
    let user = office.user(&Value::Null);
    office.model.will([query_sites(), Say("The depot"), Say("SUPPORTED. It is there.")]);
    assert_eq!(user.delegate().await.answer(), "The depot");
    let shown: Value = serde_json::from_str(&office.model.last_message(2)).unwrap();
    assert!(shown["answer"] == "The depot" && shown["tool_calls"][0]["result"].as_str().unwrap().contains("Depot"));
    assert!(office.model.heard()[2].body.get("tools").is_none());

    office.model.will([query_sites(), Say("The same"), Say("SUPPORTED")]);
    let turn = [("agent", "clerk"), ("task", "And now?"), ("history", r#"[["Which sites?", "The depot"]]"#)];
    office.browser(&Value::Null).await.post("/console/chat", &turn).await.assert_says(200, "The same");
    let shown = office.model.last_message(2);
    assert!(
        ["Which sites?", "You keep the books.", "It queries this dataset"].iter().all(|known| shown.contains(known))
    );

    for (review, verdict) in
        [(Say("UNSUPPORTED"), "unsupported"), (Say("Perhaps"), "unsupported"), (Refuse(400), "failed")]
    {
        office.model.will([query_sites(), Say("The moon"), review]);
        let reply = user.delegate().await;
        reply.assert_ended(verdict, "");
        assert!(!reply.text.contains("The moon"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_model_that_never_stops_is_stopped() {
    let office = Office::start(json!({ "max_tool_calls": 3 })).await;
    for tool in ["peek", "no_such_tool"] {
        office.model.will([Call(tool, json!({}))]);
        office.user(&Value::Null).delegate().await.assert_ended("tool_limit", "which is 3");
        assert_eq!((office.model.heard().len(), office.site.tool_calls().len()), (4, 3));
    }

    let office =
        Office::with(Engine::Sqlite, json!({}), |config| config.replace("[agents]", "[agents]\ntimeout = '300ms'"))
            .await;
    office.model.will([Hang]);
    office.user(&Value::Null).delegate().await.assert_ended("timed_out", "within 300ms");
    office.ledger().await.assert_says(200, "timed out");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_task_runs_nothing() {
    let office = Office::start(json!({})).await;
    let user = office.user(&Value::Null);
    for arguments in [json!({}), json!({ "task": " " }), json!({ "task": 1 }), json!({ "task": "x".repeat(70_000) })] {
        user.call("delegate_to_clerk", arguments).await.assert_ended("invalid_request", "");
    }
    for tool in ["delegate_to_nobody", r"delegate_to_\u0000", "clerk", "list_datasets"] {
        assert_eq!(user.call(tool, r#"{"task": "x"}"#).await.json()["error"]["code"], -32602, "{tool}");
    }
    assert_eq!(office.model.heard().len(), 0);
}

async fn the_ledger_shows_what_was_said_to_its_own_user_alone(engine: Engine) {
    let office = Office::with(engine, json!({ "verify": true }), |config| config).await;
    let moves = [Call("Depot", json!({})), query_sites(), Say("<b>Depot</b>\0"), Say("SUPPORTED by Depot")];
    office.model.will(moves);
    office.user(&Value::Null).delegate().await.answer();
    let (own, admins) = (office.ledger().await, office.browser(&admin()).await.get("/console/ledger").await);
    for fact in [">verified<", "40 / 12", "2 calls", "<code>sites</code>", "version 1"] {
        assert!(own.html.contains(fact) && admins.html.contains(fact), "{fact}");
    }
    for said in ["Name the sites.", "&lt;b&gt;Depot", "SUPPORTED by", "select"] {
        assert!(own.html.contains(said) && !admins.html.contains(said), "{said}");
    }
    assert!(!admins.html.contains("Depot") && !office.site.host.gateway.output().contains("Depot"));
    office.browser(&rival()).await.get("/console/ledger?user=u1").await.assert_says(200, "Nothing has been run");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_ledger_keeps_no_text_where_inputs_are_not_audited() {
    let office =
        Office::with(Engine::Sqlite, json!({}), |config| config.replace("[ops]", "[ops]\naudit_inputs = false")).await;
    office.model.will([query_sites(), Say("The depot")]);
    office.user(&Value::Null).delegate().await.answer();
    let ledger = office.ledger().await.html;
    assert!(
        ledger.contains(">answered<") && ["Name the", "The depot", "select"].iter().all(|said| !ledger.contains(said))
    );
}
