//! The topology of `docker-compose.yml`, run as processes from the same commands, variables and files.
#![cfg(unix)]

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{
    Browser, Collector, Database, Engine, Host, Names, Reply, Server, command, eventually, repository, run,
};
use crate::tools::Language;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs docker-compose, PostgreSQL's server programs, Go and nss_wrapper"]
async fn the_sample_deployment_answers_in_one_trace() {
    let resolved = run(Command::new("docker-compose").args(["config", "--format", "json"]).current_dir(repository()));
    let services =
        serde_json::from_str::<Value>(&resolved.stdout).unwrap_or_else(|_| panic!("{resolved:?}"))["services"].take();
    let volumes = |service: &str| services[service]["volumes"].as_array().cloned().unwrap_or_default();
    let scripts =
        volumes("db").into_iter().map(|volume| std::fs::read_to_string(volume["source"].as_str().unwrap()).unwrap());
    let database = Database::new(Engine::Postgres, &scripts.collect::<String>()).await;
    let (collector, mut names) = (Collector::start().await, Names::new());
    names.set(&[("tools", 2), ("query", 3), ("query", 4)]);

    // Only what a container would provide is changed: its address, its mounts, and where the database and Jaeger are.
    let start = |service: &str, mut program: Command, number: u8| {
        let outside = |text: &Value| {
            let text = text.as_str().unwrap().replace("0.0.0.0", &names.address(number));
            let text = text
                .replace("db:5432", &format!("127.0.0.1:{}", database.server().port))
                .replace("http://jaeger:4318", collector.env()[0].1);
            volumes(service).iter().fold(text, |text, volume| {
                text.replace(volume["target"].as_str().unwrap(), volume["source"].as_str().unwrap())
            })
        };
        program
            .args(services[service]["command"].as_array().into_iter().flatten().map(outside))
            .envs([collector.env()[1]]);
        program.envs(
            services[service]["environment"].as_object().unwrap().iter().map(|(name, value)| (name, outside(value))),
        );
        Server::start(names.give_to(&mut program))
    };
    assert_eq!(services["query"]["deploy"]["replicas"], 2);
    let _others =
        [start("tools", Language::Go.command(), 2), start("query", command(&[]), 3), start("query", command(&[]), 4)];
    let host = Host::at(start("gateway", command(&[]), 1));
    host.gateway.logs("a worker is serving", 2).await;

    let call = |path: &str, key: &str, body: Value| {
        let request =
            host.bare(reqwest::Method::POST, path).bearer_auth(key).header("X-End-User-Token", "sample-session");
        Reply::to(request.header("traceparent", Collector::traceparent()).body(body.to_string()))
    };
    let count = json!({ "query": { "groupBy": ["order.customer.tenantId"], "aggregate": [{ "fn": "countDistinct", "col": "orderId", "as": "n" }] } });
    assert_eq!(call("/api/datasets/orderLines", "sample-dataset-key", count).await.rows(), json!([[1, 1000]]));
    let find = json!({ "input": { "number": "SO-1042" }, "context": { "agent": "a", "thread": "t" } });
    assert_eq!(
        call("/api/cortex/tools/findOrder", "sample-server-key", find).await.json()["output"]["status"],
        "shipped"
    );
    let browser = Browser::with_token(&host, "sample-session").await;
    let minted = browser.post("/console/settings", &[("label", "a"), ("seconds", "60")]).await.between("<pre>", "<");
    assert_eq!(host.mcp(&minted).call("findOrder", r#"{"number": "SO-1042"}"#).await.output()["status"], "shipped");
    for span in [
        "    cortex.tool.v1.ToolService/ResolveUser Server",
        "      SELECT order_lines Client",
        "    cortex.tool.v1.ToolService/CallTool Server",
    ] {
        eventually(span, async || collector.tree().lines().any(|line| line == span)).await;
    }
}
