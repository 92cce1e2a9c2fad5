//! The cases in `fixtures/cases`: one expected answer for every engine and topology, and each engine's SQL.

use std::collections::BTreeMap;

use cortex_host_config::{Document, Problems};
use cortex_host_core::datasets::QueryRequest;
use cortex_host_query_service::QueryService;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::support::{
    Database, Engine, Host, Topology, assert_snapshot, default_claims, fixture, on_each_engine, repository,
};

on_each_engine!(in_one_process, through_a_worker, sql_is_as_recorded, manifest_is_as_recorded);

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Case {
    name: String,
    dataset: String,
    #[serde(default)]
    claims: Map<String, Value>,
    time_zone: Option<String>,
    query: Value,
    #[serde(default)]
    keys: Vec<String>,
    #[serde(default)]
    rows: Vec<Vec<Value>>,
    #[serde(default)]
    truncated: bool,
    status: Option<u16>,
    detail: Option<String>,
}

impl Case {
    fn body(&self) -> Value {
        let mut body = json!({ "query": self.query, "context": { "threadId": "t" } });
        if let Some(zone) = &self.time_zone {
            body["context"]["timeZone"] = zone.as_str().into();
        }
        body
    }

    fn expected(&self) -> (u16, Value) {
        let Some(status) = self.status else {
            let row = |values: &Vec<Value>| self.keys.iter().cloned().zip(values.clone()).collect::<Map<_, _>>();
            let rows: Value = self.rows.iter().map(row).collect();
            return (200, json!({ "rows": rows, "rowCount": self.rows.len(), "truncated": self.truncated }));
        };
        let kind = BTreeMap::from([(400, "invalid_request"), (403, "forbidden"), (422, "unsupported")])[&status];
        (status, json!({ "error": { "kind": kind, "detail": self.detail } }))
    }

    /// As text, so that the order of keys counts.
    fn comparable(&self, (status, mut body): (u16, Value)) -> String {
        let is_ordered = self.query.get("sort").is_some() || self.truncated;
        if let Some(rows) = body.get_mut("rows").and_then(Value::as_array_mut).filter(|_| !is_ordered) {
            rows.sort_by_key(Value::to_string);
        }
        format!("{status} {body}")
    }
}

fn cases_by_file() -> BTreeMap<String, Vec<Case>> {
    let files = std::fs::read_dir(repository().join("fixtures/cases")).unwrap().map(|entry| entry.unwrap().path());
    let read = |file: std::path::PathBuf| {
        let cases = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        (file.file_stem().unwrap().to_str().unwrap().to_owned(), cases)
    };
    let cases: BTreeMap<_, _> = files.map(read).collect();
    assert!(!cases.is_empty());
    cases
}

async fn in_one_process(engine: Engine) {
    all_pass(engine, Topology::OneProcess).await;
}

async fn through_a_worker(engine: Engine) {
    all_pass(engine, Topology::SeparateWorker).await;
}

async fn all_pass(engine: Engine, topology: Topology) {
    let database = Database::of_fixtures(engine).await;
    let host = Host::start(&database, &fixture("cortex.toml"), topology);
    let mut failures = Vec::new();
    for case in cases_by_file().into_values().flatten() {
        let reply = host.call(&case.dataset, &case.claims.clone().into(), &case.body()).await;
        let (wanted, got) = (case.comparable(case.expected()), case.comparable((reply.status, reply.json())));
        if wanted != got {
            failures.push(format!("{}\n  wanted {wanted}\n  got    {got}", case.name));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

async fn sql_is_as_recorded(engine: Engine) {
    let database = Database::of_fixtures(engine).await;
    // The collation that is chosen for case mapping depends on the machine's locales.
    let machine_dependent = ["\"C.utf8\"", "\"C.UTF-8\"", "\"en_US.utf8\"", "\"pg_c_utf8\"", "\"und-x-icu\""];
    let own_schema = format!("`{}`.", database.name);
    let config = database.configured(&fixture("cortex.toml"));
    let document = Document::parse(&database.folder().join("cortex.toml"), &config).unwrap();
    let service = QueryService::open(&document, &mut Problems::default()).await.unwrap();
    for (file, cases) in cases_by_file() {
        let mut recorded = String::new();
        for case in cases.iter().filter(|case| case.status.is_none()) {
            let mut claims = default_claims();
            claims.as_object_mut().unwrap().extend(case.claims.clone());
            let call = QueryRequest::parse(case.body().to_string().as_bytes()).unwrap();
            let explained = service.explain(&call.to_message(&case.dataset, claims.to_string()).unwrap()).await.unwrap();
            let sql = machine_dependent.iter().fold(explained.sql, |sql, name| sql.replace(name, "\"unicode\""));
            let sql = sql.replace(&own_schema, "");
            recorded += &format!("-- {}\n{sql}\n-- [{}]\n\n", case.name, explained.parameters.join(", "));
        }
        // MariaDB's is MySQL's but for a few words.
        if !recorded.is_empty() && engine != Engine::MariaDb {
            assert_snapshot(&format!("{file}-{engine:?}").to_lowercase(), &recorded);
        }
    }
}

async fn manifest_is_as_recorded(engine: Engine) {
    let database = Database::of_fixtures(engine).await;
    let host = Host::start(&database, &fixture("cortex.toml"), Topology::SeparateWorker);
    let (mut recorded, parts) = (String::new(), ["description", "maxRows", "columns", "relations"]);
    for dataset in ["jobs", "latestJobs", "sites", "readings"] {
        let described = host.describe(dataset).await;
        recorded.extend(parts.map(|part| format!("{dataset} {part}: {}\n", described[part])));
    }
    assert_snapshot("manifest", &recorded);
}
