//! What the tests share. Each test starts its own processes, on loopback ports that the system picks.

mod browser;
mod certificates;
mod collector;
mod database;
mod host;
mod mcp;
#[cfg(target_os = "linux")]
mod model;
mod mysql;
#[cfg(unix)]
mod names;
mod peers;
mod postgres;
mod process;
#[cfg(target_os = "linux")]
mod provider_rules;
mod scripted;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub(crate) use self::browser::{Browser, Page};
pub(crate) use self::certificates::Authority;
pub(crate) use self::collector::Collector;
pub(crate) use self::database::{Database, Engine};
pub(crate) use self::host::{GATEWAY, Host, Reply, SECRET, Topology, WORKER_KEY, default_claims, sign, token};
pub(crate) use self::mcp::Mcp;
#[cfg(target_os = "linux")]
pub(crate) use self::model::{Heard, Model, Move};
pub(crate) use self::mysql::MySqlServer;
#[cfg(unix)]
pub(crate) use self::names::Names;
pub(crate) use self::peers::{node, python, succeed};
pub(crate) use self::process::{Outcome, Server, command, example, isolated, run};
pub(crate) use self::scripted::Scripted;

/// Only a hung test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// Makes a test of `async fn name(Engine)` for each engine.
macro_rules! on_each_engine {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[tokio::test]
            async fn sqlite() {
                super::$name(crate::support::Engine::Sqlite).await;
            }

            crate::support::test_on!($name: Postgres postgres, MySql mysql, MariaDb mariadb);
        }
    )+};
}

/// Likewise for the engines that have a server.
macro_rules! on_each_server {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            crate::support::test_on!($name: Postgres postgres, MySql mysql, MariaDb mariadb);
        }
    )+};
}

/// Likewise for MySQL and MariaDB.
macro_rules! on_each_mysql {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            crate::support::test_on!($name: MySql mysql, MariaDb mariadb);
        }
    )+};
}

macro_rules! test_on {
    ($name:ident: $($engine:ident $test:ident),+) => {$(
        #[tokio::test]
        #[ignore = "needs this database's server programs"]
        async fn $test() {
            super::$name(crate::support::Engine::$engine).await;
        }
    )+};
}
pub(crate) use {on_each_engine, on_each_mysql, on_each_server, test_on};

pub(crate) fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub(crate) fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

pub(crate) fn fixture(name: &str) -> String {
    std::fs::read_to_string(repository().join("fixtures").join(name)).unwrap()
}

pub(crate) fn assert_snapshot(name: &str, text: &str) {
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path(repository().join("fixtures/snapshots"));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.bind(|| insta::assert_snapshot!(name, text));
}

pub(crate) async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    while !holds().await {
        assert!(start.elapsed() < PATIENCE, "it never came about that {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Serves `router` until the test ends, and gives its URL.
pub(crate) async fn mock_server(router: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, router).await });
    url
}
