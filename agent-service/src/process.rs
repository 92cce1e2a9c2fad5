//! A child process as its parent sees it: a fresh folder, an empty environment, one channel, and nothing left behind.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{fmt, io};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout, Command};

use crate::channel::{MAX_LINE_BYTES, ReadyMessage};

const START_TIMEOUT: Duration = Duration::from_secs(10);

/// The command that starts a child.
pub struct Program {
    /// An absolute path, since the child has no `PATH` and another folder.
    pub path: PathBuf,
    /// Its arguments.
    pub arguments: Vec<String>,
}

pub(crate) struct Launcher {
    pub(crate) program: Program,
    pub(crate) allows_unconfined: bool,
}

pub(crate) enum NotStarted {
    Unconfined(String),
    Failed(io::Error),
}

pub(crate) struct Child {
    process: ProcessGroup,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    folder: Option<TempDir>,
    /// Why it is in no sandbox.
    pub(crate) unconfined: Option<String>,
}

/// The leader of a process group, which is killed when this is dropped.
struct ProcessGroup(tokio::process::Child);

impl Launcher {
    pub(crate) async fn launch(&self) -> Result<Child, NotStarted> {
        let mut child = self.spawn().map_err(NotStarted::Failed)?;
        let hello = tokio::time::timeout(START_TIMEOUT, child.receive()).await.unwrap_or_else(|late| Err(late.into()));
        let fault = match hello {
            Ok(ReadyMessage { unconfined: Some(cause) }) if !self.allows_unconfined => NotStarted::Unconfined(cause),
            Ok(ReadyMessage { unconfined }) => return Ok(Child { unconfined, ..child }),
            Err(error) => NotStarted::Failed(error),
        };
        child.end().await;
        Err(fault)
    }

    fn spawn(&self) -> io::Result<Child> {
        let (mut folder, mut command) = (tempfile::Builder::new(), Command::new(&self.program.path));
        #[cfg(unix)]
        {
            folder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
            command.process_group(0);
        }
        // The child can open no file, so it does as well without a folder where a container has no place for one.
        let folder = folder.prefix("cortex-agent-").tempdir().ok();
        command.args(&self.program.arguments).env_clear();
        command.current_dir(folder.as_ref().map_or(Path::new("/"), TempDir::path));
        let mut process =
            ProcessGroup(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?);
        let (input, output) = process.0.stdin.take().zip(process.0.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Child { process, input, output: BufReader::new(output), folder, unconfined: None })
    }
}

impl Child {
    pub(crate) async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.input.write_all((serde_json::to_string(message)? + "\n").as_bytes()).await
    }

    /// The error never quotes the line, which may hold a user's rows.
    pub(crate) async fn receive<Message: DeserializeOwned>(&mut self) -> io::Result<Message> {
        let mut line = Vec::new();
        (&mut self.output).take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut line).await?;
        match line.last() {
            Some(b'\n') => serde_json::from_slice(&line).map_err(|_| io::Error::other("it wrote what is no message")),
            _ if line.len() == MAX_LINE_BYTES => Err(io::Error::other("it wrote too long a message")),
            _ => Err(io::Error::other("it has ended")),
        }
    }

    /// Does `work` while the child waits for its outcome, unless the child dies or speaks out of turn first.
    pub(crate) async fn waits_for<T>(&mut self, work: impl Future<Output = T>) -> io::Result<T> {
        tokio::select! {
            biased;
            said = self.output.fill_buf() => {
                Err(io::Error::other(if said?.is_empty() { "it has ended" } else { "it spoke out of turn" }))
            }
            outcome = work => Ok(outcome),
        }
    }

    pub(crate) async fn end(mut self) {
        self.process.kill();
        if let Err(error) = self.process.0.wait().await.and(self.folder.map_or(Ok(()), TempDir::close)) {
            tracing::warn!(%error, "an agent's process left something behind");
        }
    }
}

impl ProcessGroup {
    /// Until the leader has been waited for, its id cannot go to another process. After that it has none.
    fn kill(&mut self) {
        #[cfg(unix)]
        if let Some(leader) = self.0.id().and_then(|id| rustix::process::Pid::from_raw(id.cast_signed())) {
            let _ = rustix::process::kill_process_group(leader, rustix::process::Signal::KILL);
        }
        let _ = self.0.start_kill();
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.kill();
    }
}

impl fmt::Display for NotStarted {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unconfined(cause) => write!(
                out,
                "agents do not start, because their sandbox cannot be enforced ({cause}); \
                 sandbox.allow_unconfined = true runs them without it"
            ),
            Self::Failed(error) => write!(out, "an agent's process cannot be started: {error}"),
        }
    }
}
