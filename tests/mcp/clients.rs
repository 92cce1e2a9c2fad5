//! Real clients, a real browser and a real OpenID provider. Their scripts are in `tests/clients/`.

use cortex_host_proto::tool::v1 as wire;
use serde_json::{Value, json};
use tonic::Status;

use super::Site;
use crate::support::{Engine, Host, Server, command, free_port, node, python, succeed, token};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python and pip"]
async fn the_python_sdk_completes_oauth_queries_and_approves() {
    let mut script = python("with_sdk.py", "mcp==2.4.1");
    let mut demo = Host::at(Server::start(&mut command(&["demo", "--listen", "127.0.0.1:0"])));
    demo.gateway.logs("claude mcp add --transport http cortex-shop ", 1).await;
    let url = demo.gateway.output().split("cortex-shop ").nth(1).unwrap().lines().next().unwrap().to_owned();
    let [modern, older, other]: [Value; 3] = serde_json::from_str(&succeed(script.arg(url))).unwrap();
    assert_eq!(modern["tools"], json!(["list_datasets", "describe_dataset", "query_dataset", "findOrder", "refund"]));
    let summary = |run: &Value| json!([run["version"], run["questions"], run["refund"]]);
    assert_eq!((summary(&modern), summary(&older)), (json!(["2026-07-28", 1, 5]), json!(["2025-11-25", 1, 10])));
    assert_eq!(other["tools"], json!(["list_datasets", "describe_dataset", "query_dataset", "findOrder"]));
    assert!(modern["rows"] == older["rows"] && modern["rows"] != other["rows"] && other["rows"][1].is_object());
    #[cfg(unix)]
    assert!(demo.gateway.terminate().await);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python and pip"]
async fn langchain_lists_and_calls_tools_with_a_minted_token() {
    let (mut script, site) = (python("with_langchain.py", "langchain-mcp-adapters==0.3.2"), Site::start().await);
    let printed = succeed(script.args([site.url("/mcp/p/garage/b/main"), site.user().token]));
    let names = ["list_datasets", "describe_dataset", "query_dataset", "look", "pay"];
    let answer = json!({ "rows": [{ "id": 1 }], "rowCount": 1, "truncated": false });
    assert_eq!(serde_json::from_str::<Value>(&printed).unwrap(), json!([names, answer, { "done": true }]));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Node.js and npm"]
async fn the_typescript_sdk_lists_a_free_form_tool_and_survives_its_tokens_expiry() {
    let mut script = node("sdk.mjs");
    let site = Site::with(Engine::Sqlite, |config| config + "[mcp]\naccess_token_lifetime = '2s'").await;
    let free_form = json!({ "type": "object", "properties": { "payload": true, "never": false } });
    site.tools.script().manifest.tools[0].input_schema_json = free_form.to_string();
    let host = site.twin();
    let printed = succeed(script.args([format!("http://{}", host.gateway.address), token(&Value::Null)]));
    let tools = ["list_datasets", "describe_dataset", "query_dataset", "look", "pay"];
    assert_eq!(
        serde_json::from_str::<Value>(&printed).unwrap(),
        json!({ "tools": tools, "counts": vec![4; 6], "consents": 1 })
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Node.js, npm and Chromium"]
async fn a_person_signs_in_through_a_provider_and_uses_the_console() {
    let (mut provider, listen) = (node("provider.mjs"), format!("127.0.0.1:{}", free_port()));
    let provider = Server::start(provider.arg(format!("http://{listen}")));
    let sign_in = format!(
        "[sign_in]\nissuer = 'http://{}'\nclient_id = 'host'\nclient_secret = 's3cret +/%'\nscopes = 'work'",
        provider.address
    );
    let site = Site::with(Engine::Sqlite, |config| config.replace("127.0.0.1:0", &listen) + &sign_in).await;
    succeed(node("console.mjs").arg(site.url("")));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Node.js 22 and npm"]
async fn the_applicable_conformance_scenarios_pass() {
    let site = Site::start().await;
    let tool = |name: &str| wire::Tool {
        name: name.to_owned(),
        description: name.to_owned(),
        input_schema_json: r#"{"type": "object"}"#.to_owned(),
        ..Default::default()
    };
    site.tools.script().manifest.tools = ["test_simple_text", "test_error_handling"].map(tool).into();
    let pass = |scenarios: &[&str]| {
        let report = succeed(node("conformance.mjs").args([site.url("/mcp"), site.user().token]).args(scenarios));
        assert_eq!(report.matches(", 0 failed").count(), scenarios.len(), "{report}");
        print!("{report}");
    };
    pass(&[
        "server-initialize",
        "ping",
        "tools-list",
        "tools-call-simple-text",
        "server-sse-multiple-streams",
        "dns-rebinding-protection",
    ]);
    site.tools.script().failure = Some(Status::invalid_argument("It always fails."));
    pass(&["tools-call-error"]);
}
