//! Runs statements on pooled connections, and stops them in the database when nobody waits for them any more.
//!
//! Dropping a driver's future stops nothing in the database. So each statement runs in a task of its own, which
//! outlives its caller long enough to interrupt the statement and to hand the connection back clean.
//!
//! sqlx's own pool is not used because it pings every connection that it takes back, which costs a round trip.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use cortex_host_telemetry::{Gauge, GaugeGuard};
use deadpool::managed::{self, Metrics, Object, PoolError, QueueMode, RecycleError, RecycleResult};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until, timeout};

use super::RunError;
use crate::answer::Answer;
use crate::sql::Statement;

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// An interrupt that arrives between two steps of a statement is lost, so it is repeated.
const INTERRUPT_INTERVAL: Duration = Duration::from_millis(100);
const INTERRUPT_TIMEOUT: Duration = Duration::from_secs(5);

/// Firewalls silently drop connections that have been idle for a few minutes.
const MAX_IDLE: Duration = Duration::from_secs(180);

static CONNECTIONS: Gauge = Gauge::named("db.client.connection.count");
static LIMIT: Gauge = Gauge::named("db.client.connection.limit");
const IDLE: &[(&str, &str)] = &[("db.client.connection.state", "idle")];
const USED: &[(&str, &str)] = &[("db.client.connection.state", "used")];

/// An engine's connections.
pub(crate) trait Driver: Send + Sync + 'static {
    type Connection: Send;
    /// Why connecting or interrupting failed. It is only logged.
    type Error: std::fmt::Display + Send;
    /// What it takes to interrupt a connection while that is in use.
    type Handle: Send + Sync;

    /// The engine's name in OpenTelemetry's conventions.
    fn system(&self) -> &'static str;

    /// A quick statement whose one column of text changes when the schema does.
    fn schema_version(&self) -> Statement;

    fn connect(&self) -> impl Future<Output = Result<(Self::Connection, Self::Handle), Self::Error>> + Send;

    fn fetch(
        &self,
        connection: &mut Self::Connection,
        handle: &Self::Handle,
        statement: &Statement,
        answer: &mut Answer,
    ) -> impl Future<Output = Result<(), RunError>> + Send;

    fn interrupt(&self, handle: &Self::Handle) -> impl Future<Output = Result<Interruption, Self::Error>> + Send;
}

pub(crate) enum Interruption {
    Sent,
    /// The statement cannot be reached from outside. The server stops it once its connection is closed.
    ByClosing,
}

/// A [`Pool`] of any driver.
#[tonic::async_trait]
pub(super) trait AnyPool: Send + Sync {
    fn system(&self) -> &'static str;
    fn schema_version(&self) -> Statement;
    fn is_fully_busy(&self) -> bool;
    async fn run(&self, statement: Statement, answer: Answer, timeout: Duration) -> Result<Answer, RunError>;
    async fn ping(&self, timeout: Duration) -> Result<(), RunError>;
}

pub(super) struct Pool<D: Driver> {
    main: managed::Pool<Connector<D>>,
    /// One connection, opened only to tell a busy database from a frozen one while all the others are in use.
    spare: managed::Pool<Connector<D>>,
    _limit: GaugeGuard,
}

struct Connector<D>(Arc<D>);

type Reply = oneshot::Sender<Result<Answer, RunError>>;

impl<D: Driver> managed::Manager for Connector<D> {
    type Type = ((D::Connection, D::Handle), GaugeGuard);
    type Error = RunError;

    async fn create(&self) -> Result<Self::Type, RunError> {
        let connected = timeout(CONNECT_TIMEOUT, self.0.connect())
            .await
            .map_err(|_| RunError::Unreachable("connecting timed out".to_owned()))?;
        let connected = connected.map_err(|error| RunError::Unreachable(error.to_string()))?;
        Ok((connected, CONNECTIONS.hold(1, IDLE)))
    }

    async fn recycle(&self, _: &mut Self::Type, metrics: &Metrics) -> RecycleResult<RunError> {
        if metrics.last_used() > MAX_IDLE { Err(RecycleError::message("idle for too long")) } else { Ok(()) }
    }
}

impl<D: Driver> Pool<D> {
    pub(super) fn new(driver: D, size: usize) -> Result<Self, String> {
        let driver = Arc::new(driver);
        let of_size = |size| {
            // The connection used last has the most statements prepared.
            let builder =
                managed::Pool::builder(Connector(Arc::clone(&driver))).max_size(size).queue_mode(QueueMode::Lifo);
            builder.build().map_err(|error| error.to_string())
        };
        Ok(Self { main: of_size(size)?, spare: of_size(1)?, _limit: LIMIT.hold(size as i64, &[]) })
    }
}

#[tonic::async_trait]
impl<D: Driver> AnyPool for Pool<D> {
    fn system(&self) -> &'static str {
        self.main.manager().0.system()
    }

    fn schema_version(&self) -> Statement {
        self.main.manager().0.schema_version()
    }

    fn is_fully_busy(&self) -> bool {
        let status = self.main.status();
        status.size == status.max_size && status.available == 0
    }

    async fn run(&self, statement: Statement, answer: Answer, timeout: Duration) -> Result<Answer, RunError> {
        run_on(&self.main, statement, answer, timeout).await
    }

    async fn ping(&self, timeout: Duration) -> Result<(), RunError> {
        let pool = if self.is_fully_busy() { &self.spare } else { &self.main };
        run_on(pool, Statement::of("SELECT 1"), Answer::without_rows(), timeout).await.map(drop)
    }
}

async fn run_on<D: Driver>(
    pool: &managed::Pool<Connector<D>>,
    statement: Statement,
    answer: Answer,
    timeout: Duration,
) -> Result<Answer, RunError> {
    let (reply, outcome) = oneshot::channel();
    tokio::spawn(supervise(pool.clone(), statement, answer, Instant::now() + timeout, reply));
    outcome.await.unwrap_or_else(|_| Err(RunError::Other("the statement's task ended early".to_owned())))
}

async fn supervise<D: Driver>(
    pool: managed::Pool<Connector<D>>,
    statement: Statement,
    mut answer: Answer,
    deadline: Instant,
    mut reply: Reply,
) {
    let driver = &*pool.manager().0;
    let mut may_retry = true;
    let outcome = loop {
        let mut lease = match unless_abandoned(pin!(pool.get()), deadline, &mut reply).await {
            Some(Ok(lease)) => lease,
            Some(Err(PoolError::Backend(error))) => break Err(error),
            Some(Err(error)) => break Err(RunError::Other(error.to_string())),
            None => break Err(RunError::Timeout),
        };
        let was_idle = Object::metrics(&lease).recycle_count > 0;
        let _in_use = [CONNECTIONS.hold(1, USED), CONNECTIONS.hold(-1, IDLE)];
        let (connection, handle) = &mut lease.0;
        let mut fetch = Box::pin(driver.fetch(connection, handle, &statement, &mut answer));
        let Some(fetched) = unless_abandoned(fetch.as_mut(), deadline, &mut reply).await else {
            let _ = reply.send(Err(RunError::Timeout));
            let is_clean = timeout(INTERRUPT_TIMEOUT, stop(driver, handle, fetch)).await.unwrap_or_else(|_| {
                tracing::warn!("a statement did not stop when asked, so its connection is closed");
                false
            });
            if !is_clean {
                drop(Object::take(lease));
            }
            return;
        };
        drop(fetch);
        match fetched {
            Ok(()) => break Ok(answer),
            Err(RunError::TooLarge) => {
                let _ = reply.send(Err(RunError::TooLarge));
                // The rest of the rows are still on their way, so the connection cannot be used again.
                let _ = timeout(INTERRUPT_TIMEOUT, driver.interrupt(handle)).await;
                return drop(Object::take(lease));
            }
            Err(error @ RunError::Unreachable(_)) => {
                drop(Object::take(lease));
                // The database may have restarted, which kills every idle connection. Reading again does no harm.
                pool.retain(|_, _| false);
                if !(was_idle && answer.row_count() == 0 && std::mem::take(&mut may_retry)) {
                    break Err(error);
                }
            }
            Err(error) => break Err(error),
        }
    };
    let _ = reply.send(outcome);
}

/// `None` if the deadline passes or the caller goes first.
async fn unless_abandoned<T>(
    work: Pin<&mut impl Future<Output = T>>,
    deadline: Instant,
    reply: &mut Reply,
) -> Option<T> {
    tokio::select! {
        biased;
        () = reply.closed() => None,
        done = work => Some(done),
        () = sleep_until(deadline) => None,
    }
}

/// Interrupts until the statement ends, and says whether its connection may be used again.
///
/// The connection stays out of the pool meanwhile, so an interrupt can never reach someone else's statement.
async fn stop<D: Driver>(
    driver: &D,
    handle: &D::Handle,
    mut fetch: impl Future<Output = Result<(), RunError>> + Unpin,
) -> bool {
    loop {
        match driver.interrupt(handle).await {
            Ok(Interruption::Sent) => {}
            Ok(Interruption::ByClosing) => return false,
            Err(error) => {
                tracing::warn!(%error, "a statement could not be interrupted");
                return false;
            }
        }
        if let Ok(ended) = timeout(INTERRUPT_INTERVAL, &mut fetch).await {
            return !matches!(ended, Err(RunError::TooLarge | RunError::Unreachable(_)));
        }
    }
}
