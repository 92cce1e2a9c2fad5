//! Keeps a worker for each address that the workers' names have now.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use cortex_host_config::Keys;
use futures_util::future::join_all;
use tokio::sync::watch;

use super::worker::{Worker, WorkerSet};
use crate::upstream::transport::Target;

const LOOK_UP_INTERVAL: Duration = Duration::from_secs(2);

/// Ends when no gateway holds these workers any more.
pub(super) async fn follow(targets: Vec<Target>, keys: Option<Keys>, publish: watch::Sender<WorkerSet>) {
    let all = std::sync::Mutex::new(vec![None; targets.len()]);
    // Each name has its own loop, so one whose look-ups hang holds up no other.
    let loops = targets.iter().enumerate().map(async |(index, target)| {
        let (mut known, mut is_failing) = (BTreeMap::new(), false);
        loop {
            match look_up(target, keys.as_ref(), &known).await {
                Ok(found) => (known, is_failing) = (found, false),
                // The last addresses stay, since it may be only the name server that is down.
                Err(_) if is_failing => {}
                Err(cause) => {
                    tracing::warn!(name = target.host(), cause, "the workers' name cannot be looked up");
                    is_failing = true;
                }
            }
            if let Ok(mut all) = all.lock() {
                all[index] = Some(known.values().cloned().collect::<Vec<_>>());
                let is_complete = all.iter().all(Option::is_some);
                publish.send_replace(WorkerSet { all: all.iter().flatten().flatten().cloned().collect(), is_complete });
            }
            tokio::time::sleep(LOOK_UP_INTERVAL).await;
        }
    });
    tokio::select! {
        _ = join_all(loops) => {}
        () = publish.closed() => {}
    }
}

type Known = BTreeMap<SocketAddr, Arc<Worker>>;

async fn look_up(target: &Target, keys: Option<&Keys>, known: &Known) -> Result<Known, String> {
    let addresses = tokio::net::lookup_host((target.host(), target.port())).await.map_err(|error| error.to_string())?;
    let worker = |address| known.get(&address).cloned().map_or_else(|| Worker::at(address, target, keys), Ok);
    addresses.map(|address| Ok((address, worker(address)?))).collect()
}
