//! Files come, change and go with no restart, and a bad one is skipped whole.

use serde_json::{Value, json};

use super::{Office, file_of, manifest};
use crate::support::Move::Say;
use crate::support::{Engine, Host, Server, command, eventually, run};

#[tokio::test(flavor = "multi_thread")]
async fn a_file_is_all_that_it_takes() {
    let office = Office::start(json!({})).await;
    let user = office.user(&Value::Null);
    let listed = user.tools().await.remove(0);
    assert_eq!(listed["description"], "Give a task to the agent The <clerk>. Knows the sites.");
    assert_eq!(
        (&listed["inputSchema"]["required"], &listed["annotations"]["readOnlyHint"]),
        (&json!(["task"]), &json!(false))
    );

    let as_saved_on_windows = format!("\u{feff}{:#}", manifest("aide", json!({}))).replace('\n', "\r\n");
    office.write(&file_of("aide"), as_saved_on_windows);
    eventually("it is listed", async || user.roster().await == ["aide", "clerk"]).await;
    office.write(&file_of("aide"), "{");
    eventually("it is skipped", async || user.roster().await == ["clerk"]).await;
    std::fs::remove_file(office.directory.path().join(file_of("clerk"))).unwrap();
    eventually("it has gone", async || user.roster().await.is_empty()).await;
    assert_eq!(user.delegate().await.json()["error"]["message"], "There is no agent 'clerk'.");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_one_is_logged_and_reported_and_never_listed() {
    let office = Office::start(json!({})).await;
    assert_eq!(run(&mut office.site.command(&["check"])).code, Some(0));
    let changes = [
        ("/name", json!("other"), "name: it is 'other', but the file's is"),
        ("/display_name", json!(" "), "display_name: it must not be blank"),
        ("/persona_prompt", Value::Null, "persona_prompt: invalid type: null"),
        ("/tools", json!([]), "tools: there must be from 1 to 64"),
        ("/tools/0", json!({ "name": "a", "description": "b" }), "tools[0]: missing field `endpoint`"),
        ("/tools/0", json!(["a", "b", null, "tool.look"]), "manifest.tools[0]: expected an object"),
        ("/tools/0/name", json!("two words"), "tools[0].name: it takes 1 to 64 letters"),
        ("/tools/1/name", json!("sites"), "tools[1].name: another tool is named 'sites' too"),
        ("/tools/0/endpoint", json!("sites"), "tools[0].endpoint: it must be dataset.NAME or tool.NAME"),
        ("/tools/0/endpoint", json!("dataset.site"), "tools[0].endpoint: there is no 'dataset.site'"),
        ("/tools/0/endpoint", json!("tool.list_datasets"), "tools[0].endpoint: there is no 'tool.list_datasets'"),
        ("/tools/2/input_schema", json!({ "type": "string" }), "tools[2].input_schema: its type must be"),
        ("/tools/2/input_schema", json!({ "type": "object", "required": 1 }), "tools[2].input_schema: 1 is not"),
        ("/guardrails", json!({ "grounding": "always" }), r#"guardrails.grounding: it must be "tools" or"#),
        ("/guardrails", Value::Null, "guardrails: invalid type: null, expected an object"),
        ("/tools/2/endpoint", json!("dataset.sites"), "tools[2].input_schema: a dataset takes the properties query"),
        ("/guardrails", json!({ "verfy": true }), "guardrails.verfy: unknown field"),
        ("/guardrails", json!({ "max_tool_calls": 0 }), "guardrails.max_tool_calls: it must be from 1 to 100"),
        ("/model", json!("medium"), "model: the catalogue has no 'medium', only small, large"),
        ("/description", json!("x".repeat(300_000)), "it cannot be read: it is over 256 KiB"),
    ];
    let mut files = vec![
        ("aide.json".to_owned(), manifest("aide", json!({})).to_string(), "its name must be cortex.agent."),
        (file_of("twice"), r#"{"name": "twice", "name": "twice"}"#.to_owned(), "the key 'name' is repeated"),
        (file_of("deep"), "[".repeat(99) + &"]".repeat(99), "it is not JSON: it is nested too deeply"),
    ];
    for (index, (pointer, value, fault)) in changes.into_iter().enumerate() {
        let mut changed = manifest(&format!("bad{index}"), json!({}));
        changed["model"] = "small".into();
        *changed.pointer_mut(pointer).unwrap() = value;
        files.push((file_of(&format!("bad{index}")), changed.to_string(), fault));
    }
    files.iter().for_each(|(file, text, _)| office.write(file, text));
    office.site.host.gateway.logs("an agent's manifest is skipped", files.len()).await;
    assert_eq!(office.user(&Value::Null).roster().await, ["clerk"]);
    let checked = run(&mut office.site.command(&["check"]));
    for (file, _, fault) in &files {
        assert!(
            checked.code == Some(1) && checked.stderr.contains(&format!("{file}: {fault}")),
            "{fault}: {}",
            checked.stderr
        );
    }
    assert_eq!(office.site.host.gateway.output().matches("is skipped").count(), files.len());
}

#[tokio::test(flavor = "multi_thread")]
async fn an_agent_follows_its_endpoints_but_outlasts_their_outage() {
    let office = Office::start(json!({})).await;
    let user = office.user(&Value::Null);
    assert_eq!(user.roster().await, ["clerk"]);
    office.site.tools.script().is_down = true;
    let is_noticed = || office.site.host.gateway.output().contains("a tool service cannot be used");
    eventually("the outage is noticed", async || user.roster().await == ["clerk"] && is_noticed()).await;
    office.model.will([Say("Done")]);
    assert_eq!(user.delegate().await.answer(), "Done");

    office.site.tools.script().is_down = false;
    let pay = office.site.tools.script().manifest.tools.pop().unwrap();
    eventually("it has gone", async || user.roster().await.is_empty()).await;
    office.site.tools.script().manifest.tools.push(pay);
    eventually("it is back", async || user.roster().await == ["clerk"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_host_without_agents_has_none_of_their_pages() {
    let office =
        Office::with(Engine::Sqlite, json!({}), |config| config.split("[agents]").next().unwrap().to_owned()).await;
    let browser = office.browser(&Value::Null).await;
    assert!(office.user(&Value::Null).status().await == 404 && !browser.get("/console").await.html.contains("Chat"));
    browser.get("/console/agents").await.assert_says(404, "has no agents");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_demos_agent_works_once_it_is_given_a_model() {
    let mut demo = Host::at(Server::start(&mut command(&["demo", "--listen", "127.0.0.1:0"])));
    demo.gateway.logs("beside cortex.toml in ", 1).await;
    let (output, model) = (demo.gateway.output(), crate::support::Model::start().await);
    let config =
        &format!("{}cortex.toml", output.split("beside cortex.toml in ").nth(1).unwrap().lines().next().unwrap());
    let section = format!("[model]\nprovider = 'openai'\nbase_url = '{}/v1'\ndefault = 'small'", model.url);
    std::fs::write(config, std::fs::read_to_string(config).unwrap() + &section).unwrap();
    demo.gateway.logs("has been reloaded", 1).await;

    let claims = r#"{"sub": "a", "tenant_id": 1, "role": "support"}"#;
    let token = run(&mut command(&["token", "create", "--config", config, "--label", "t", "--claims", claims])).stdout;
    model.will([
        crate::support::Move::Call("find_order", json!({ "number": "SO-1042" })),
        Say("Found"),
        Say("SUPPORTED"),
    ]);
    let user = crate::support::Mcp { path: "/mcp/p/shop/orchestrator", ..demo.mcp(token.trim()) };
    assert_eq!(user.call("delegate_to_sales_analyst", r#"{"task": "Find it"}"#).await.answer(), "Found");
    assert!(demo.gateway.terminate().await);
}
