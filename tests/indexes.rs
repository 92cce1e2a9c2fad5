//! Plain filters reach their indexes, also when the scope is fenced. The database's own plan is the witness.

use serde_json::{Value, json};

use crate::support::{Database, Engine, default_claims, fixture, on_each_engine};

on_each_engine!(plain_filters_keep_their_indexes);

fn many_jobs(engine: Engine) -> String {
    let time = match engine {
        Engine::Sqlite => "datetime('2020-01-01', i || ' hours')",
        Engine::Postgres => "timestamptz '2020-01-01Z' + i * interval '1 hour'",
        Engine::MySql | Engine::MariaDb => "'2020-01-01' + INTERVAL i HOUR",
    };
    let numbers = "WITH RECURSIVE d (j) AS (SELECT 0 UNION ALL SELECT j + 1 FROM d WHERE j < 139),
        n (i) AS (SELECT 100 + a.j * 140 + b.j FROM d a, d b)";
    let tables = if engine.is_mysql() { "TABLE site, job, part" } else { "" };
    format!(
        "INSERT INTO site (id, org_id) {numbers} SELECT i, 1 FROM n;
         INSERT INTO job (id, org_id, site_id, meter, booked_at) {numbers} SELECT i, 1, i, i, {time} FROM n;
         INSERT INTO part (id, job_id) {numbers} SELECT i, i FROM n;
         ANALYZE {tables};"
    )
}

fn explain(database: &Database, dataset: &str, query: &Value) -> String {
    let (query, claims) = (query.to_string(), default_claims().to_string());
    let arguments = ["query", dataset, &query, "--claims", &claims, "--time-zone", "Asia/Kolkata", "--sql"];
    let outcome = database.run(&database.configured(&fixture("cortex.toml")), &arguments);
    assert_eq!(outcome.code, Some(0), "{outcome:?}");
    outcome.stdout
}

async fn plain_filters_keep_their_indexes(engine: Engine) {
    let database = Database::of_fixtures(engine).await;
    database.execute(&many_jobs(engine)).await;
    let can_fail = json!({ "col": { "op": "*", "left": "id", "right": 1000 }, "op": "gt", "value": 0 });
    let march = json!({ "col": "bookedAt", "op": "between", "value": ["2020-03-01", "2020-03-02"] });
    for (dataset, select, filter, index) in [
        ("jobs", "id", json!({ "col": "meter", "op": "eq", "value": 500 }), "job_by_meter"),
        ("jobs", "id", json!({ "col": "meter", "op": "in", "value": [500, 600] }), "job_by_meter"),
        ("jobs", "site.name", march.clone(), "job_by_time"),
        ("jobs", "id", json!({ "not": { "not": march } }), "job_by_time"),
        ("jobs", "parts.name", json!({ "col": "siteId", "op": "eq", "value": 500 }), "part_by_job"),
        ("sites", "jobs.note", json!({ "col": "id", "op": "eq", "value": 500 }), "job_by_site"),
        ("parts", "cost", json!({ "col": "job.meter", "op": "eq", "value": 500 }), "job_by_meter"),
        ("readings", "size", json!({ "col": "id", "op": "eq", "value": 500 }), "id"),
    ] {
        for (filter, is_fenced) in [(json!([filter]), false), (json!([can_fail, filter]), true)] {
            let plan = explain(&database, dataset, &json!({ "select": [select], "filter": filter }));
            // MySQL cannot tell a view's plain columns from its expressions, so all stay outside the fence.
            if dataset == "readings" && engine.is_mysql() {
                continue;
            }
            let scans =
                ["Seq Scan", "-- SCAN t_1\n", "AUTOMATIC", "Table scan on t_1 ", "\"t_1\", \"access_type\": \"ALL"];
            let in_one_line = plan.split_whitespace().filter(|word| *word != "--").collect::<Vec<_>>().join(" ");
            let scans_a_table = scans.iter().any(|scan| plan.contains(scan) || in_one_line.contains(scan));
            assert!(plan.contains(index) && !scans_a_table, "{plan}");
            assert_eq!(plan.contains("OFFSET 0") || plan.contains("LIMIT 9223"), is_fenced, "{plan}");
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs"]
async fn postgres_sorts_dates_by_their_index() {
    let database = Database::of_fixtures(Engine::Postgres).await;
    database.execute(&many_jobs(Engine::Postgres)).await;
    let plan = explain(&database, "jobs", &json!({ "sort": [{ "col": "bookedAt" }], "limit": 5 }));
    assert!(plan.contains("job_by_time") && !plan.contains("Sort"), "{plan}");

    database.execute("DELETE FROM job_skill; DELETE FROM job WHERE booked_at IS NULL; ALTER TABLE job ALTER booked_at SET NOT NULL").await;
    let plan = explain(&database, "latestJobs", &json!({}));
    assert!(plan.contains("Backward using job_by_time") && !plan.contains("Sort"), "{plan}");
}
