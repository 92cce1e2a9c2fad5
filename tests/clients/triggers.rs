//! The trigger client, its example and `cortex-host trigger`, against a stand-in for the engine.

use std::time::Duration;

use cortex_host_trigger_client::{Error, Outcome, Settings, TriggerClient};
use serde_json::{Value, json};

use super::stand_in::{Act, StandIn, reply};
use crate::support::{Collector, Database, Engine, command, eventually, example, isolated, run};

const SECRET: &str = "cortex_trigger_shared";
const WAIT: Duration = Duration::from_secs(10);

fn settings(engine: &StandIn) -> Settings {
    Settings::new(&engine.url, "reviewer").secret(SECRET)
}

fn firing(status: u16, outcome: &str) -> Act {
    reply(status, json!({ "id": "f1", "outcome": outcome }))
}

/// Parks, runs on, and completes.
fn a_whole_run() -> [Act; 4] {
    let approvals = json!([{ "toolCallId": "c1", "toolName": "merge", "input": { "number": 7 } }]);
    [
        reply(202, json!({ "id": "f1", "outcome": "awaiting_approval", "approvals": approvals, "later": true })),
        firing(202, "started"),
        firing(200, "started"),
        reply(200, r#"{"id": "f1", "outcome": "completed", "output": {"merged":9007199254740993}, "approvals": null}"#),
    ]
}

#[tokio::test]
async fn fire_answer_and_poll() {
    #[derive(serde::Deserialize)]
    struct Verdict {
        merged: i64,
    }
    let engine = StandIn::start(a_whole_run()).await;
    let client = TriggerClient::new(settings(&engine)).unwrap();
    let parked = client.fire("pr-opened", &json!({ "number": 7 }), WAIT).await.unwrap();
    let call = &parked.approvals[0];
    assert_eq!((parked.outcome, call.tool_name.as_deref()), (Outcome::AwaitingApproval, Some("merge")));
    assert!(
        client
            .answer("pr-opened", &parked.id, &call.tool_call_id, true, Duration::from_millis(1500))
            .await
            .unwrap()
            .is_running()
    );
    let ended = client.poll("pr-opened", &parked.id, Duration::MAX).await.unwrap();
    assert_eq!(ended.output_as::<Verdict>().unwrap().unwrap().merged, 9_007_199_254_740_993);
    assert!(ended.output_as::<String>().is_err() && parked.output_as::<String>().unwrap().is_none());

    let seen = engine.seen();
    assert_eq!(
        seen.iter().map(|request| format!("{} {}", request.line, request.body)).collect::<Vec<_>>(),
        [
            r#"POST /agents/reviewer/triggers/pr-opened?wait=10 {"number":7}"#,
            r#"POST /agents/reviewer/triggers/pr-opened/firings/f1/approvals?wait=2 {"toolCallId":"c1","approved":true}"#,
            "GET /agents/reviewer/triggers/pr-opened/firings/f1 ",
            "GET /agents/reviewer/triggers/pr-opened/firings/f1 ",
        ]
    );
    assert!(seen.iter().all(|request| request.header("authorization") == Some("Bearer cortex_trigger_shared")));
    assert_eq!(seen[0].header("content-type"), Some("application/json"));
}

#[tokio::test]
async fn what_is_a_firing_and_what_is_an_error() {
    let elsewhere = StandIn::start([firing(200, "completed")]).await;
    let dropped = |status, reason| reply(status, json!({ "id": "f1", "outcome": "dropped", "reason": reason }));
    let redirect = format!("HTTP/1.1 307 X\r\nlocation: {}\r\ncontent-length: 0\r\n\r\n", elsewhere.url);
    let chunk = format!("100000\r\n{}\r\n", " ".repeat(1 << 20));
    for (act, expected) in [
        (firing(422, "rejected"), Ok(Outcome::Rejected)),
        (firing(200, "failed"), Ok(Outcome::Failed)),
        (dropped(409, "approval_pending"), Ok(Outcome::Dropped)),
        (dropped(409, "busy"), Err((Some(409), "busy"))),
        (dropped(500, "approval_pending"), Err((Some(500), "500"))),
        (reply(409, "<html>"), Err((Some(409), "<html>"))),
        (reply(401, format!("no such secret: {SECRET}")), Err((Some(401), "no such secret: [secret]"))),
        (Act::Send(redirect), Err((Some(307), "307"))),
        (reply(200, "<html>"), Err((None, "not a firing"))),
        (reply(422, "{}"), Err((None, "not a firing"))),
        (firing(200, SECRET), Err((None, "unknown variant `[secret]`"))),
        (Act::Send("HTTP/1.1 200 X\r\ncontent-length: 99\r\n\r\n{\"id\"".to_owned()), Err((None, "cannot be read"))),
        (
            Act::Stall(format!("HTTP/1.1 200 X\r\ntransfer-encoding: chunked\r\n\r\n{}", chunk.repeat(17))),
            Err((None, "16 MiB")),
        ),
        (Act::Send(String::new()), Err((None, "cannot be reached"))),
    ] {
        let engine = StandIn::start([act, firing(200, "completed")]).await;
        match (TriggerClient::new(settings(&engine)).unwrap().fire("t", &(), WAIT).await, expected) {
            (Ok(firing), Ok(outcome)) => assert_eq!(firing.outcome, outcome),
            (Err(error), Err((status, mentioning))) => {
                assert!(
                    error.status() == status && error.to_string().contains(mentioning),
                    "wanted {mentioning}: {error:?}"
                );
                assert!(!format!("{error} {error:?}").contains(SECRET));
            }
            (got, expected) => panic!("wanted {expected:?}: {got:?}"),
        }
        assert_eq!(engine.seen().len(), 1);
    }
    assert!(elsewhere.seen().is_empty());
}

/// The clock is paused only once the request is out, so that it jumps straight to the client's deadline.
#[tokio::test]
async fn a_slow_engine_gets_the_wait_and_thirty_seconds() {
    let stalled_body = "HTTP/1.1 200 X\r\ncontent-length: 99\r\n\r\n{";
    for (sent, wait, allowed) in [("", Some(100), 130), (stalled_body, Some(100), 130), ("", None, 30)] {
        let engine = StandIn::start([Act::Stall(sent.to_owned())]).await;
        let client = TriggerClient::new(settings(&engine)).unwrap();
        let start = tokio::time::Instant::now();
        let call = tokio::spawn(async move {
            match wait {
                Some(seconds) => client.fire("t", &(), Duration::from_secs(seconds)).await,
                None => client.read("t", "f1").await,
            }
        });
        eventually("the request arrives", async || !engine.seen().is_empty()).await;
        let at_most_late = start.elapsed() + Duration::from_secs(1);
        tokio::time::pause();
        assert!(matches!(call.await.unwrap(), Err(Error::Timeout)));
        let allowed = Duration::from_secs(allowed);
        assert!((allowed..allowed + at_most_late).contains(&start.elapsed()), "{:?}", start.elapsed());
        tokio::time::resume();
        assert_eq!(engine.seen().len(), 1);
    }
}

#[tokio::test]
async fn polling_rides_out_a_passing_fault_but_not_a_refusal() {
    let acts = [reply(503, ""), firing(200, "awaiting_approval"), reply(404, ""), firing(200, "started")];
    let engine = StandIn::start(acts).await;
    let client = TriggerClient::new(settings(&engine)).unwrap();
    assert_eq!(client.poll("t", "f1", Duration::MAX).await.unwrap().outcome, Outcome::AwaitingApproval);
    assert_eq!(client.poll("t", "f1", Duration::MAX).await.unwrap_err().status(), Some(404));
    assert!(client.poll("t", "f1", Duration::ZERO).await.unwrap().is_running());
    assert_eq!(engine.seen().len(), 4);
}

#[tokio::test]
async fn secrets_names_and_routes() {
    let engine = StandIn::start([(); 3].map(|()| firing(200, "started"))).await;
    let own =
        Settings::new(format!("{}/base/", engine.url), "a b").secret_for("own", "its-own").secret_for("blank", " ");
    let alone = TriggerClient::new(own.clone().secret("\t")).unwrap();
    assert_eq!(["own", "Own", "blank"].map(|name| alone.can_fire(name)), [true, false, false]);
    assert!(matches!(alone.fire("blank", &(), WAIT).await, Err(Error::NotConfigured(_))));
    assert!(!TriggerClient::new(Settings::default().secret(SECRET)).unwrap().can_fire("own"));

    let both = own.secret(SECRET);
    let client = TriggerClient::new(both.clone()).unwrap();
    client.read("own", "../x?y#{name}é").await.unwrap();
    client.read("blank", "1").await.unwrap();
    for unsendable in ["", ".", ".."] {
        assert!(matches!(client.read("own", unsendable).await, Err(Error::InvalidArgument(_))));
    }
    TriggerClient::new(both.clone().routes("/v2/{name}?w={seconds}", "/{id}", "/{id}"))
        .unwrap()
        .fire("a/b", &(), WAIT)
        .await
        .unwrap();
    assert_eq!(
        engine
            .seen()
            .iter()
            .map(|seen| format!("{} {}", seen.line, seen.header("authorization").unwrap()))
            .collect::<Vec<_>>(),
        [
            "GET /base/agents/a%20b/triggers/own/firings/..%2Fx%3Fy%23%7Bname%7D%C3%A9 Bearer its-own",
            "GET /base/agents/a%20b/triggers/blank/firings/1 Bearer cortex_trigger_shared",
            "POST /base/v2/a%2Fb?w=10 Bearer cortex_trigger_shared",
        ]
    );
    let debugged = format!("{client:?} {both:?}");
    assert!(!debugged.contains(SECRET) && !debugged.contains("its-own"), "{debugged}");

    for (settings, key) in [
        (Settings::new("engine.example", "a"), "url"),
        (Settings::new("ftp://engine.example", "a"), "url"),
        (Settings::new("https://me:hunter2@engine.example", "a"), "url"),
        (Settings::new("https://engine.example?x", "a"), "url"),
        (Settings::new("https://engine.example", ""), "agent"),
        (both.clone().secret("hunter2\r\nX: y"), "secret"),
        (both.clone().routes(".other.example/{name}", "/{id}", "/{id}"), "fire_route"),
        (both.routes("/{name}", "/{firing}", "/{id}"), "read_route"),
    ] {
        let invalid = TriggerClient::new(settings).unwrap_err();
        assert!(invalid.key == key && !format!("{invalid:?}").contains("hunter2"), "{invalid}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_command_prints_any_firing_and_fails_on_anything_else() {
    let [parked, started, _, completed] = a_whole_run();
    let engine = StandIn::start([parked, started, completed, firing(422, "rejected"), reply(401, "no")]).await;
    let (folder, collector) = (Database::new(Engine::Sqlite, "").await, Collector::start().await);
    let triggers =
        format!("[triggers]\nurl = '{}'\nagent = 'reviewer'\nsecrets = {{ t = ['next', 'last'] }}", engine.url);
    let file = folder.write("cortex.toml", &format!("[database]\nurl = '${{UNSET_URL}}'\n{triggers}"));
    let trigger = |verb, arguments: &[&str]| {
        run(command(&["trigger", verb, "--config", &file]).args(arguments).envs(collector.env()))
    };
    let printed = |verb, arguments: &[&str]| {
        let outcome = trigger(verb, arguments);
        assert_eq!(outcome.code, Some(0), "{outcome:?}");
        serde_json::from_str::<Value>(&outcome.stdout).unwrap()
    };
    assert_eq!(
        printed("fire", &["t", "{\"n\": 0.10000000000000000001}", "--wait", "1m"])["approvals"][0]["toolCallId"],
        "c1"
    );
    assert_eq!(printed("answer", &["t", "f1", "c1", "--reject"]), json!({ "id": "f1", "outcome": "started" }));
    assert_eq!(printed("read", &["t", "f1"])["output"]["merged"], 9_007_199_254_740_993_i64);
    assert_eq!(printed("fire", &["t", "{}"])["outcome"], "rejected");
    for (verb, arguments, mentioning) in [
        ("fire", &["t", "{}"][..], "the engine answered 401"),
        ("fire", &["t", "{"], "the payload is not JSON"),
        ("fire", &["other", "{}"], "needs a url, an agent, and a secret"),
        ("answer", &["t", "f1", "c1"], "--approve|--reject"),
    ] {
        let outcome = trigger(verb, arguments);
        assert!(
            outcome.code != Some(0) && outcome.stdout.is_empty() && outcome.stderr.contains(mentioning),
            "{outcome:?}"
        );
    }
    let seen = engine.seen();
    assert_eq!(
        (seen.len(), seen[0].body.as_str(), seen[0].header("authorization")),
        (5, "{\"n\": 0.10000000000000000001}", Some("Bearer next"))
    );
    assert!(seen[0].line.ends_with("?wait=60") && seen[1].body.contains("\"approved\":false"));
    assert!(seen[0].header("traceparent").is_some() && collector.text().contains("fire trigger"));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_example_sees_a_run_through() {
    let engine = StandIn::start(a_whole_run()).await;
    let env = [("CORTEX_URL", engine.url.as_str()), ("CORTEX_AGENT", "reviewer"), ("TRIGGER_SECRET", SECRET)];
    assert_eq!(run(isolated(&example("review")).envs(env)).stdout, "approving merge\n{\"merged\":9007199254740993}\n");
}
