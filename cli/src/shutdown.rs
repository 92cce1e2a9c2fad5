//! Stops a server on SIGTERM or Ctrl-C, letting the calls in progress finish.

use std::pin::{Pin, pin};
use std::time::Duration;

use tokio::sync::oneshot;

const DRAIN_LIMIT: Duration = Duration::from_secs(25);

/// Ready when the server should take no more calls.
pub(crate) type Stop = Pin<Box<dyn Future<Output = ()> + Send>>;

/// `start` is called once the signals are being watched, so it may announce that the server is up.
pub(crate) async fn run_until_signal<Server, E>(start: impl FnOnce(Stop) -> Server) -> anyhow::Result<()>
where
    Server: Future<Output = Result<(), E>>,
    anyhow::Error: From<E>,
{
    let mut signalled = watch_signals()?;
    let (stop, stopping) = oneshot::channel::<()>();
    let mut server = pin!(start(Box::pin(async move { stopping.await.unwrap_or(()) })));
    tokio::select! {
        ended = &mut server => return Ok(ended?),
        () = signalled() => drop(stop),
    }
    tokio::select! {
        ended = server => ended?,
        _ = tokio::time::timeout(DRAIN_LIMIT, signalled()) => tracing::warn!("stopping with calls still in progress"),
    }
    Ok(())
}

#[cfg(unix)]
fn watch_signals() -> std::io::Result<impl AsyncFnMut()> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move || {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(windows)]
fn watch_signals() -> std::io::Result<impl AsyncFnMut()> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move || interrupt.recv().await.unwrap_or(()))
}
