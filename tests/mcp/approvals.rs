//! A tool that requires approval runs once for each yes, with the input that was shown, on whichever gateway.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{Site, on_each_store, rival};
use crate::support::{Engine, Mcp, Reply};

on_each_store!(a_yes_counts_once_and_for_its_own_call, an_older_clients_answer_may_reach_another_gateway);

fn yes() -> Value {
    json!({ "action": "accept", "content": { "approve": true } })
}

async fn pay(user: &Mcp<'_>, cents: u32, answer: Option<(&Value, Value)>) -> Reply {
    let mut params = json!({ "name": "pay", "arguments": { "cents": cents } });
    if let Some((asked, response)) = answer {
        (params["requestState"], params["inputResponses"]) =
            (asked["requestState"].clone(), json!({ "approval": response }));
    }
    Reply::to(user.modern("tools/call", params, json!({ "elicitation": {} }))).await
}

async fn a_yes_counts_once_and_for_its_own_call(engine: Engine) {
    let site = Site::with(engine, |config| config).await;
    let (user, twin) = (site.user(), site.twin());
    let (elsewhere, other) = (twin.mcp(&user.token), site.host.mcp(&site.mint(&rival())));
    let is_question = |reply: &Reply| reply.result()["resultType"] == "input_required";

    let asked = pay(&user, 5, None).await.result();
    assert!(asked["inputRequests"]["approval"]["params"]["message"].as_str().unwrap().ends_with(r#"{"cents":5}"#));
    assert!(is_question(&pay(&user, 500, Some((&asked, yes()))).await));
    assert!(is_question(&pay(&other, 5, Some((&asked, yes()))).await));
    assert!(is_question(&pay(&user, 5, Some((&json!({ "requestState": "made up" }), yes()))).await));
    assert_eq!(site.tool_calls().len(), 0);

    let tries =
        join_all([&user, &elsewhere].repeat(4).into_iter().map(|user| pay(user, 5, Some((&asked, yes()))))).await;
    assert_eq!((tries.iter().filter(|reply| !is_question(reply)).count(), site.tool_calls().len()), (1, 1));

    for no in [
        json!({ "action": "decline" }),
        json!({ "action": "accept" }),
        json!({ "action": "accept", "content": { "approve": false } }),
    ] {
        let asked = pay(&user, 5, None).await.result();
        assert!(pay(&user, 5, Some((&asked, no))).await.tool_error().contains("did not approve"));
        assert!(is_question(&pay(&user, 5, Some((&asked, yes()))).await));
    }
    assert_eq!(site.tool_calls().len(), 1);
}

async fn an_older_clients_answer_may_reach_another_gateway(engine: Engine) {
    let site = Site::with(engine, |config| config).await;
    let (user, twin) = (site.user(), site.twin());
    let (elsewhere, other) = (twin.mcp(&user.token), twin.mcp(&site.mint(&rival())));
    let session = elsewhere.session(json!({ "elicitation": {} })).await;
    for (response, is_error, calls) in [(json!({ "action": "cancel" }), true, 0), (yes(), false, 1)] {
        let mut stream =
            user.calling("pay", "{\"at\": \"a\u{202e}b\"}").header("Mcp-Session-Id", &session).send().await.unwrap();
        let mut next = async || {
            let event = stream.chunk().await.unwrap().unwrap();
            serde_json::from_slice::<Value>(event.strip_prefix(b"data: ").unwrap()).unwrap()
        };
        let question = next().await;
        assert!(question["params"]["message"].as_str().unwrap().ends_with(r#"{"at":"a\u202eb"}"#), "{question}");
        let answer = json!({ "jsonrpc": "2.0", "id": question["id"], "result": response });
        for (who, status) in [(&other, 400), (&elsewhere, 202), (&user, 400)] {
            assert_eq!(Reply::to(who.post(&answer)).await.status, status);
        }
        assert_eq!((&next().await["result"]["isError"], site.tool_calls().len()), (&json!(is_error), calls));
    }
}

#[tokio::test]
async fn a_client_that_cannot_ask_is_refused() {
    let site = Site::start().await;
    let user = site.user();
    assert!(user.call("pay", "{}").await.tool_error().contains("cannot ask"));
    for capabilities in [json!({}), json!({ "elicitation": { "url": {} } })] {
        let call = user.modern("tools/call", json!({ "name": "pay" }), capabilities);
        assert!(Reply::to(call).await.tool_error().contains("cannot ask"));
    }
    let long = json!({ "name": "pay", "arguments": { "at": "x".repeat(20_000) } });
    assert!(
        Reply::to(user.modern("tools/call", long, json!({ "elicitation": {} })))
            .await
            .tool_error()
            .contains("too long")
    );
    assert_eq!(site.tool_calls().len(), 0);
}
