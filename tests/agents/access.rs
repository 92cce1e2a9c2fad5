//! A run can do what its caller may, and no more.

use serde_json::{Value, json};

use super::Office;
use crate::mcp::{admin, namesake};
use crate::support::Move::{Call, Pause, Say};
use crate::support::{Engine, eventually};

#[tokio::test(flavor = "multi_thread")]
async fn a_run_has_only_the_tools_that_its_caller_may_call() {
    let rule = "[tools.look]\nrequire = { roles = ['boss'] }";
    let office = Office::with(Engine::Sqlite, json!({}), |config| config + rule).await;
    let was_offered = |name: &str| office.model.heard()[0].body["tools"].to_string().contains(&format!("\"{name}\""));
    for (claims, may_call, calls) in [(Value::Null, false, 0), (admin(), true, 3)] {
        office.model.will([Call("peek", json!({})), Call("peek", json!({})), Say("Done")]);
        assert_eq!(office.user(&claims).delegate().await.answer(), "Done");
        assert_eq!((was_offered("peek"), was_offered("settle")), (may_call, true));

        office.model.will([Call("look", json!({})), Say("Done")]);
        office.browser(&claims).await.post("/console/chat", &[("task", "Look")]).await.assert_says(200, "Done");
        assert_eq!((was_offered("look"), office.site.tool_call_ids().len()), (may_call, calls));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_stops_when_its_caller_is_revoked() {
    let office = Office::start(json!({})).await;
    for rest in [vec![Call("peek", json!({})), Say("The rows")], vec![Say("The rows")]] {
        let (user, calls_before) = (office.user(&Value::Null), office.site.tool_calls().len());
        office.model.will([vec![Pause], rest].concat());
        let revoke = async {
            eventually("the model is asked", async || !office.model.heard().is_empty()).await;
            assert_eq!(office.site.token_command(&["revoke", "--subject", "u1"]).code, Some(0));
            office.model.resume();
        };
        let (reply, ()) = tokio::join!(user.delegate(), revoke);
        reply.assert_ended("revoked", "has been revoked");
        assert_eq!(office.site.tool_calls().len(), calls_before);
    }
    let ledger = office.ledger().await.html;
    assert!(ledger.matches(">revoked<").count() == 2 && !ledger.contains("The rows"), "{ledger}");
    assert!(!office.browser(&namesake()).await.get("/console/ledger").await.html.contains(">revoked<"));
}
