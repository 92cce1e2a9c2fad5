//! The one binary: reads the configuration and wires the parts together.

mod agents;
mod check;
mod configuration;
mod demo;
mod grpc_role;
mod init;
mod query;
mod reload;
mod serve;
mod shutdown;
mod stdio;
mod token;
mod trigger;
mod worker;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use cortex_host_telemetry::Telemetry;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Lets AI agents query your database as the end user, inside the rows that user may see.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve a sample shop. ANTHROPIC_API_KEY or OPENAI_API_KEY gives its agents a model
    Demo {
        /// The host and port to serve on
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
        listen: String,
        /// Keep the configuration and the data in this folder, instead of a temporary one
        #[arg(long, value_name = "DIR")]
        dir: Option<PathBuf>,
    },
    /// Write a first configuration from a database's schema
    Init(init::Arguments),
    /// Check a configuration against its database and tool services, and list every problem
    Check(ConfigFile),
    /// Run the gateway, with its own query service unless query_service.endpoints is set
    Serve(ConfigFile),
    /// Run one query service, for gateways to call over gRPC
    Worker {
        #[command(flatten)]
        file: ConfigFile,
        /// The host and port to serve on
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:50051")]
        listen: String,
    },
    /// Run one agent service, for gateways to call over gRPC
    Agents {
        #[command(flatten)]
        file: ConfigFile,
        /// The host and port to serve on
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:50071")]
        listen: String,
    },
    /// Run one query as a user
    Query(query::Arguments),
    /// Mint, list and revoke access tokens for MCP clients
    #[command(subcommand)]
    Token(token::Command),
    /// Fire a Cortex trigger or follow a firing, and print it as JSON
    #[command(subcommand)]
    Trigger(trigger::Command),
}

#[derive(Args)]
struct ConfigFile {
    /// The configuration file
    #[arg(long, value_name = "FILE", default_value = "cortex.toml")]
    config: PathBuf,
}

fn main() -> ExitCode {
    // The sandbox holds only for the thread that enters it, so this comes before there is another.
    if std::env::args_os().nth(1).is_some_and(|first| first == agents::CHILD) {
        let Err(_parent_has_gone) = cortex_host_agent_service::run_child();
        return ExitCode::FAILURE;
    }
    match run(Cli::parse().command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

#[tokio::main]
async fn run(command: Command) -> anyhow::Result<()> {
    let role = match command {
        Command::Worker { .. } => "cortex-host-worker",
        Command::Agents { .. } => "cortex-host-agents",
        _ => "cortex-host",
    };
    let _telemetry = Telemetry::start(role).map_err(|error| anyhow::anyhow!("cannot start telemetry: {error}"))?;
    match command {
        Command::Demo { listen, dir } => demo::run(&listen, dir.as_deref()).await,
        Command::Init(arguments) => init::run(arguments).await,
        Command::Check(file) => check::run(&file.config).await,
        Command::Serve(file) => serve::run(&file.config).await,
        Command::Worker { file, listen } => worker::run(&file.config, &listen).await,
        Command::Agents { file, listen } => agents::run(&file.config, &listen).await,
        Command::Query(arguments) => query::run(arguments).await,
        Command::Token(command) => token::run(command).await,
        Command::Trigger(command) => trigger::run(command).await,
    }
}
