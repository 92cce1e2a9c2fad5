//! A run's process: what it can do, what is left of it, and that its parent believes nothing that it says.

use std::path::{Path, PathBuf};
use std::process::Command;

use cortex_host_agent_service::{AgentService, Program};
use cortex_host_config::{Document, Problems};
use cortex_host_proto::agent::v1::agent_service_client::AgentServiceClient;
use cortex_host_proto::agent::v1::{self as wire, Verdict, run_request::Step, run_response::Event};
use futures_util::{StreamExt, stream};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use serde_json::{Value, json};

use super::{Office, orchestrator};
use crate::mcp::rival;
use crate::support::Move::{Hang, Say};
use crate::support::{Engine, Host, Mcp, Page, Server, eventually, example, run, succeed};

/// Their folders in `/proc`.
fn children_of(server: &Server) -> Vec<PathBuf> {
    let parent = format!("PPid:\t{}\n", server.id());
    let all = std::fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().path());
    all.filter(|process| status(process).contains(&parent)).collect()
}

/// A server that is killed cannot remove its run's folder.
pub(super) fn kill_and_tidy(server: &mut Server) {
    let folder = children_of(server)[0].join("cwd").read_link().unwrap();
    server.kill();
    std::fs::remove_dir(folder).unwrap();
}

fn status(process: &Path) -> String {
    std::fs::read_to_string(process.join("status")).unwrap_or_default()
}

impl Office {
    /// The process and the folder of the run that is waiting for the model.
    async fn waiting_child(&self) -> (PathBuf, PathBuf) {
        eventually("the model is called", async || !self.model.heard().is_empty()).await;
        let child = children_of(&self.site.host.gateway).remove(0);
        (child.clone(), child.join("cwd").read_link().unwrap())
    }
}

#[test]
fn a_probe_can_neither_read_nor_run_nor_connect() {
    let (file, listener) =
        (tempfile::NamedTempFile::new().unwrap(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let printed = succeed(
        Command::new(example("probe")).arg(file.path()).args(["true", &listener.local_addr().unwrap().to_string()]),
    );
    let expected = "outside the sandbox it can: [\"read\", \"write\", \"run\", \"connect\", \"listen\"]\ninside the sandbox it can: []\n";
    assert_eq!(printed, expected);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_child_has_nothing_and_a_cancelled_run_leaves_nothing() {
    let office = Office::start(json!({})).await;
    let user = office.user(&Value::Null);
    office.model.will([Hang]);
    let inspect = async {
        let (child, folder) = office.waiting_child().await;
        assert!(["Seccomp:\t2", "NoNewPrivs:\t1", "Threads:\t1\n"].iter().all(|line| status(&child).contains(line)));
        assert_eq!(std::fs::read(child.join("environ")).unwrap(), b"");
        assert_eq!(folder.read_dir().unwrap().count(), 0);
        (child, folder)
    };
    let (child, folder) = tokio::select! { reply = user.delegate() => panic!("{reply:?}"), found = inspect => found };
    eventually("both have gone", async || !child.exists() && !folder.exists()).await;
    eventually("the ledger says so", async || office.ledger().await.html.contains(">cancelled<")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_older_clients_cancellation_counts_on_any_gateway_for_its_own_request_alone() {
    let office = Office::start(json!({})).await;
    let (user, other, twin) = (office.user(&Value::Null), office.user(&rival()), office.site.twin());
    let session = user.session(json!({})).await;
    office.model.will([Hang]);
    let params = json!({ "name": "delegate_to_clerk", "arguments": { "task": "Wait" } });
    let call = user.post(json!({ "jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": params }));
    let cancel = async |who: &Mcp<'_>, session: &str, id: u8| {
        let message = json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id } });
        assert_eq!(Page::of(who.post(message).header("Mcp-Session-Id", session)).await.status, 202);
    };
    let meanwhile = async {
        let (child, _) = office.waiting_child().await;
        for (who, session, id) in [(&other, &*session, 7), (&user, "another", 7), (&user, &session, 8)] {
            cancel(who, session, id).await;
        }
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        assert!(child.exists());
        cancel(&orchestrator(&twin, &user.token), &session, 7).await;
        eventually("it has gone", async || !child.exists()).await;
    };
    assert_eq!(tokio::join!(Page::of(call.header("Mcp-Session-Id", &session)), meanwhile).0.html, "");
    eventually("the ledger says so", async || office.ledger().await.html.contains(">cancelled<")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_crashed_child_fails_its_own_run_alone() {
    let office = Office::start(json!({})).await;
    let user = office.user(&Value::Null);
    office.model.will([Hang]);
    let crash = async {
        let (child, folder) = office.waiting_child().await;
        succeed(Command::new("sh").args(["-c", "kill -KILL $0"]).arg(child.file_name().unwrap()));
        folder
    };
    let (reply, folder) = tokio::join!(user.delegate(), crash);
    reply.assert_ended("failed", "process failed");
    office.model.will([Say("Done")]);
    assert!(!folder.exists() && user.delegate().await.answer() == "Done");
}

#[tokio::test(flavor = "multi_thread")]
async fn runs_are_bounded_for_each_user_and_in_all() {
    let limits =
        |config: String| config.replace("[agents]", "[sandbox]\nmax_runs = 2\n[agents]\nmax_runs_per_user = 1");
    let office = Office::with(Engine::Sqlite, json!({}), limits).await;
    let [one, two, three] = [Value::Null, rival(), json!({ "sub": "u9" })].map(|claims| office.user(&claims));
    office.model.will([Hang]);
    let more = async {
        eventually("both have begun", async || office.model.heard().len() == 2).await;
        assert!(one.delegate().await.tool_error().contains("as one user may, which is 1"));
        assert!(three.delegate().await.tool_error().contains("Too many agents are at work"));
    };
    tokio::select! { replies = async { tokio::join!(one.delegate(), two.delegate()) } => panic!("{replies:?}"), () = more => {} }
    office.model.will([Say("Done")]);
    eventually("the places are free", async || one.delegate().await.result()["isError"] == false).await;
}

/// Runs `start` on a thread whose children find no Landlock in the kernel.
fn without_landlock<T: Send>(start: impl FnOnce() -> T + Send) -> T {
    let confined = || {
        let (calls, missing) =
            ([(libc::SYS_landlock_create_ruleset, Vec::new())].into(), SeccompAction::Errno(libc::ENOSYS as u32));
        let filter =
            SeccompFilter::new(calls, SeccompAction::Allow, missing, std::env::consts::ARCH.try_into().unwrap());
        seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
        start()
    };
    std::thread::scope(|threads| threads.spawn(confined).join().unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn with_no_sandbox_nothing_runs_unless_the_operator_opts_out() {
    let office = Office::start(json!({})).await;
    let (site, token) = (&office.site, office.site.mint(&Value::Null));
    office.model.will([Say("Done")]);
    for mut role in [site.command(&["check"]), site.command(&["agents", "--listen", "127.0.0.1:0"])] {
        let refused = without_landlock(|| run(&mut role));
        assert!(refused.code == Some(1) && refused.stderr.contains("sandbox.allow_unconfined = true"), "{refused:?}");
    }
    let mut serve = site.command(&["serve"]);
    let host = Host::at(without_landlock(|| Server::start(&mut serve)));
    assert!(orchestrator(&host, &token).delegate().await.tool_error().contains("cannot be sandboxed"));
    assert!(office.model.heard().is_empty() && host.query("sites", "{}").await.status == 200);

    let config = std::fs::read_to_string(site.database.folder().join("serve.toml")).unwrap();
    site.database.write("serve.toml", &(config + "[sandbox]\nallow_unconfined = true"));
    host.gateway.logs("has been reloaded", 1).await;
    assert_eq!(orchestrator(&host, &token).delegate().await.answer(), "Done");
    assert!(host.gateway.output().contains("agents run with no sandbox"));
}

/// A run with a shell script for its process, whose every tool call fails. Gives the calls' count, and the verdict.
async fn run_with_child(script: &str) -> (usize, Verdict) {
    let model = crate::support::Model::start().await;
    let config = format!("[model]\nprovider = 'openai'\nbase_url = '{}'\ndefault = 'any'", model.url);
    let script = format!(r#"say() {{ printf '%s\n' "$1"; read -r heard; }}; say '{{"unconfined": null}}'; {script}"#);
    let child = Program { path: "/bin/sh".into(), arguments: vec!["-c".to_owned(), script] };
    let service = AgentService::configure(
        &Document::parse(Path::new("a.toml"), &config).unwrap(),
        child,
        &mut Problems::default(),
    );
    let guardrails = Some(wire::Guardrails { grounded_in_tools: true, max_tool_calls: 2, ..Default::default() });
    let start = wire::Start { handle: "own".to_owned(), guardrails, timeout_ms: 60_000, ..Default::default() };
    let failures = stream::repeat(Step::ToolResult(wire::ToolResult { text: String::new(), is_error: true })).take(10);
    let steps = stream::iter([Step::Start(start)]).chain(failures).map(|step| wire::RunRequest { step: Some(step) });
    let events = AgentServiceClient::new(service.into_routes(None)).run(steps).await.unwrap().into_inner();
    let mut events: Vec<_> = events.map(|response| response.unwrap().event.unwrap()).collect().await;
    let Some(Event::Outcome(outcome)) = events.pop() else { panic!("{events:?}") };
    (events.len(), outcome.verdict())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_parent_enforces_the_guardrails_on_a_child_that_ignores_them() {
    let for_ever = |handle: &str, method: &str, params: Value| {
        format!("while say '{}'; do :; done", json!({ "handle": handle, "method": method, "params": params }))
    };
    let call = json!({ "name": "any", "arguments": "{}" });
    assert_eq!(run_with_child(&for_ever("own", "tools/call", call.clone())).await, (2, Verdict::ToolLimit));
    assert_eq!(run_with_child(&for_ever("other", "tools/call", call)).await, (0, Verdict::Failed));
    assert_eq!(run_with_child(&for_ever("own", "run/answer", json!({ "text": "x" }))).await, (0, Verdict::Ungrounded));

    let id = tempfile::NamedTempFile::new().unwrap();
    let with_offspring = format!("sleep 100 & printf $! > {}; say nonsense", id.path().display());
    assert_eq!(run_with_child(&with_offspring).await, (0, Verdict::Failed));
    let offspring = Path::new("/proc").join(std::fs::read_to_string(id).unwrap());
    eventually("its whole group is dead", async || !status(&offspring).contains("sleeping")).await;
}
