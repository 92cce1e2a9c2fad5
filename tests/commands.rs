//! `demo` and `query` as a newcomer meets them, and the examples in the docs.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{
    Database, Engine, Host, Reply, Server, assert_snapshot, command, default_claims, fixture, repository,
};

/// A curl call that the demo printed.
struct Printed {
    path: String,
    headers: Vec<(String, String)>,
    body: Option<String>,
}

impl Printed {
    async fn send(&self, host: &Host, path: &str, body: Option<&str>) -> Reply {
        let request = host.bare(if body.is_some() { Method::POST } else { Method::GET }, path);
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        Reply::to(request.body(body.unwrap_or_default().to_owned())).await
    }
}

async fn demo() -> (Host, Vec<Printed>) {
    demo_with(command(&["demo", "--listen", "127.0.0.1:0"]).env("CORTEX_DATASET_KEY", "chosen")).await
}

/// Also gives the calls in its `calls.sh`, the first of which it prints.
async fn demo_with(command: &mut std::process::Command) -> (Host, Vec<Printed>) {
    let host = Host::at(Server::start(command));
    host.gateway.logs("beside cortex.toml in ", 1).await;
    let output = host.gateway.output();
    let folder = output.split("beside cortex.toml in ").nth(1).unwrap().lines().next().unwrap();
    let script = std::fs::read_to_string(format!("{folder}calls.sh")).unwrap();
    assert!(output.contains(script.split_once('\n').unwrap().1.split("\n\n").next().unwrap()));
    let rows_on_screen: usize = output.lines().map(|line| line.len().div_ceil(80).max(1)).sum();
    assert!(rows_on_screen <= 24, "{output}");
    let parse = |call: &str| {
        let after =
            |flag: &'static str| call.split(flag).skip(1).map(|rest| rest.split('\'').next().unwrap().to_owned());
        let header =
            |header: String| header.split_once(": ").map(|(name, value)| (name.to_owned(), value.to_owned())).unwrap();
        let path = call.split_once(&host.gateway.address).unwrap().1.split(' ').next().unwrap().to_owned();
        Printed { path, headers: after("-H '").map(header).collect(), body: after("-d '").next() }
    };
    let calls = script.split("\ncurl ").skip(1).map(parse).collect();
    (host, calls)
}

/// Lets the demo remove its folder.
async fn stop(#[allow(unused_mut, reason = "only Unix has the signal")] mut host: Host) {
    #[cfg(unix)]
    assert!(host.gateway.terminate().await);
}

#[tokio::test]
async fn the_demos_calls_work_and_its_users_get_different_rows() {
    let (host, calls) = demo().await;
    assert!(host.gateway.output().contains("Authorization: Bearer chosen"));
    let mut replies = Vec::new();
    for call in &calls {
        replies.push(call.send(&host, &call.path, call.body.as_deref()).await);
    }
    assert_eq!(replies.iter().map(|reply| reply.status).collect::<Vec<_>>(), [200, 200, 200, 400, 200, 200, 200]);
    assert_eq!(calls[0].body, calls[1].body);
    assert_ne!(replies[0].column(), replies[1].column());
    assert_eq!(replies[4].json()["output"]["number"], "SO-1042");
    let readme = std::fs::read_to_string(repository().join("README.md")).unwrap();
    assert!(
        readme.contains(&replies[0].json()["rows"][0].to_string()),
        "the README's answer is stale: {}",
        replies[0].text
    );
    stop(host).await;
}

#[tokio::test]
async fn the_demos_tools_keep_to_the_users_tenant() {
    let (host, mut calls) = demo().await;
    let (roaster, teahouse) = (calls[0].headers[1].clone(), calls[1].headers[1].clone());
    let mut ask = async |user: &(String, String), path: &str, body: Value| {
        calls[4].headers[1] = user.clone();
        calls[4].send(&host, &format!("/api/cortex/{path}"), Some(&body.to_string())).await
    };
    let context = json!({ "agent": "support", "thread": "t1", "user": null });
    let call = json!({ "input": { "number": "SO-1042", "amountCents": 100 }, "context": context });
    assert_eq!(ask(&teahouse, "tools/findOrder", call.clone()).await.json(), json!({ "output": null }));
    ask(&teahouse, "tools/refund", call.clone()).await.assert_refused(403, "do not allow the tool 'refund'");
    assert_eq!(ask(&roaster, "tools/refund", call.clone()).await.status, 200);
    assert_eq!(ask(&roaster, "tools/findOrder", call).await.json()["output"]["refundedCents"], 100);
    assert_eq!(
        ask(&roaster, "variables", context.clone()).await.json()["values"],
        json!({ "userName": "guest", "mayRefund": true })
    );
    assert_eq!(ask(&roaster, "verify", json!({ "token": teahouse.1 })).await.json()["sub"], "teahouse-support");
    assert_eq!(ask(&roaster, "events/approval_requested", context).await.status, 204);
    stop(host).await;
}

#[tokio::test]
async fn the_demo_keeps_a_folder_of_its_own_and_touches_no_other() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("my demo");
    let start = async || demo_with(command(&["demo", "--listen", "127.0.0.1:0", "--dir"]).arg(&folder)).await;
    let refund =
        json!({ "input": { "number": "SO-1042", "amountCents": 100 }, "context": { "agent": "a" } }).to_string();
    let (host, earlier_calls) = start().await;
    earlier_calls[4].send(&host, "/api/cortex/tools/refund", Some(&refund)).await;
    stop(host).await;
    let config = std::fs::read_to_string(folder.join("cortex.toml")).unwrap();
    std::fs::write(folder.join("cortex.toml"), config.replace("One row per order.", "Edited.")).unwrap();

    let (host, _) = start().await;
    let refunded = earlier_calls[4].send(&host, "/api/cortex/tools/refund", Some(&refund)).await;
    assert_eq!(refunded.json()["output"]["refundedCents"], 200);
    assert!(earlier_calls[5].send(&host, "/api/datasets/", None).await.text.contains("Edited."));
    let refused = crate::support::run(command(&["demo", "--dir"]).arg(parent.path()));
    assert!(refused.stderr.contains("holds other files") && parent.path().read_dir().unwrap().count() == 1);
}

#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread")]
async fn a_key_in_the_environment_gives_the_demo_a_model() {
    use crate::support::{Browser, Model, Move};
    let (model, folder) = (Model::start().await, tempfile::tempdir().unwrap());
    let start = async |env: &[(String, String)]| {
        demo_with(command(&["demo", "--listen", "127.0.0.1:0", "--dir"]).arg(folder.path()).envs(env.to_vec())).await
    };
    for (provider, suffix, path) in [("ANTHROPIC", "", "/v1/messages"), ("OPENAI", "/v1", "/v1/responses")] {
        let key = format!("{provider}_API_KEY");
        let url = (format!("{provider}_BASE_URL"), format!("{}{suffix}", model.url));
        let (host, calls) = start(&[(key.clone(), "a-private-key".to_owned()), url]).await;
        assert!(host.gateway.output().contains(&format!("with your {key}")));
        model.will([Move::Say("Hello")]);
        let browser = Browser::with_token(&host, &calls[0].headers[1].1).await;
        browser.post("/console/chat", &[("task", "Hi")]).await.assert_says(200, "Hello");
        let heard = model.heard().remove(0);
        assert!(heard.path == path && heard.headers.values().any(|value| value.as_bytes().ends_with(b"a-private-key")));
        assert!(!std::fs::read_to_string(folder.path().join("cortex.toml")).unwrap().contains("a-private-key"));
        stop(host).await;
    }
    assert!(start(&[]).await.0.gateway.output().contains("set ANTHROPIC_API_KEY or OPENAI_API_KEY"));
}

/// An example is a `json` block whose fence names its dataset.
#[tokio::test]
async fn the_examples_in_the_docs_are_answered() {
    let (host, calls) = demo().await;
    let page = std::fs::read_to_string(repository().join("docs/query-language.md")).unwrap();
    let examples: Vec<_> =
        page.split("```json dataset=").skip(1).map(|block| block.split("```").next().unwrap()).collect();
    assert!(examples.len() >= 5);
    for example in examples {
        let (dataset, query) = example.split_once('\n').unwrap();
        let path = format!("/api/datasets/{}", dataset.trim());
        let reply = calls[0].send(&host, &path, Some(&format!(r#"{{"query": {query}}}"#))).await;
        assert_ne!(reply.rows(), Value::Array(Vec::new()), "{example}");
    }
    stop(host).await;
}

#[tokio::test]
async fn query_prints_a_table_the_wire_answer_or_the_refusal() {
    let database = Database::of_fixtures(Engine::Sqlite).await;
    database.execute("UPDATE job SET note = 'red' || char(27) || '[31m' WHERE id = 2").await;
    let (config, claims) = (database.configured(&fixture("cortex.toml")), default_claims().to_string());
    let two = r#"{"select": ["meter", "note", "bookedAt"], "sort": [{"col": "id"}], "limit": 2}"#;
    let mut transcript = String::new();
    for arguments in [
        &["jobs", two, "--time-zone", "Asia/Tokyo"][..],
        &["jobs", two, "--json"],
        &["jobs", r#"{"filter": {"col": "id", "op": "eq", "value": 90}}"#],
        &["wages", "{}", "--json"],
        &["jobs", r#"{"select": ["fe"]}"#, "--sql"],
        &["jobs", "{select}"],
    ] {
        let outcome = database.run(&config, &[&["query", "--claims", &claims], arguments].concat());
        transcript += &format!(
            "$ query {}\n{}{}exit {}\n\n",
            arguments.join(" "),
            outcome.stdout,
            outcome.stderr,
            outcome.code.unwrap()
        );
    }
    assert_snapshot("query-command", &transcript);
}
