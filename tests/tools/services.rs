//! What the gateway does with several services, and with services that are late, down, changed or wrong.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use cortex_host_proto::tool::v1::{self as wire, DescribeResponse, VariableType};
use reqwest::Method;
use serde_json::{Value, json};
use tonic::{Code, Status};

use super::{config, context};
use crate::support::{
    Collector, Database, Engine, Host, Reply, Scripted, assert_snapshot, eventually, fixture, mock_server,
};

fn tool(name: &str, schema: Value) -> wire::Tool {
    wire::Tool { name: name.to_owned(), input_schema_json: schema.to_string(), ..Default::default() }
}

fn object() -> Value {
    json!({ "type": "object" })
}

fn variable(name: &str, ty: VariableType, example: &str) -> wire::Variable {
    wire::Variable { name: name.to_owned(), r#type: ty.into(), example_json: example.to_owned(), ..Default::default() }
}

/// One tool and one number variable, both of this name.
fn offering(name: &str) -> DescribeResponse {
    DescribeResponse {
        tools: vec![tool(name, object())],
        variables: vec![variable(name, VariableType::Number, "1")],
        ..Default::default()
    }
}

async fn gateway(addresses: &[&str]) -> (Database, Host) {
    let database = Database::new(Engine::Sqlite, "").await;
    let host = Host::serving(&database, &config(addresses, ""));
    (database, host)
}

async fn tool_names(host: &Host) -> Value {
    host.server_manifest().await.answered()["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| tool["name"].clone())
        .collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn services_merge_and_one_that_is_down_holds_up_only_its_own_calls() {
    let listening = |name| DescribeResponse { receives_approval_requests: true, ..offering(name) };
    let first = Scripted::start(listening("a")).await;
    let vacant = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let database = Database::of_fixtures(Engine::Sqlite).await;
    let gateway =
        config(&[&vacant, &first.address], "").replace("[gateway]", "[gateway]\ndataset_key = 'test-dataset-key'");
    let host = Host::serving(&database, &(database.configured(&fixture("cortex.toml")) + &gateway));
    let variables = async || Reply::to(host.server_post("variables", context())).await;
    first.script().answer = r#"{"a": 9007199254740993, "undeclared": 1}"#.to_owned();

    assert_eq!(tool_names(&host).await, json!(["a"]));
    assert_eq!(host.tool("a", "{}").await.status, 200);
    assert_eq!(variables().await.text, r#"{"values":{"a":9007199254740993}}"#);
    assert_eq!(host.query("bays", "{}").await.status, 200);
    assert_eq!(Reply::to(host.bare(Method::GET, "/readyz")).await.status, 200);
    host.tool("b", "{}").await.assert_refused(503, "unavailable");

    let late = Scripted::start_at(&vacant, listening("b")).await;
    late.script().answer = r#"{"b": 0.5}"#.to_owned();
    eventually("the late service is found", async || host.tool("b", "{}").await.status == 200).await;
    assert_eq!(variables().await.answered()["values"], json!({ "b": 0.5, "a": 9007199254740993_i64 }));
    host.tool("c", "{}").await.assert_refused(404, "no tool 'c'");
    Reply::to(host.server_post("verify", r#"{"token": "t"}"#)).await.assert_refused(404, "does not declare verify");
    assert_eq!(Reply::to(host.server_post("events/approval_requested", r#"{"id": "e7"}"#)).await.status, 204);
    assert!([&first, &late].iter().all(|service| service.script().calls.last().unwrap().0.contains("e7")));

    late.script().is_down = true;
    assert_eq!(tool_names(&host).await, json!(["b", "a"]));
    host.tool("b", "{}").await.assert_refused(503, "unavailable");
    assert_eq!(host.tool("a", "{}").await.status, 200);
    first.script().is_down = true;
    variables().await.assert_refused(503, "unavailable");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_changed_manifest_takes_effect() {
    let service = Scripted::start(offering("a")).await;
    let (_database, host) = gateway(&[&service.address]).await;
    assert_eq!(host.tool("a", "{}").await.text, r#"{"output":null}"#);
    Reply::to(host.server_post("events/approval_requested", "{}")).await.assert_refused(404, "does not declare");
    Reply::to(host.server_post("events/other", "{}")).await.assert_refused(404, "no such path");
    host.query("bays", "{}").await.assert_refused(404, "no such path");

    service.script().manifest.tools[0] = tool("a", json!({ "type": "object", "required": ["x"] }));
    eventually("the stricter schema applies", async || host.tool("a", "{}").await.status == 400).await;
    service.script().manifest.tools.push(tool("list_datasets", object()));
    host.server_manifest().await.assert_refused(503, "unavailable");
    host.tool("a", r#"{"x": 1}"#).await.assert_refused(503, "unavailable");
    eventually("the reason is logged", async || host.gateway.output().contains("the name is reserved")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn each_status_has_its_kind_and_no_call_is_repeated() {
    let service = Scripted::start(offering("a")).await;
    let (_database, host) = gateway(&[&service.address]).await;
    for (sent, code) in (1..=16).map(Code::from).enumerate() {
        service.script().failure = Some(Status::new(code, "said by the handler"));
        let (status, is_passed_on) = match code {
            Code::InvalidArgument => (400, true),
            Code::PermissionDenied => (403, true),
            Code::FailedPrecondition => (422, true),
            Code::DeadlineExceeded => (504, false),
            Code::Unavailable | Code::ResourceExhausted => (503, false),
            _ => (500, false),
        };
        let reply = host.tool("a", "{}").await;
        assert_eq!((reply.status, reply.text.contains("said by")), (status, is_passed_on), "{code:?}");
        assert_eq!(service.script().calls.len(), sent + 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_key_the_deadline_and_the_trace_cross_the_hop_with_no_exporter() {
    let service = Scripted::start(offering("a")).await;
    let (_database, host) = gateway(&[&service.address]).await;
    Reply::to(host.tool_request("a", "{}").header("traceparent", Collector::traceparent())).await.answered();
    let metadata = service.script().calls[0].1.clone();
    let sent = ["authorization", "grpc-timeout", "traceparent"]
        .map(|key| metadata.get(key).unwrap().to_str().unwrap().to_owned());
    assert_eq!(sent, ["Bearer test-tools-key", "30000000u", &Collector::traceparent()]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wrong_answer_is_not_passed_on() {
    let service = Scripted::start(DescribeResponse { verifies_tokens: true, ..offering("a") }).await;
    let (_database, host) = gateway(&[&service.address]).await;
    let call = json!({ "input": {}, "context": context() });
    for (path, body, answer, status) in [
        ("tools/a", &call, r#"1, "admin": true"#.to_owned(), 500),
        ("tools/a", &call, format!("\"{}\"", "x".repeat(16 << 20)), 422),
        ("variables", &context(), r#"{"a": "1"}"#.to_owned(), 500),
        ("variables", &context(), "{}".to_owned(), 500),
        ("verify", &json!({ "token": "t" }), "[]".to_owned(), 500),
    ] {
        service.script().answer = answer;
        assert_eq!(Reply::to(host.server_post(path, body)).await.status, status, "{path}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_envelope_never_reaches_a_handler() {
    let tree = json!({ "type": "object", "allOf": [{ "$ref": "#" }], "properties": { "n": { "type": "integer" }, "next": { "$ref": "#" } } });
    let service = Scripted::start(DescribeResponse { tools: vec![tool("a", tree)], ..offering("a") }).await;
    let (_database, host) = gateway(&[&service.address]).await;
    let with = |key: &str, value: Value| {
        let mut context = context();
        context[key] = value;
        json!({ "input": {}, "context": context }).to_string()
    };
    let given = |input: &str| format!(r#"{{"input": {input}, "context": {}}}"#, context());
    for (body, mentioning) in [
        (with("agent", json!("")), "context.agent: Its name must have 1 to 64"),
        (with("agent", json!({ "name": "é".repeat(65) })), "1 to 64"),
        (with("agent", Value::Null), "context.agent: It is missing"),
        (with("user", json!({ "id": "" })), "context.user: Its id must have 1 to 255"),
        (with("user", json!({ "id": "u".repeat(256) })), "1 to 255"),
        (with("user", json!({ "claims": {} })), "Its id must be a string"),
        (with("user", json!({ "id": "u", "claims": 1 })), "user.claims"),
        (r#"{"input": {}}"#.to_owned(), "'context' is missing"),
        (given(r#"{"n": "x", "n": 1}"#), "'n' is repeated"),
        (given(r#"{"next": {"next": {"n": 1.5}}}"#), "input.next.next.n: the value is not of type \"integer\""),
        (given(r#"{"n": 1e999}"#), "out of range"),
        (given(&("[".repeat(5000) + &"]".repeat(5000))), "more than 64 levels"),
        ("[]".to_owned(), "Expected an object"),
        ("{".to_owned(), "not valid JSON"),
    ] {
        Reply::to(host.server_post("tools/a", body)).await.assert_refused(400, mentioning);
    }
    assert!(service.script().calls.is_empty());
    let longest = with("agent", json!("é".repeat(64))).replace("{}", r#"{"approvalTitle": 0.10000000000000000000001}"#);
    Reply::to(host.server_post("tools/a", longest)).await.answered();
    assert!(service.script().calls[0].0.contains("0.10000000000000000000001"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wrong_input_is_explained_as_far_as_that_is_cheap() {
    let group =
        |op| json!({ "type": "object", "properties": { "op": { "const": op }, "args": { "items": { "$ref": "#" } } } });
    let leaf = json!({ "type": "object", "required": ["v"], "properties": { "op": { "const": "eq" }, "v": { "enum": [1, 2, 3, 4, 5, 6] } } });
    let list = json!({ "type": "object", "properties": { "all": { "items": { "required": ["a", "b", "c"] } } } });
    let tools =
        vec![tool("tree", json!({ "oneOf": [leaf, group("and"), group("or"), group("not")] })), tool("list", list)];
    let service = Scripted::start(DescribeResponse { tools, ..Default::default() }).await;
    let (_database, host) = gateway(&[&service.address]).await;
    let nested =
        |times| (0..times).fold(json!({ "op": "eq", "v": 7 }), |inner, _| json!({ "op": "and", "args": [inner] }));
    host.tool("tree", nested(1)).await.assert_refused(400, "input.args[0].v: the value is not one of [1,2,3,4,5,6].");
    host.tool("tree", nested(25)).await.assert_refused(400, "does not fit the tool's input schema");
    let long = host.tool("list", json!({ "all": vec![json!({}); 100_000] })).await;
    assert_eq!(long.json()["error"]["detail"], "input.all[0]: \"a\" is a required property.");
}

#[tokio::test(flavor = "multi_thread")]
async fn check_lists_every_fault_of_every_service_and_fetches_no_schema() {
    let was_fetched = Arc::new(AtomicBool::new(false));
    let witness = Arc::clone(&was_fetched);
    let schemas = mock_server(axum::Router::new().fallback(async move || witness.store(true, Ordering::SeqCst))).await;
    let approval = |name, schema| wire::Tool { requires_approval: true, ..tool(name, schema) };
    let broken = DescribeResponse {
        variables: vec![
            variable("untyped", VariableType::Unspecified, "1"),
            variable("mistyped", VariableType::Boolean, "1"),
            wire::Variable { description: "x".repeat(201), ..variable("wordy", VariableType::String, "\"\"") },
        ],
        tools: vec![
            tool("two words", object()),
            tool("twice", object()),
            tool("twice", object()),
            tool("search", object()),
            tool("tangled", json!({ "type": "object", "allOf": vec![json!({ "$ref": "#" }); 201] })),
            tool("text", json!({ "type": "string" })),
            tool("misspelt", json!({ "type": "object", "properties": { "a": { "type": "strung" } } })),
            tool("remote", json!({ "type": "object", "properties": { "a": { "$ref": format!("{schemas}/a.json") } } })),
            wire::Tool { description: "x".repeat(1025), output_schema_json: "{".to_owned(), ..tool("wordy", object()) },
            approval("titled", json!({ "type": "object", "required": ["approvalTitle"] })),
            approval("closed", json!({ "oneOf": [{ "type": "object", "additionalProperties": false }] })),
        ],
        ..Default::default()
    };
    let credulous = DescribeResponse { verifies_tokens: true, resolves_users: true, ..offering("a") };
    let crowded = DescribeResponse {
        tools: (0..500).map(|number| tool(&format!("t{number}"), object())).collect(),
        ..credulous.clone()
    };
    let services = [Scripted::start(broken).await, Scripted::start(credulous).await, Scripted::start(crowded).await];
    services[1].script().answer = r#"{"a": true}"#.to_owned();

    let database = Database::new(Engine::Sqlite, "").await;
    let checked = database.run(&config(&services.each_ref().map(|service| service.address.as_str()), ""), &["check"]);
    assert_eq!(checked.code, Some(1));
    let problems: Vec<_> = checked.stderr.lines().filter(|line| line.starts_with("cortex.toml")).collect();
    assert_snapshot("wrong-tool-services", &problems.join("\n").replace(&schemas, "URL"));
    assert!(!was_fetched.load(Ordering::SeqCst));
}
