//! The agent service as a role of its own, and one trace across it.

use serde_json::{Value, json};

use super::{Office, orchestrator, query_sites};
use crate::support::Move::{Hang, Say};
use crate::support::{Collector, Host, Reply, Server, command, eventually, free_port, run};

const TREE: &str = "\
POST /mcp/p/garage/orchestrator Server
  invoke_agent clerk Internal
    cortex.agent.v1.AgentService/Run Client
      cortex.agent.v1.AgentService/Run Server
        chat vendor/tiny-medium Client
        chat vendor/tiny-medium Client
    execute_tool sites Internal
      cortex.query.v1.QueryService/RunQuery Client
        cortex.query.v1.QueryService/RunQuery Server
          SELECT site Client";

impl Office {
    /// An agent service that has `[model]` alone, and a gateway that lacks it and lists a dead endpoint too.
    fn split(&self, gateways_key: &str, env: &[(&str, &str)]) -> (Server, Host) {
        let config = std::fs::read_to_string(self.site.database.folder().join("serve.toml")).unwrap();
        let ((gateway, model), database) = (config.split_once("[model]").unwrap(), &self.site.database);
        let file = database.write("agents.toml", &format!("[agent_service]\nkey = 'agents-key'\n[model]{model}"));
        assert_eq!(run(&mut command(&["check", "--config", &file])).code, Some(0));
        let service =
            Server::start(command(&["agents", "--listen", "127.0.0.1:0", "--config", &file]).envs(env.iter().copied()));
        let endpoints = format!("['http://127.0.0.1:{}', 'http://{}']", free_port(), service.address);
        let file = database.write(
            "gateway.toml",
            &format!("{gateway}[agent_service]\nkey = '{gateways_key}'\nendpoints = {endpoints}"),
        );
        (service, Host::at(Server::start(command(&["serve", "--config", &file]).envs(env.iter().copied()))))
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn one_trace_covers_the_call_the_agent_the_model_the_tool_and_the_sql() {
    let (office, collector) = (Office::start(json!({})).await, Collector::start().await);
    let (_service, host) = office.split("agents-key", &collector.env());
    office.model.will([query_sites(), Say("The answer")]);
    let call =
        orchestrator(&host, &office.site.mint(&Value::Null)).calling("delegate_to_clerk", r#"{"task": "The task"}"#);
    Reply::to(call.header("traceparent", Collector::traceparent())).await.answer();
    // Look-ups of the endpoints come between them.
    let holds_in_order = |tree: String| {
        let mut lines = tree.lines();
        TREE.lines().all(|wanted| lines.any(|line| line == wanted))
    };
    eventually("the spans arrive", async || holds_in_order(collector.tree())).await;
    assert!(collector.attributes().concat().contains(&"gen_ai.usage.input_tokens=10".to_owned()));
    assert!(["The task", "The answer", "Depot", "model-key"].iter().all(|secret| !collector.text().contains(secret)));
    office.ledger().await.assert_says(200, Collector::TRACE);
}

#[tokio::test(flavor = "multi_thread")]
async fn it_serves_its_key_alone_and_its_loss_ends_a_run() {
    let office = Office::start(json!({})).await;
    let token = office.site.mint(&Value::Null);
    office.model.will([Hang]);
    let (_service, stranger) = office.split("wrong", &[]);
    orchestrator(&stranger, &token).delegate().await.tool_error();
    stranger.gateway.logs("key is wrong or missing", 1).await;
    assert_eq!(office.model.heard().len(), 0);

    let (mut service, host) = office.split("agents-key", &[]);
    let lose = async {
        eventually("the model is called", async || office.model.heard().len() == 1).await;
        super::sandbox::kill_and_tidy(&mut service);
    };
    let user = orchestrator(&host, &token);
    tokio::join!(user.delegate(), lose).0.assert_ended("failed", "was lost during the run");
}

#[tokio::test(flavor = "multi_thread")]
async fn with_no_key_it_stays_on_loopback() {
    let office = Office::start(json!({})).await;
    let refused = run(&mut office.site.command(&["agents", "--listen", "0.0.0.0:0"]));
    assert!(refused.code == Some(1) && refused.stderr.contains("agent_service.key: "), "{refused:?}");
}
