//! Cortex's two protocols: datasets, and the server with its tools.

mod datasets;
mod server;
mod server_json;

pub(crate) use self::datasets::{DatasetKey, DatasetRoutes};
pub(crate) use self::server::ServerRoutes;
