//! End-to-end tests: the real binary, real databases and real clients.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

#[cfg(target_os = "linux")]
mod agents;
mod balancing;
mod cancellation;
mod cases;
mod clients;
mod column_types;
mod commands;
mod compose;
mod configuration;
mod counting;
mod database_tls;
mod identity;
mod indexes;
mod init;
mod limits;
mod mcp;
#[cfg(target_os = "linux")]
mod memory;
mod ordinals;
mod ordinary;
mod overload;
mod random_queries;
mod relations;
mod reload;
mod row_security;
mod scopes;
mod structure;
mod support;
mod telemetry;
mod tools;
mod worker;
mod worker_tls;
mod zones;
