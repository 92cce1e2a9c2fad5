//! Reads the configuration again on SIGHUP or when its files change. A broken one leaves the last good one serving.

use std::path::{Path, PathBuf};
use std::time::Duration;

use cortex_host_config::Files;
use cortex_host_telemetry::{Counter, Gauge, GaugeGuard};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep};

use crate::configuration::Configuration;

/// A file counts as changed once two looks in a row agree, since a tool may write it in several goes.
const LOOK_INTERVAL: Duration = Duration::from_millis(300);

/// A configuration may fail only because the database is down, or is yet to be migrated.
const RETRY_INTERVAL: Duration = Duration::from_secs(10);

static REFUSALS: Counter = Counter::named("cortex.config.reloads_refused");
static STALE: Gauge = Gauge::named("cortex.config.stale");

/// Holds what `build` makes of the configuration. Calls in progress keep what they began with.
pub(crate) struct Reloading<T, Build> {
    path: PathBuf,
    build: Build,
    files: Files,
    current: watch::Sender<T>,
    /// Why the files are not what is being served, while that is so.
    refusal: watch::Sender<Option<String>>,
    hangups: mpsc::Receiver<()>,
}

impl<T, Build: AsyncFn(Configuration) -> anyhow::Result<T>> Reloading<T, Build> {
    pub(crate) async fn start(
        path: &Path,
        refusal: watch::Sender<Option<String>>,
        build: Build,
    ) -> anyhow::Result<Self> {
        let (hangups, files) = (watch_hangups()?, Files::default());
        let current = watch::Sender::new(build(Configuration::load_through(path, &files)?).await?);
        Ok(Self { path: path.to_owned(), build, files, current, refusal, hangups })
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<T> {
        self.current.subscribe()
    }

    /// Reloads for as long as `server` runs.
    pub(crate) async fn alongside<Ended>(self, server: impl Future<Output = Ended>) -> Ended {
        tokio::select! {
            ended = server => ended,
            never = self.follow() => match never {},
        }
    }

    async fn follow(mut self) -> std::convert::Infallible {
        let mut last_look = self.files.as_read();
        let mut refused: Option<(Instant, GaugeGuard)> = None;
        let (mut is_asked, mut awaited) = (false, None);
        loop {
            is_asked |= tokio::select! {
                Some(()) = self.hangups.recv() => true,
                () = sleep(LOOK_INTERVAL) => false,
            };
            let look = self.files.as_now();
            let is_steady = std::mem::replace(&mut last_look, look.clone()) == look;
            let is_news = is_asked || (is_steady && look != self.files.as_read());
            let is_retry = is_steady && refused.as_ref().is_some_and(|(at, _)| at.elapsed() > RETRY_INTERVAL);
            if !is_news && !is_retry {
                continue;
            }
            let awaited_before = std::mem::replace(&mut awaited, self.files.being_written());
            if let Some(file) = &awaited {
                if awaited != awaited_before {
                    tracing::info!("{} is still open for writing, and will be read once it is closed", file.display());
                }
                continue;
            }
            (self.files, is_asked) = (Files::impatient(), false);
            let built = async { (self.build)(Configuration::load_through(&self.path, &self.files)?).await }.await;
            match built.map_err(|error| format!("{error:#}")) {
                Ok(_) if self.files.as_now() != self.files.as_read() => {}
                Ok(built) => {
                    self.current.send_replace(built);
                    self.refusal.send_replace(None);
                    refused = None;
                    tracing::info!("the configuration has been reloaded");
                }
                Err(cause) => {
                    let before = self.refusal.send_replace(Some(cause.clone()));
                    if is_news || before.as_ref() != Some(&cause) {
                        tracing::error!("the new configuration is refused, so the last good one stays:\n{cause}");
                        REFUSALS.add(1);
                    }
                    refused = Some((Instant::now(), refused.map_or_else(|| STALE.hold(1, &[]), |(_, stale)| stale)));
                }
            }
        }
    }
}

fn watch_hangups() -> std::io::Result<mpsc::Receiver<()>> {
    let (_hang_up, hangups) = mpsc::channel(1);
    #[cfg(unix)]
    {
        let mut signal = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup())?;
        tokio::spawn(async move { while signal.recv().await.is_some() && _hang_up.send(()).await.is_ok() {} });
    }
    Ok(hangups)
}
