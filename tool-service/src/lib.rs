//! Write a tool service for cortex-host in Rust. A typed async closure becomes a tool.
//!
//! ```no_run
//! use cortex_host_tool_service::{Error, Run, Tool, ToolService};
//! use schemars::JsonSchema;
//! use serde::Deserialize;
//!
//! #[derive(Deserialize, JsonSchema)]
//! struct Greet {
//!     /// Whom to greet
//!     name: String,
//! }
//!
//! # async fn serve() -> Result<(), Box<dyn std::error::Error>> {
//! let greet = async |input: Greet, _: Run| match input.name.as_str() {
//!     "" => Err(Error::invalid_request("Give a name.")),
//!     name => Ok(format!("Hello, {name}")),
//! };
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:50052").await?;
//! ToolService::new()
//!     .tool(Tool::new("greet", "Greet someone.").read_only(), greet)?
//!     .key(std::env::var("TOOLS_KEY")?)
//!     .serve(listener, std::future::pending())
//!     .await?;
//! # Ok(())
//! # }
//! ```

mod declare;
mod error;
mod grpc;
mod run;

pub use self::declare::{Tool, ToolService};
pub use self::error::{Error, SetupError};
pub use self::run::{Claims, Run, User};
