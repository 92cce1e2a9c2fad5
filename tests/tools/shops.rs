//! The same suite for the example shop in Rust, Go and Java, each a real process.

use std::process::Command;
use std::sync::OnceLock;

use reqwest::Method;
use serde_json::{Value, json};
use tonic::transport::Channel;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use super::{TOOLS_KEY, config, context, tenant};
use crate::support::{
    Authority, Collector, Database, Engine, Host, Reply, Server, eventually, example, isolated, repository, run, token,
};

macro_rules! in_each_language {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            use super::Language;

            #[tokio::test(flavor = "multi_thread")]
            async fn rust() {
                super::$name(Language::Rust).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs Go"]
            async fn go() {
                super::$name(Language::Go).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs Java 17 and Maven"]
            async fn java() {
                super::$name(Language::Java).await;
            }
        }
    )+};
}

in_each_language!(
    every_route,
    every_refusal,
    calls_that_do_not_finish,
    it_guards_itself,
    over_mutual_tls_and_traced_over_grpc,
    it_resolves_the_users_of_datasets
);

#[derive(Clone, Copy)]
pub(crate) enum Language {
    Rust,
    Go,
    Java,
}

impl Language {
    /// Builds the service on first use.
    pub(crate) fn command(self) -> Command {
        static BUILT: [OnceLock<Vec<String>>; 3] = [const { OnceLock::new() }; 3];
        let launch = BUILT[self as usize].get_or_init(|| {
            let build = |folder: &str, program: &str, arguments: &[&str]| {
                let built = run(Command::new(program).args(arguments).current_dir(repository().join(folder)));
                assert_eq!(built.code, Some(0), "{built:?}");
            };
            match self {
                Self::Rust => vec![example("shop")],
                Self::Go => {
                    let binary = format!("{}/go-tools", env!("CARGO_TARGET_TMPDIR"));
                    build("examples/go-tools", "go", &["build", "-buildvcs=false", "-o", &binary, "."]);
                    vec![binary]
                }
                Self::Java => {
                    build("examples/java-tools", "mvn", &["--quiet", "--batch-mode", "package"]);
                    let jar = repository().join("examples/java-tools/target/shop-tools.jar");
                    ["java", "-XX:TieredStopAtLevel=1", "-jar", jar.to_str().unwrap()].map(str::to_owned).into()
                }
            }
        });
        let mut command = isolated(&launch[0]);
        command.args(&launch[1..]).envs([
            ("TOOLS_KEY", TOOLS_KEY),
            ("TOOLS_LISTEN", "127.0.0.1:0"),
            ("TOOLS_SELF_TEST", "1"),
        ]);
        command
    }

    async fn start(self) -> (Database, Server, Host) {
        let (database, service) = (Database::new(Engine::Sqlite, "").await, Server::start(&mut self.command()));
        let host = Host::serving(&database, &config(&[&service.address], ""));
        eventually("the service has warmed up", async || host.server_manifest().await.status == 200).await;
        (database, service, host)
    }
}

async fn every_route(language: Language) {
    let collector = Collector::start().await;
    let (database, service) =
        (Database::new(Engine::Sqlite, "").await, Server::start(language.command().envs(collector.env())));
    let host = Host::serving_with(&database, &config(&[&service.address], ""), &collector.env());
    eventually("the service has warmed up", async || host.server_manifest().await.status == 200).await;

    let manifest = host.server_manifest().await.answered();
    assert_eq!(
        json!([manifest["version"], manifest["verify"], manifest["events"]]),
        json!([1, true, ["approval_requested"]])
    );
    assert_eq!(
        manifest["variables"][0],
        json!({ "name": "userName", "description": "The signed-in user", "type": "string", "example": "guest" })
    );
    let summary = |tool: &Value| {
        json!([
            tool["name"],
            tool["readOnly"],
            tool["requiresApproval"],
            tool["inputSchema"]["required"].as_array().map(Vec::len)
        ])
    };
    let tools = manifest["tools"].as_array().unwrap();
    assert_eq!(
        tools[..2].iter().map(summary).collect::<Value>(),
        json!([["findOrder", true, false, 1], ["refund", false, true, 2]])
    );
    assert_eq!(
        tools[0]["inputSchema"]["properties"]["number"],
        json!({ "type": "string", "description": "The order's number, such as SO-1042" })
    );
    assert_eq!(tools[1]["outputSchema"]["properties"]["refundedCents"]["type"], "integer");

    let variables = async |body: Value| Reply::to(host.server_post("variables", body)).await.answered();
    assert_eq!(variables(context()).await, json!({ "values": { "userName": "u1", "refundDays": 30 } }));
    assert_eq!(
        variables(json!({ "agent": "support", "thread": "t1", "user": null })).await["values"]["userName"],
        "guest"
    );

    let order = json!({ "number": "SO-1042" });
    assert_eq!(
        host.tool("findOrder", &order).await.answered(),
        json!({ "output": { "number": "SO-1042", "status": "shipped", "totalCents": 12900 } })
    );
    let as_another_tenant = host.tool_request("findOrder", &order).header("X-End-User-Token", tenant(2));
    assert_eq!(Reply::to(as_another_tenant).await.answered(), json!({ "output": null }));
    let approved = json!({ "number": "SO-1042", "amountCents": 500, "approvalTitle": "Refund five euros" });
    assert_eq!(host.tool("refund", approved).await.answered()["output"], json!({ "refundedCents": 500 }));

    let context = json!({ "agent": "support", "thread": "t\"1", "user": { "id": "é", "claims": {} }, "toolCallId": "c1", "later": [1.5] });
    for value in [i64::MAX, i64::MIN, 9_007_199_254_740_993] {
        let call = host.server_post(
            "tools/selfTest",
            json!({ "input": { "action": "echo", "value": value }, "context": context, "later": 1 }),
        );
        let echo = Reply::to(call.header("X-End-User-Token", "opaque").header("traceparent", Collector::traceparent()))
            .await
            .answered();
        let seen = ["support", "t\"1", "é", "c1", "opaque"];
        assert_eq!(echo["output"], json!({ "value": value, "textLength": 0, "seen": seen, "context": context }));
    }
    let hop = "  cortex.tool.v1.ToolService/CallTool Client\n    cortex.tool.v1.ToolService/CallTool Server\n";
    eventually("the trace crosses the hop", async || collector.tree().contains(hop)).await;
    assert!(
        collector.tree().starts_with("POST /api/cortex/tools/{name} Server\n") && !collector.text().contains("opaque")
    );

    let verify = async |token| Reply::to(host.server_post("verify", json!({ "token": token }))).await.answered();
    assert_eq!(
        verify("sample-session").await,
        json!({ "sub": "sample-user", "claims": { "sub": "sample-user", "tenant_id": 1 } })
    );
    assert_eq!(verify("stale").await, json!({ "sub": null }));

    let event = Reply::to(
        host.server_post("events/approval_requested", json!({ "thread": { "id": "t9" }, "toolName": "refund" })),
    )
    .await;
    assert_eq!((event.status, event.text.as_str()), (204, ""));
    eventually("the event arrives", async || service.output().contains("approval requested in thread t9")).await;
}

async fn every_refusal(language: Language) {
    let (_database, service, host) = language.start().await;
    for path in ["", "variables", "tools/findOrder", "verify", "events/approval_requested"] {
        let request = || {
            host.bare(if path.is_empty() { Method::GET } else { Method::POST }, &format!("/api/cortex/{path}"))
                .body("{")
        };
        Reply::to(request()).await.assert_refused(401, "server key");
        Reply::to(request().bearer_auth(TOOLS_KEY)).await.assert_refused(401, "server key");
    }
    let refund = |number, cents: Value| json!({ "number": number, "amountCents": cents });
    for (tool, input, status, kind, mentioning) in [
        ("findOrdr", json!({}), 404, "invalid_request", "Did you mean 'findOrder'?"),
        ("findOrder", json!({}), 400, "invalid_request", "input: \"number\" is a required property"),
        ("findOrder", json!({ "number": null }), 400, "invalid_request", "input.number: "),
        ("findOrder", json!([]), 400, "invalid_request", "Expected an object"),
        ("refund", refund("SO-1042", json!("500")), 400, "invalid_request", "input.amountCents: "),
        ("refund", refund("SO-1042", json!(u64::MAX)), 400, "invalid_request", "input"),
        (
            "refund",
            json!({ "number": "SO-1042", "amountCents": 5, "AmountCents": -5 }),
            400,
            "invalid_request",
            "AmountCents",
        ),
        ("refund", refund("SO-1042", json!(12901)), 400, "invalid_request", "Refund from 1 to 12900 cents."),
        ("refund", refund("SO-2001", json!(1)), 400, "invalid_request", "There is no such order."),
        ("refund", refund("SO-1043", json!(1)), 422, "unsupported", "Only a shipped order can be refunded."),
        ("selfTest", json!({ "action": "fail" }), 500, "internal", "Something went wrong inside the host."),
        ("selfTest", json!({ "action": "failEarly" }), 500, "internal", "Something went wrong inside the host."),
        ("selfTest", json!({ "action": "crash" }), 500, "internal", "Something went wrong inside the host."),
    ] {
        let reply = host.tool(tool, input).await;
        reply.assert_refused(status, mentioning);
        assert!(reply.json()["error"]["kind"] == kind && !reply.text.contains("swordfish"), "{reply:?}");
    }
    eventually("the service logs its crash", async || service.output().contains("swordfish")).await;
    for no_tenant in [tenant(1) + "x", token(&json!({ "TENANT_ID": 1 })), token(&json!({ "tenant_id": 1.9 }))] {
        let find = host.tool_request("findOrder", json!({ "number": "SO-1042" })).header("X-End-User-Token", no_tenant);
        Reply::to(find).await.assert_refused(403, "Only a signed-in user has orders.");
    }

    let body = |text: &str| json!({ "input": { "action": "echo", "text": text }, "context": context() }).to_string();
    let room = (4 << 20) - body("").len();
    let send = async |length| Reply::to(host.server_post("tools/selfTest", body(&"x".repeat(length)))).await;
    assert_eq!(send(room).await.answered()["output"]["textLength"], room);
    send(room + 1).await.assert_refused(413, "4096 KiB");
}

async fn calls_that_do_not_finish(language: Language) {
    let (database, service, host) = language.start().await;
    let wait = json!({ "action": "wait" });
    let has_said = async |service: &Server, what: &str, times: usize| {
        eventually(what, async || service.output().matches(what).count() == times).await;
    };

    let abandoned = tokio::spawn(host.tool_request("selfTest", &wait).send());
    has_said(&service, "began waiting", 1).await;
    abandoned.abort();
    has_said(&service, "stopped waiting", 1).await;

    let impatient = Host::serving(&database, &config(&[&service.address], "timeout = '1s'"));
    let late = impatient.tool("selfTest", &wait).await;
    late.assert_refused(504, "may have taken effect");
    assert_eq!(late.json()["error"]["kind"], "timeout");
    has_said(&service, "stopped waiting", 2).await;

    let cut_off = tokio::spawn(Reply::to(host.tool_request("selfTest", &wait)));
    has_said(&service, "began waiting", 3).await;
    let address = service.address.clone();
    drop(service);
    cut_off.await.unwrap().assert_refused(503, "may have taken effect");
    host.tool("findOrder", json!({ "number": "SO-1042" })).await.assert_refused(503, "unavailable");

    let restarted = Server::start(language.command().env("TOOLS_LISTEN", address).env_remove("TOOLS_SELF_TEST"));
    eventually("the new manifest is in force", async || host.tool("selfTest", &wait).await.status == 404).await;
    assert_eq!(host.tool("findOrder", json!({ "number": "SO-1042" })).await.status, 200);
    assert!(!restarted.output().contains("began waiting"));
}

async fn it_guards_itself(language: Language) {
    let (database, service, _host) = language.start().await;
    let config = config(&[&service.address], "");
    let checked = database.run(&config, &["check"]);
    assert!(checked.code == Some(0) && checked.stdout.contains("tools: 3, variables: 2"), "{checked:?}");
    let with_a_wrong_key = database.run(&config.replace(TOOLS_KEY, "stale"), &["check"]);
    assert!(
        with_a_wrong_key.code == Some(1) && with_a_wrong_key.stderr.contains("Unauthenticated"),
        "{with_a_wrong_key:?}"
    );

    let channel = Channel::from_shared(format!("http://{}", service.address)).unwrap().connect().await.unwrap();
    let health = HealthClient::new(channel).check(HealthCheckRequest::default()).await.unwrap();
    assert_eq!(health.into_inner().status().as_str_name(), "SERVING");

    let exposed = run(language.command().env_remove("TOOLS_KEY").env("TOOLS_LISTEN", "0.0.0.0:0"));
    assert!(exposed.code != Some(0) && exposed.stderr.contains("needs a key"), "{exposed:?}");
}

async fn it_resolves_the_users_of_datasets(language: Language) {
    let service = Server::start(&mut language.command());
    let database =
        Database::new(Engine::Sqlite, "CREATE TABLE t (tenant integer); INSERT INTO t VALUES (1), (2)").await;
    let datasets = "[claims]\ntenant_id.type = 'integer'\n[datasets.t]\nscope = 'tenant = {{tenant_id}}'";
    let gateway = config(&[&service.address], "")
        .replace("'jwt'", "'tool_service'")
        .replace("[gateway]", "[gateway]\ndataset_key = 'test-dataset-key'");
    let host = Host::serving(&database, &(database.configured(datasets) + &gateway));
    eventually("the service has warmed up", async || host.server_manifest().await.status == 200).await;
    let ask = async |token| Reply::to(host.post("t").header("X-End-User-Token", token).body(r#"{"query": {}}"#)).await;
    assert_eq!(ask("sample-session").await.rows(), json!([[1]]));
    ask("stale").await.assert_refused(403, "Sign in again.");
    ask("").await.assert_refused(403, "no end-user token");
    let find =
        host.tool_request("findOrder", json!({ "number": "SO-1042" })).header("X-End-User-Token", "sample-session");
    assert_eq!(Reply::to(find).await.answered()["output"]["totalCents"], 12900);

    drop(service);
    ask("sample-session").await.assert_refused(503, "unavailable");
}

async fn over_mutual_tls_and_traced_over_grpc(language: Language) {
    let (database, collector) = (Database::new(Engine::Sqlite, "").await, Collector::start().await);
    Authority::new().write_files(&database, "ca", &["127.0.0.1", "gateway"]);
    let files =
        [("TOOLS_TLS_CERT", "127.0.0.1.pem"), ("TOOLS_TLS_KEY", "127.0.0.1.key"), ("TOOLS_CLIENT_CA", "ca.pem")];
    let traced = [&collector.env()[..], &[("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")]].concat();
    let service = Server::start(language.command().envs(files).envs(traced.clone()).current_dir(database.folder()));
    let secured = |tls: &str| {
        config(&[&service.address], &format!("tls = {{ ca_file = 'ca.pem'{tls} }}")).replace("http://", "https://")
    };

    let host =
        Host::serving_with(&database, &secured(", cert_file = 'gateway.pem', key_file = 'gateway.key'"), &traced);
    eventually("the service has warmed up", async || host.server_manifest().await.status == 200).await;
    let call = host.tool_request("findOrder", json!({ "number": "SO-1042" })).header("X-End-User-Token", tenant(1));
    assert_eq!(
        Reply::to(call.header("traceparent", Collector::traceparent())).await.answered()["output"]["status"],
        "shipped"
    );
    eventually("the trace crosses the hop", async || {
        collector.tree().contains("    cortex.tool.v1.ToolService/CallTool Server")
    })
    .await;
    assert_eq!(database.run(&secured(""), &["check"]).code, Some(1));
}
