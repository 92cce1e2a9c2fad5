//! Properties of random valid queries over random rows. Set `CORTEX_TEST_SEED` to try others.

mod generator;
mod rows;

use fastrand::Rng;
use serde_json::Value;

use crate::support::{Database, Engine, Host, Topology, fixture, on_each_engine, on_each_server};

on_each_engine!(hidden_rows_change_nothing);
on_each_server!(agrees_with_sqlite);

const QUERIES: usize = 400;

fn seed() -> u64 {
    std::env::var("CORTEX_TEST_SEED").map_or(1, |seed| seed.parse().unwrap())
}

async fn start(engine: Engine, with_hidden_rows: bool, zone_offsets: &str) -> (Database, Host) {
    let (visible, hidden) = rows::generate(&mut Rng::with_seed(seed()));
    // Keys dangle when the hidden rows are left out, so they are not enforced.
    let (unchecked, analyze) = match engine {
        Engine::Sqlite => ("PRAGMA foreign_keys = OFF;", "ANALYZE"),
        Engine::Postgres => ("SET session_replication_role = replica;", "ANALYZE"),
        Engine::MySql | Engine::MariaDb => {
            ("SET foreign_key_checks = 0;", "ANALYZE TABLE site, job, part, skill, job_skill")
        }
    };
    let sql =
        [unchecked, &fixture("schema.sql"), &visible, if with_hidden_rows { &hidden } else { "" }, analyze].concat();
    let database = Database::new(engine, &sql).await;
    let host = Host::start(
        &database,
        &format!("zone_offsets = {zone_offsets:?}\n{}", fixture("cortex.toml")),
        Topology::OneProcess,
    );
    (database, host)
}

/// Every query sorts by all that tells its rows apart, so the two answers must match in order.
async fn assert_alike(first: &Host, second: &Host) {
    let mut random = Rng::with_seed(seed());
    let mut with_rows = 0;
    for _ in 0..QUERIES {
        let (dataset, body) = generator::call(&mut random);
        let ask = async |host: &Host| host.call(dataset, &Value::Null, &body).await;
        let (one, other) = tokio::join!(ask(first), ask(second));
        assert!(
            one.status == 200 && alike(&one.json(), &other.json()),
            "{dataset} {body}\n{:.1500}\n{:.1500}\n{}{}",
            one.text,
            other.text,
            first.gateway.output(),
            second.gateway.output(),
        );
        with_rows += usize::from(one.json()["rowCount"] != 0);
    }
    assert!(with_rows > QUERIES / 2, "only {with_rows} answers had rows");
}

fn alike(first: &Value, second: &Value) -> bool {
    match (first, second) {
        (Value::Array(first), Value::Array(second)) => {
            first.len() == second.len() && first.iter().zip(second).all(|(a, b)| alike(a, b))
        }
        (Value::Object(first), Value::Object(second)) => {
            first.keys().eq(second.keys()) && first.values().zip(second.values()).all(|(a, b)| alike(a, b))
        }
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            let (a, b) = (a.as_f64().unwrap(), b.as_f64().unwrap());
            (a - b).abs() <= 1e-12 * a.abs().max(b.abs())
        }
        _ => first == second,
    }
}

/// The hidden rows are linked to visible ones, and hold numbers on which almost any arithmetic overflows.
async fn hidden_rows_change_nothing(engine: Engine) {
    let ((_with, with), (_without, without)) =
        (start(engine, true, "current").await, start(engine, false, "current").await);
    assert_alike(&with, &without).await;
}

async fn agrees_with_sqlite(engine: Engine) {
    for offsets in ["current", "historical"] {
        let ((_sqlite, sqlite), (_other, other)) =
            (start(Engine::Sqlite, true, offsets).await, start(engine, true, offsets).await);
        assert_alike(&sqlite, &other).await;
    }
}
