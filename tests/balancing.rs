//! A gateway over several workers that die, freeze, arrive and leave.
#![cfg(unix)]

use std::cell::Cell;

use crate::cancellation::{SCHEMA, SLOW, is_running};
use crate::support::{Database, Engine, GATEWAY, Host, Names, Server, command, eventually};

/// Its `max_rows` tells which worker answered.
fn worker(database: &Database, settings: &str, listen: &str, number: usize) -> Server {
    let datasets =
        format!("{settings}\n[datasets]\nparent.public = true\nchild = {{ public = true, max_rows = {number} }}");
    let file = database.write(&format!("worker{number}.toml"), &database.configured(&datasets));
    Server::start(&mut command(&["worker", "--config", &file, "--listen", listen]))
}

fn gateway(database: &Database, workers: &[&Server]) -> Host {
    let endpoints: Vec<_> = workers.iter().map(|worker| format!("http://{}", worker.address)).collect();
    Host::serving(database, &format!("{GATEWAY}[query_service]\nendpoints = {endpoints:?}"))
}

async fn answering_worker(host: &Host) -> usize {
    host.query("child", "{}").await.rows().as_array().unwrap().len()
}

async fn comes_to_answer(host: &Host, number: usize) {
    eventually(&format!("worker {number} answers"), async || answering_worker(host).await == number).await;
}

/// Every query of four callers must be answered while `events` goes on.
async fn under_load(host: &Host, events: impl Future<Output = ()>) {
    let is_over = Cell::new(false);
    let caller = async || {
        while !is_over.get() {
            answering_worker(host).await;
        }
    };
    tokio::join!(caller(), caller(), caller(), caller(), async {
        events.await;
        is_over.set(true);
    });
}

#[tokio::test]
async fn no_query_fails_while_one_worker_is_healthy() {
    let database = Database::new(Engine::Sqlite, SCHEMA).await;
    let (first, mut second) = (worker(&database, "", "127.0.0.1:0", 1), worker(&database, "", "127.0.0.1:0", 2));
    let host = gateway(&database, &[&first, &second]);
    let mut replacements = Vec::new();
    under_load(&host, async {
        comes_to_answer(&host, 1).await;
        first.signal("STOP");
        host.gateway.logs("a worker is silent", 1).await;
        first.signal("CONT");
        comes_to_answer(&host, 1).await;

        assert!(second.terminate().await && !second.output().contains("still in progress"));
        replacements.push(worker(&database, "", &second.address, 3));
        comes_to_answer(&host, 3).await;

        first.signal("KILL");
        for times in 1..=10 {
            host.gateway.signal("HUP");
            host.gateway.logs("has been reloaded", times).await;
        }
        for _ in 0..20 {
            assert_eq!(answering_worker(&host).await, 3);
        }
        replacements.push(worker(&database, "", &first.address, 4));
        comes_to_answer(&host, 4).await;
    })
    .await;
}

#[tokio::test]
async fn with_only_a_frozen_worker_the_answer_is_503() {
    let database = Database::new(Engine::Sqlite, SCHEMA).await;
    let only = worker(&database, "", "127.0.0.1:0", 1);
    let host = gateway(&database, &[&only]);
    comes_to_answer(&host, 1).await;
    only.signal("STOP");
    host.query("parent", "{}").await.assert_refused(503, "unavailable");
    host.gateway.logs("a worker is silent", 1).await;
    // These are refused without trying the worker. An outage is logged only now and then.
    eventually("the cause is logged", async || {
        host.query("parent", "{}").await.assert_refused(503, "unavailable");
        host.gateway.output().contains("none that has one answers")
    })
    .await;
    assert_eq!(host.gateway.output().matches("none that has one answers").count(), 1);
    only.signal("CONT");
    eventually("it is back", async || host.query("parent", "{}").await.status == 200).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs"]
async fn a_busy_worker_is_passed_over_and_its_query_outlives_it() {
    let database = Database::new(Engine::Postgres, SCHEMA).await;
    let settings = "max_connections = 1\nmax_queued = 0\nquery_timeout = '1h'";
    let workers = [1, 2].map(|number| worker(&database, settings, "127.0.0.1:0", number));
    let host = gateway(&database, &[&workers[0], &workers[1]]);
    host.gateway.logs("a worker is serving", 2).await;
    let slow = tokio::spawn(host.request("parent", SLOW).send());
    eventually("the slow query runs", async || is_running(&database, Engine::Postgres).await).await;
    let idle = answering_worker(&host).await;
    for _ in 0..10 {
        assert_eq!(answering_worker(&host).await, idle);
    }
    workers[2 - idle].signal("KILL");
    let sessions = "SELECT count(*) FROM pg_stat_activity WHERE state = 'active' AND query LIKE '%LEFT' || ' JOIN%' AND backend_type = 'client backend'";
    let running =
        async || sqlx::query_scalar::<_, i64>(sessions).fetch_one(&mut database.postgres().await).await.unwrap();
    eventually("the other runs it too", async || running().await == 2).await;
    assert!(!slow.is_finished());
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs"]
async fn a_worker_whose_database_is_down_is_passed_over() {
    let (replica, other) = (Database::new(Engine::Postgres, SCHEMA).await, Database::new(Engine::Sqlite, SCHEMA).await);
    let workers = [worker(&replica, "", "127.0.0.1:0", 1), worker(&other, "", "127.0.0.1:0", 2)];
    let host = gateway(&other, &[&workers[0], &workers[1]]);
    under_load(&host, async {
        comes_to_answer(&host, 1).await;
        replica.server().stop();
        host.gateway.logs("a worker is not serving", 1).await;
        replica.server().start();
        comes_to_answer(&host, 1).await;
    })
    .await;
}

#[tokio::test]
async fn a_query_that_one_worker_turns_away_goes_to_another() {
    let database = Database::new(Engine::Sqlite, SCHEMA).await;
    let workers = [1, 2].map(|number| {
        worker(&database, "max_connections = 1\nmax_queued = 0\nquery_timeout = '1h'", "127.0.0.1:0", number)
    });
    let (other, host) = (gateway(&database, &[&workers[0]]), gateway(&database, &[&workers[0], &workers[1]]));
    let mut slow: tokio::task::JoinSet<_> =
        [(); 2].map(|()| other.request("parent", SLOW).send()).into_iter().collect();
    assert_eq!(slow.join_next().await.unwrap().unwrap().unwrap().status(), 503);
    host.gateway.logs("a worker is serving", 2).await;
    for _ in 0..6 {
        assert_eq!(answering_worker(&host).await, 2);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs"]
async fn a_full_pool_does_not_hide_a_database_that_takes_no_more() {
    let database = Database::new(Engine::Postgres, SCHEMA).await.for_a_reader().await;
    let only = worker(&database, "max_connections = 1\nquery_timeout = '1h'", "127.0.0.1:0", 1);
    let host = gateway(&database, &[&only]);
    comes_to_answer(&host, 1).await;
    host.gateway.logs("a worker is serving", 1).await;
    database.execute("ALTER ROLE reader NOLOGIN").await;
    let _slow = tokio::spawn(host.request("parent", SLOW).send());
    host.gateway.logs("a worker is not serving", 1).await;
    database.execute("ALTER ROLE reader LOGIN").await;
    host.gateway.logs("a worker is serving", 2).await;
}

#[tokio::test]
#[ignore = "needs nss_wrapper"]
async fn the_workers_name_is_looked_up_again() {
    let (database, mut names) = (Database::new(Engine::Sqlite, SCHEMA).await, Names::new());
    let _workers =
        [1, 2].map(|number| worker(&database, "", &format!("{}:50051", names.address(number)), number.into()));
    names.set(&[("query", 1)]);
    let file = database.write("serve.toml", &format!("{GATEWAY}[query_service]\nendpoints = ['http://query:50051']"));
    let host = Host::at(Server::start(names.give_to(&mut command(&["serve", "--config", &file]))));
    under_load(&host, async {
        names.set(&[("query", 1), ("query", 2)]);
        comes_to_answer(&host, 2).await;
        comes_to_answer(&host, 1).await;
        names.set(&[("query", 2)]);
        let mut in_a_row = 0;
        eventually("the first is no longer called", async || {
            in_a_row = if answering_worker(&host).await == 2 { in_a_row + 1 } else { 0 };
            in_a_row == 30
        })
        .await;
    })
    .await;
}
