//! Each provider's wire format, and a provider's failures.

use serde_json::{Value, json};

use super::{Office, file_of, manifest, orchestrator, query_sites};
use crate::support::Move::{Call, Refuse, Say, Send};
use crate::support::{Engine, Heard, Host, Server, eventually};

const ROWS: &str = r#"{"rows":[{"name":"Rival Yard"}],"rowCount":1,"truncated":false}"#;

/// The second request of a run that queries once.
async fn second_request(change: impl FnOnce(String) -> String, env: &[(&str, &str)]) -> Heard {
    let office = Office::with(Engine::Sqlite, json!({}), change).await;
    let host = Host::at(Server::start(office.site.command(&["serve"]).envs(env.iter().copied())));
    office.model.will([query_sites(), Say("Done")]);
    assert_eq!(orchestrator(&host, &office.site.mint(&crate::mcp::rival())).delegate().await.answer(), "Done");
    office.browser(&crate::mcp::rival()).await.get("/console/ledger").await.assert_says(200, "20 / 6");
    office.model.heard().remove(1)
}

#[tokio::test(flavor = "multi_thread")]
async fn openai() {
    let Heard { path, headers, body } = second_request(|config| config, &[]).await;
    assert_eq!((&*path, headers["authorization"].to_str().unwrap()), ("/v1/chat/completions", "Bearer model-key"));
    assert_eq!((&body["model"], body.get("reasoning_effort")), (&json!("vendor/tiny-medium"), None));
    assert_eq!(body["tools"][0]["function"]["parameters"]["required"], json!(["query"]));
    assert_eq!(body["messages"][1], json!({ "role": "user", "content": "Name the sites." }));
    assert_eq!(body["messages"][2]["tool_calls"][0]["function"]["arguments"], r#"{"query":{"select":["name"]}}"#);
    assert_eq!(body["messages"][3], json!({ "role": "tool", "content": ROWS, "tool_call_id": "c1" }));
}

#[tokio::test(flavor = "multi_thread")]
async fn anthropic() {
    let change = |config: String| config.replace("'openai'", "'anthropic'").replace("vendor/tiny-medium", "tiny-1");
    let Heard { path, headers, body } = second_request(change, &[]).await;
    assert_eq!((&*path, headers["x-api-key"].to_str().unwrap()), ("/v1/messages", "model-key"));
    assert!(headers.contains_key("anthropic-version") && body["system"].to_string().contains("You keep the books."));
    assert_eq!((&body["model"], &body["max_tokens"]), (&json!("tiny-1"), &json!(21_333)));
    assert_eq!(body["tools"][0]["input_schema"]["required"], json!(["query"]));
    assert_eq!(body["messages"][1]["content"][1]["type"], "tool_use");
    assert_eq!(
        body["messages"][2]["content"],
        json!([{ "type": "tool_result", "content": ROWS, "tool_use_id": "c1" }])
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn bedrock() {
    let bedrock = |config: String| {
        config.replace("'openai'", "'bedrock'").replace("/v1'", "'").replace("vendor/tiny-medium", "eu.tiny-v1:0")
    };
    let Heard { path, headers, body } = second_request(bedrock, &[]).await;
    assert_eq!(
        (&*path, headers["authorization"].to_str().unwrap()),
        ("/model/eu.tiny-v1%3A0/converse", "Bearer model-key")
    );
    assert_eq!(body["toolConfig"]["tools"][0]["toolSpec"]["inputSchema"]["json"]["required"], json!(["query"]));
    assert_eq!(body["messages"][1]["content"][0]["toolUse"]["name"], "sites");
    assert_eq!(
        body["messages"][2]["content"][0]["toolResult"],
        json!({ "toolUseId": "c1", "content": [{ "text": ROWS }] })
    );

    if cfg!(feature = "aws-credentials") {
        let env = [("AWS_ACCESS_KEY_ID", "TESTKEY"), ("AWS_SECRET_ACCESS_KEY", "test"), ("AWS_REGION", "eu-west-1")];
        let signed = second_request(|config| bedrock(config).replace("api_key = 'model-key'", ""), &env).await;
        let signature = signed.headers["authorization"].to_str().unwrap();
        assert!(
            signature.starts_with("AWS4-HMAC-SHA256 Credential=TESTKEY/") && signature.contains("/eu-west-1/bedrock/")
        );
        assert_eq!(signed.body, body);
    } else {
        let database = crate::support::Database::new(Engine::Sqlite, "CREATE TABLE t (id integer)").await;
        let checked = database.run("[model]\nprovider = 'bedrock'\ndefault = 'small'", &["check"]);
        assert!(checked.stderr.contains("--features aws-credentials"), "{checked:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_family_of_models_calls_a_tool_and_goes_on() {
    for (provider, id, more, path) in [
        ("openai", "gpt-5.6-luna", "reasoning_effort = 'low'", "/v1/responses"),
        ("openai", "prod-5.6", "", "/v1/responses"),
        ("openai", "prod-gpt5", "max_tokens = 9000", "/v1/chat/completions"),
        ("openai", "gemini-3-pro", "", "/v1/chat/completions"),
        ("openai", "deepseek-v4", "", "/v1/chat/completions"),
        ("anthropic", "claude-3-haiku", "", "/v1/messages"),
    ] {
        let change = |config: String| config.replace("openai", provider).replace("vendor/tiny-medium", id) + more;
        let office = Office::with(Engine::Sqlite, json!({}), change).await;
        office.model.will([query_sites(), Say("Done")]);
        assert_eq!(office.user(&crate::mcp::rival()).delegate().await.answer(), "Done", "{id}");
        let last = office.model.heard().pop().unwrap();
        assert!(last.path == path && last.body.to_string().contains("Rival Yard"), "{id}: {}", last.body);
    }
}

/// One is named like Anthropic's own search, one has no description, and together they are more than OpenAI takes.
#[tokio::test(flavor = "multi_thread")]
async fn every_provider_takes_any_set_of_tools() {
    for provider in ["openai", "anthropic", "bedrock"] {
        let office = Office::with(Engine::Sqlite, json!({}), |config| config.replace("openai", provider)).await;
        let tool = |name: String| cortex_host_proto::tool::v1::Tool {
            name,
            input_schema_json: r#"{"type": "object", "properties": {"any": true, "list": {"type": "array"}}}"#
                .to_owned(),
            read_only: true,
            ..Default::default()
        };
        let names = ["web_search".to_owned()].into_iter().chain((0..140).map(|number| format!("tool{number}")));
        office.site.tools.script().manifest.tools.extend(names.map(tool));
        eventually("the tools are listed", async || office.site.user().tools().await.len() > 140).await;
        let last = json!({ "name": "tool139", "input": { "any": 1 } });
        office.model.will([Call("web_search", json!({})), Call("call_other_tool", last), Say("All done")]);
        let browser = office.browser(&Value::Null).await;
        browser.post("/console/chat", &[("task", "Look."), ("history", "[]")]).await.assert_says(200, "All done");
        let calls = office.site.tool_calls();
        assert!(calls[0].contains("web_search") && calls[1].contains("tool139"), "{provider}: {calls:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn thinking_in_the_text_is_neither_the_answer_nor_the_verdict() {
    let office = Office::start(json!({ "verify": true })).await;
    office.model.will([
        query_sites(),
        Say("<think>Hm.</think>Four."),
        Say("<think>UNSUPPORTED? No.</think> SUPPORTED"),
    ]);
    assert_eq!(office.user(&Value::Null).delegate().await.answer(), "Four.");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_needs_no_temporary_folder() {
    second_request(|config| config, &[("TMPDIR", "/absent")]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_manifests_model_goes_through_the_catalogue() {
    let office = Office::start(json!({})).await;
    let (user, mut large) = (office.user(&Value::Null), manifest("clerk", json!({})));
    large["model"] = "large".into();
    office.write(&file_of("clerk"), large);
    eventually("the large model is called", async || {
        office.model.will([Say("Done")]);
        user.delegate().await.answer();
        office.model.heard()[0].body["model"] == "vendor/huge"
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rate_limit_is_waited_out_and_a_refusal_is_not() {
    let office = Office::start(json!({})).await;
    let user = office.user(&Value::Null);
    office.model.will([Call("peek", json!({})), Refuse(429), Refuse(529), Say("Done")]);
    assert_eq!((user.delegate().await.answer(), office.site.tool_calls().len()), ("Done".to_owned(), 1));

    let stopped =
        |reason| Send(json!({ "choices": [{ "message": { "content": "The total is 1" }, "finish_reason": reason }] }));
    for (reply, attempts, words) in [
        (Refuse(429), 4, "busy or down"),
        (Refuse(401), 1, "refused the call"),
        (Send(json!({ "error": { "code": "no_credit" } })), 1, "refused the call"),
        (stopped("length"), 1, "cut off"),
        (stopped("content_filter"), 1, "stopped its reply short"),
        (stopped("guardrail_intervened"), 1, "stopped its reply short"),
        (Send(json!({ "choices": [] })), 1, "no answer"),
        (Say(" "), 1, "no answer"),
    ] {
        office.model.will([reply]);
        user.delegate().await.assert_ended("failed", words);
        assert_eq!(office.model.heard().len(), attempts, "{words}");
    }
    let log = office.site.host.gateway.output();
    assert!(
        log.contains("401 Unauthorized some_fault") && !log.contains("a secret") && !log.contains("model-key"),
        "{log}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_input_is_taken_as_the_model_wrote_it() {
    let office = Office::start(json!({})).await;
    let user = office.user(&Value::Null);
    for (id, tool, arguments, words) in [
        (json!("c1"), "sites", json!(r#"{"query": {"limit": 1, "limit": 2}}"#), "The key 'limit' is repeated."),
        (json!("c1"), "sites", json!(r#"{"query": {"limit": 1}"#), "not valid JSON"),
        (json!("c1"), "peek", json!(""), "done"),
        (Value::Null, "peek", Value::Null, "done"),
        (json!("c1"), "peek", json!(r#"{"cents": 123456789012345678901234}"#), "done"),
    ] {
        let call = json!({ "id": id, "type": "function", "function": { "name": tool, "arguments": arguments } });
        let usage = json!({ "prompt_tokens": 1, "completion_tokens": 1 });
        office
            .model
            .will([Send(json!({ "choices": [{ "message": { "tool_calls": [call] } }], "usage": usage })), Say("Done")]);
        assert_eq!(user.delegate().await.answer(), "Done");
        assert!(office.model.last_message(1).contains(words), "{}", office.model.last_message(1));
        let messages = office.model.heard().remove(1).body["messages"].take();
        assert_eq!(messages[2]["tool_calls"][0]["id"], messages[3]["tool_call_id"]);
    }
    assert!(office.site.tool_calls()[2].contains(":123456789012345678901234}"));
    assert_eq!(office.ledger().await.html.matches("11 / 4").count(), 5);
}

#[tokio::test(flavor = "multi_thread")]
async fn without_a_model_it_says_so() {
    let office =
        Office::with(Engine::Sqlite, json!({}), |config| config.split("[model]").next().unwrap().to_owned()).await;
    assert!(office.user(&Value::Null).delegate().await.tool_error().contains("must set [model]"));
    office.browser(&Value::Null).await.get("/console/chat").await.assert_says(200, "must set [model]");
}
