//! The trigger and management clients.

mod management;
mod stand_in;
mod triggers;

use std::process::Command;

use crate::support::{repository, run};

#[test]
fn neither_pulls_in_a_server_crate() {
    for client in ["cortex-host-trigger-client", "cortex-host-management-client"] {
        let arguments = ["tree", "--package", client, "--edges=normal", "--prefix=none", "--format={p}"];
        let tree = run(Command::new(env!("CARGO")).args(arguments).current_dir(repository())).stdout;
        let has = |name: &str| tree.lines().any(|line| line.starts_with(name));
        assert!(has("reqwest"), "{tree}");
        for server in ["axum", "tonic", "sqlx", "cortex-host-gateway", "cortex-host-proto", "opentelemetry-otlp"] {
            assert!(!has(server), "{client} needs {server}");
        }
    }
}
