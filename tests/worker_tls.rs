//! TLS and mutual TLS between a gateway and a worker, and the worker as grpcurl meets it.

use std::process::Command;

use serde_json::json;

use crate::support::{Authority, Database, Engine, GATEWAY, Host, Server, command, eventually, run};

const SERVER: &str = "[query_service.server_tls]\ncert_file = 'localhost.pem'\nkey_file = 'localhost.key'\n";
const TRUST: &str = "ca_file = 'ca.pem'\n";
const IDENTITY: &str = "cert_file = 'gateway.pem'\nkey_file = 'gateway.key'\n";

async fn start(hop: &str) -> (Database, Server) {
    let database = Database::new(Engine::Sqlite, "CREATE TABLE t (id integer); INSERT INTO t VALUES (7)").await;
    Authority::new().write_files(&database, "ca", &["localhost", "gateway"]);
    Authority::new().write_files(&database, "other", &["stranger"]);
    let file = database.write("worker.toml", &database.configured(&format!("[datasets.t]\npublic = true\n{hop}")));
    let worker = Server::start(&mut command(&["worker", "--config", &file, "--listen", "127.0.0.1:0"]));
    (database, worker)
}

fn gateway(database: &Database, worker: &Server, host: &str, tls: &str) -> Host {
    let address = worker.address.replace("127.0.0.1", host);
    Host::serving(
        database,
        &format!("{GATEWAY}[query_service]\nendpoints = ['https://{address}']\n[query_service.tls]\n{tls}"),
    )
}

#[tokio::test]
async fn the_gateway_checks_the_workers_authority_and_name() {
    let (database, worker) = start(SERVER).await;
    for (host, tls, status) in [
        ("localhost", TRUST, 200),
        ("127.0.0.1", TRUST, 503),
        ("127.0.0.1", "ca_file = 'ca.pem'\nserver_name = 'localhost'", 200),
        ("localhost", "ca_file = 'other.pem'", 503),
    ] {
        assert_eq!(gateway(&database, &worker, host, tls).query("t", "{}").await.status, status, "{host} {tls}");
    }
    let in_the_clear = format!("{GATEWAY}[query_service]\nendpoints = ['http://{}']\n", worker.address);
    assert_eq!(Host::serving(&database, &in_the_clear).query("t", "{}").await.status, 503);
    let refused = database.run(&format!("{in_the_clear}tls.{TRUST}"), &["serve"]);
    assert!(refused.stderr.contains("must start with https://"), "{refused:?}");
}

#[tokio::test]
async fn mutual_tls_stands_for_a_key_and_its_certificates_rotate() {
    let (database, worker) = start(&format!("{SERVER}client_ca_file = 'ca.pem'")).await;
    for tls in [TRUST.to_owned(), TRUST.to_owned() + &IDENTITY.replace("gateway", "stranger")] {
        gateway(&database, &worker, "localhost", &tls).query("t", "{}").await.assert_refused(503, "unavailable");
    }
    let with_a_certificate = || gateway(&database, &worker, "localhost", &format!("{TRUST}{IDENTITY}"));
    assert_eq!(with_a_certificate().query("t", "{}").await.rows(), json!([[7]]));

    Authority::new().write_files(&database, "ca", &["localhost", "gateway"]);
    let renewed = with_a_certificate();
    eventually("the new certificates are served", async || renewed.query("t", "{}").await.status == 200).await;

    let weaker = std::fs::read_to_string(database.folder().join("worker.toml")).unwrap().replace("client_ca_file", "#");
    database.write("worker.toml", &weaker);
    worker.logs("takes a restart", 1).await;
    let exposed = database.run(&weaker, &["worker", "--listen", "0.0.0.0:0"]);
    assert!(exposed.stderr.contains("needs a key or mutual TLS"), "{exposed:?}");
    assert!(
        database
            .run(&weaker.replace("localhost.key", "gateway.key"), &["check"])
            .stderr
            .contains("cannot be used together")
    );
}

#[tokio::test]
#[ignore = "needs grpcurl"]
async fn grpcurl_finds_the_service_by_reflection() {
    let (database, worker) = start(&format!("{SERVER}client_ca_file = 'ca.pem'")).await;
    let grpcurl = |data: &[&str], what: &str| {
        let tls = ["-cacert", "ca.pem", "-cert", "gateway.pem", "-key", "gateway.key", "-servername", "localhost"];
        let outcome = run(Command::new("grpcurl")
            .args(tls)
            .args(data)
            .args([&worker.address, what])
            .current_dir(database.folder()));
        assert_eq!(outcome.code, Some(0), "{outcome:?}");
        outcome.stdout
    };
    assert!(grpcurl(&[], "list").contains("cortex.query.v1.QueryService"));
    assert!(grpcurl(&[], "grpc.health.v1.Health/Check").contains("\"SERVING\""));
    assert!(
        grpcurl(&["-d", r#"{"dataset": "t"}"#], "cortex.query.v1.QueryService/RunQuery").contains("\"rowCount\": 1")
    );
}
