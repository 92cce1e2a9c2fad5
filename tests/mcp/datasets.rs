//! The three tools for datasets.

use serde_json::{Value, json};

use super::{Site, rival};
use crate::support::{Database, Engine, GATEWAY, Host, Reply, Topology, fixture, sign};

#[tokio::test]
async fn two_users_get_their_own_rows_as_the_wire_answer() {
    let site = Site::start().await;
    let query = json!({ "select": ["id", "meter"], "sort": [{ "col": "id" }], "limit": 1 });
    let own = site.user().query("jobs", &query).await;
    assert_eq!(own.output(), site.host.query("jobs", &query).await.json());
    assert!(own.text.contains(r#""structuredContent":{"rows":[{"id":1,"meter":9007199254740993}]"#), "{own:?}");
    assert_eq!(site.host.mcp(&site.mint(&rival())).query("jobs", &query).await.output()["rows"][0]["id"], 90);
}

#[tokio::test]
async fn a_separate_worker_describes_only_what_the_user_may_read() {
    let database = Database::of_fixtures(Engine::Sqlite).await;
    let host = Host::start(&database, &fixture("cortex.toml"), Topology::SeparateWorker);
    let user = |claims: Value| {
        let aud = format!("http://{}/mcp", host.gateway.address);
        host.mcp(&sign(&claims, &json!({ "aud": aud })))
    };
    let (staff, owner) =
        (user(json!({ "org": 1 })), user(json!({ "org": 1, "teams": [], "access": { "roles": ["owner"] } })));
    let names = |listed: Reply| {
        listed.output()["datasets"].as_array().unwrap().iter().map(|one| one["name"].clone()).collect::<Value>()
    };
    assert_eq!(
        names(staff.call("list_datasets", "{}").await),
        json!(["sites", "bays", "jobs", "latestJobs", "parts", "skills", "shifts", "readings"])
    );
    assert_eq!(names(staff.call("list_datasets", r#"{"search": "MARGIN"}"#).await), json!([]));
    assert_eq!(names(owner.call("list_datasets", r#"{"search": "MARGIN"}"#).await), json!(["jobs"]));

    let jobs = r#"{"dataset": "jobs"}"#;
    let (less, more) = (staff.call("describe_dataset", jobs).await, owner.call("describe_dataset", jobs).await);
    for hidden in ["margin", "crews"] {
        assert!(more.text.contains(hidden) && !less.text.contains(hidden), "{hidden}");
    }
    let parts = json!({ "dataset": "parts", "on": ["id", "jobId"], "toMany": true });
    assert_eq!(
        (&less.output()["relations"]["parts"], &less.output()["relations"]["site"]["toMany"]),
        (&parts, &json!(false))
    );
    assert_eq!(
        staff.call("describe_dataset", r#"{"dataset": "wages"}"#).await.tool_error(),
        "This user may not read 'wages'."
    );
    assert!(!staff.call("describe_dataset", r#"{"dataset": "wage"}"#).await.tool_error().contains("wages"));
    assert!(owner.call("describe_dataset", r#"{"dataset": "wage"}"#).await.tool_error().contains("wages"));
}

#[tokio::test]
async fn the_definitions_are_small_and_plain_and_their_examples_run() {
    let schema = "CREATE TABLE customers (id integer PRIMARY KEY, name text, country text);
        CREATE TABLE orders (number text, status text, total real, placed_at datetime, customer_id integer REFERENCES customers)";
    let database = Database::new(Engine::Sqlite, schema).await;
    let config = database.configured("[datasets]\norders.public = true\ncustomers.public = true")
        + &GATEWAY.replace("dataset_key", "# No Cortex engine is needed: ");
    let host = Host::serving(&database, &config);
    let user = host.mcp(&sign(&json!({}), &json!({ "aud": format!("http://{}/mcp", host.gateway.address) })));
    let tools = user.tools().await;
    let text = json!(tools).to_string();
    assert!(tools.len() == 3 && text.len() < 8000 && !text.contains('$'), "{}", text.len());
    for tool in &tools {
        assert_eq!(
            (&tool["inputSchema"]["type"], &tool["annotations"]["readOnlyHint"]),
            (&json!("object"), &json!(true))
        );
    }
    // Claude Code cuts a longer one.
    assert!(tools[2]["description"].as_str().unwrap().chars().count() <= 2048);
    let guide = tools[2]["inputSchema"]["properties"]["query"]["description"].as_str().unwrap();
    let examples: Vec<_> = guide.lines().filter(|line| line.starts_with('{')).collect();
    assert_eq!(examples.len(), 4);
    for example in examples {
        assert_eq!(user.query("orders", example).await.output()["rowCount"], 0);
    }
}

#[tokio::test]
async fn a_refusal_tells_the_model_what_to_change() {
    let site = Site::start().await;
    let user = site.user();
    let deep = format!("{}{}", "[".repeat(500), "]".repeat(500));
    for (arguments, told) in [
        (
            r#"{"dataset": "jobs", "query": {"sort": [{"col": "fees"}]}}"#,
            "query.sort[0].col: jobs has no column 'fees'. Did you mean 'fee'?",
        ),
        (r#"{"dataset": "jobs", "query": {"limit": 1, "limit": 2}}"#, "query: The key 'limit' is repeated."),
        (r#"{"dataset": "jobs", "query": {}, "timeZone": "Mars"}"#, "timeZone: "),
        (r#"{"dataset": "jobs", "limit": 1}"#, "The arguments are wrong: unknown field `limit`"),
        (r#"{"dataset": "jobs", "dataset": "sites", "query": {}}"#, "The arguments are wrong: duplicate field"),
        (r#"{"dataset": "jobs", "query": "SELECT 1"}"#, "The query is not valid JSON"),
        (&format!(r#"{{"dataset": "jobs", "query": {deep}}}"#), "query: It is nested more than 32"),
        (
            &format!(r#"{{"dataset": "jobs", "query": {{{}}}}}"#, " ".repeat(300_000)),
            "query: It is larger than 256 KiB.",
        ),
    ] {
        let error = user.call("query_dataset", arguments).await.tool_error();
        assert!(error.starts_with(told), "{error}");
    }
    assert_eq!(user.query("jobs", json!(r#"{"limit": 2}"#)).await.output()["rowCount"], 2);
}

#[tokio::test]
async fn times_have_the_offset_of_their_own_day() {
    let site = Site::start().await;
    let query = json!({ "select": ["bookedAt"], "filter": { "col": "id", "op": "in", "value": [2, 3] }, "sort": [{ "col": "id" }] });
    let arguments = json!({ "dataset": "jobs", "query": query, "timeZone": "Europe/Paris" });
    assert_eq!(
        site.user().call("query_dataset", arguments).await.output()["rows"],
        json!([{ "bookedAt": "2024-04-01T02:00:00+02:00" }, { "bookedAt": "2024-12-30T11:15:30.25+01:00" }])
    );
}
