//! The `cortex-host` binary, and the tool services, as child processes.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, mpsc};

use super::PATIENCE;

pub(crate) fn command(arguments: &[&str]) -> Command {
    let mut command = isolated(env!("CARGO_BIN_EXE_cortex-host"));
    command.args(arguments);
    command
}

/// A program that is deaf to the telemetry, AWS and model settings of whoever runs the tests, and asks no instance for any.
pub(crate) fn isolated(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env("NO_PROXY", "127.0.0.1").env_remove("RUST_LOG").stdin(Stdio::null());
    for (name, _) in std::env::vars()
        .filter(|(name, _)| ["OTEL_", "AWS_", "ANTHROPIC_", "OPENAI_"].iter().any(|start| name.starts_with(start)))
    {
        command.env_remove(name);
    }
    command.env("AWS_EC2_METADATA_DISABLED", "true");
    command.envs(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"].map(|name| (name, "/dev/null")));
    command
}

/// The path of one of the workspace's examples, built if need be.
pub(crate) fn example(name: &str) -> String {
    let arguments = ["build", "--workspace", "--message-format=json", "--example", name];
    let built = run(Command::new(env!("CARGO")).args(arguments).current_dir(super::repository()));
    let executable =
        |line| Some(serde_json::from_str::<serde_json::Value>(line).ok()?["executable"].as_str()?.to_owned());
    built.stdout.lines().find_map(executable).unwrap_or_else(|| panic!("{}", built.stderr))
}

#[derive(Debug)]
pub(crate) struct Outcome {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

pub(crate) fn run(command: &mut Command) -> Outcome {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Outcome { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

/// A running server, killed when dropped.
pub(crate) struct Server {
    child: Child,
    pub(crate) address: String,
    output: Arc<Mutex<String>>,
}

impl Server {
    /// Returns once the server has said where it listens.
    pub(crate) fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let output = Arc::new(Mutex::new(String::new()));
        let (announce, announced) = mpsc::channel();
        let streams: [Box<dyn Read + Send>; 2] =
            [Box::new(child.stdout.take().unwrap()), Box::new(child.stderr.take().unwrap())];
        for stream in streams {
            let (output, announce) = (Arc::clone(&output), announce.clone());
            std::thread::spawn(move || {
                for line in BufReader::new(stream).lines().map_while(Result::ok) {
                    output.lock().unwrap().push_str(&format!("{line}\n"));
                    if let Some((_, rest)) = ["listens on ", "listening on ", "shop is at http://"]
                        .iter()
                        .find_map(|words| line.split_once(words))
                    {
                        let _ = announce.send(rest.split(". ").next().unwrap().trim_end_matches(['"', '}']).to_owned());
                    }
                }
            });
        }
        drop(announce);
        let mut server = Self { child, address: String::new(), output };
        server.address = announced.recv_timeout(PATIENCE).unwrap_or_else(|_| panic!("no start: {}", server.output()));
        server
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    /// All that it has printed and logged.
    pub(crate) fn output(&self) -> String {
        self.output.lock().unwrap().clone()
    }

    #[cfg(unix)]
    pub(crate) fn signal(&self, name: &str) {
        Command::new("sh").args(["-c", "kill -$0 $1", name, &self.child.id().to_string()]).status().unwrap();
    }

    /// Waits until it has logged these words this many times.
    pub(crate) async fn logs(&self, words: &str, times: usize) {
        super::eventually(&format!("it logs {words:?}"), async || self.output().matches(words).count() >= times).await;
    }

    pub(crate) fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Sends SIGTERM, and says whether it then exited cleanly.
    #[cfg(unix)]
    pub(crate) async fn terminate(&mut self) -> bool {
        self.signal("TERM");
        self.exits_cleanly().await
    }

    #[cfg(unix)]
    pub(crate) async fn exits_cleanly(&mut self) -> bool {
        super::eventually("the server exits", async || self.child.try_wait().unwrap().is_some()).await;
        self.child.wait().unwrap().success()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
