//! The cases in `fixtures/cases`: one expected answer for every engine and topology, and each engine's SQL.

use std::collections::BTreeMap;
use std::path::Path;

use cortex_host_config::{Document, Problems};
use cortex_host_core::datasets::QueryRequest;
use cortex_host_proto::query::v1::{Function, RunQueryRequest};
use cortex_host_query_service::{OfflineCompiler, record_schema};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tonic::Code;

use crate::support::{
    Database, Engine, Host, Topology, assert_snapshot, default_claims, fixture, on_each_engine, repository,
};

on_each_engine!(in_one_process, through_a_worker, schema_is_as_recorded, manifest_is_as_recorded);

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
    #[serde(default)]
    unsupported_on: Vec<String>,
}

impl Case {
    fn is_supported_on(&self, engine: Engine) -> bool {
        !self.unsupported_on.contains(&name_of(engine))
    }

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
        if !case.is_supported_on(engine) {
            reply.assert_refused(422, "does not support");
            continue;
        }
        let (wanted, got) = (case.comparable(case.expected()), case.comparable((reply.status, reply.json())));
        if wanted != got {
            failures.push(format!("{}\n  wanted {wanted}\n  got    {got}", case.name));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn document(text: &str, folder: &Path) -> Document {
    Document::parse(&folder.join("cortex.toml"), text).unwrap()
}

/// The engine's name in `fixtures/`.
fn name_of(engine: Engine) -> String {
    format!("{engine:?}").to_lowercase()
}

fn recording_of(engine: Engine) -> String {
    format!("schemas/{}.json", name_of(engine))
}

/// The recordings are what the SQL's snapshots are compiled from.
async fn schema_is_as_recorded(engine: Engine) {
    let database = Database::of_fixtures(engine).await;
    let document = document(&database.configured(&fixture("cortex.toml")), database.folder());
    let recorded = record_schema(&document, &mut Problems::default()).await.unwrap();
    // The collation that is chosen for case mapping depends on the machine's locales.
    let machine_dependent = ["C.utf8", "C.UTF-8", "en_US.utf8", "pg_c_utf8", "und-x-icu"];
    let recorded = machine_dependent.iter().fold(recorded, |json, name| json.replace(name, "unicode"));
    let recorded =
        recorded.replace(&format!("{:?}", database.name), r#""garage""#).replace(r#"{"name":"#, "\n{\"name\":") + "\n";
    if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        std::fs::write(repository().join("fixtures").join(recording_of(engine)), &recorded).unwrap();
    }
    assert!(recorded == fixture(&recording_of(engine)), "run again with INSTA_UPDATE=always, and read the diff");
}

fn compiler(recording: &str) -> OfflineCompiler {
    OfflineCompiler::new(recording, &document(&fixture("cortex.toml"), &repository()), &mut Problems::default())
        .unwrap()
}

fn request(dataset: &str, body: &Value, overrides: &Map<String, Value>) -> RunQueryRequest {
    let mut claims = default_claims();
    claims.as_object_mut().unwrap().extend(overrides.clone());
    QueryRequest::parse(body.to_string().as_bytes()).unwrap().to_message(dataset, claims.to_string()).unwrap()
}

#[test]
fn each_engines_sql_is_as_recorded() {
    for engine in [Engine::Sqlite, Engine::Postgres, Engine::MySql, Engine::MariaDb] {
        let compiler = compiler(&fixture(&recording_of(engine)));
        for (file, cases) in cases_by_file() {
            let mut recorded = String::new();
            for case in cases.iter().filter(|case| case.status.is_none() && case.is_supported_on(engine)) {
                let (sql, parameters) = compiler.compile(&request(&case.dataset, &case.body(), &case.claims)).unwrap();
                recorded +=
                    &format!("-- {}\n{}\n-- [{}]\n\n", case.name, sql.replace("`garage`.", ""), parameters.join(", "));
            }
            if !recorded.is_empty() {
                assert_snapshot(&format!("{file}-{}", name_of(engine)), &recorded);
            }
        }
    }
}

/// No SQLite column has an enum's order, so the recording is given one.
#[test]
fn what_an_engine_cannot_do_is_refused_by_name() {
    let recording =
        fixture(&recording_of(Engine::Sqlite)).replace(r#""scale":null"#, r#""scale":{"Labels":["b","a"]}"#);
    let sorted = json!({ "query": { "sort": [{ "col": "name" }] } });
    let refusal = compiler(&recording).compile(&request("sites", &sorted, &Map::new())).unwrap_err();
    assert_eq!(
        (refusal.code(), refusal.message()),
        (Code::FailedPrecondition, "SQLite does not support ordering by this column.")
    );
}

#[test]
fn each_function_is_in_the_guide_the_manual_and_a_case() {
    let read = |path| std::fs::read_to_string(repository().join(path)).unwrap();
    let answered = cases_by_file().into_values().flatten().filter(|case| case.status.is_none());
    let queries: String = answered.map(|case| case.query.to_string()).collect();
    for name in Function::all().map(Function::json_name) {
        for path in ["core/src/toolbox/query_guide.txt", "docs/query-language.md"] {
            assert!(
                read(path).split(|letter: char| !letter.is_alphanumeric()).any(|word| word == name),
                "{path} lacks {name}"
            );
        }
        assert!(queries.contains(&format!(r#""fn":"{name}""#)), "no case in fixtures/cases calls {name}");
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
