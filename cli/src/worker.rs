//! `cortex-host worker`.

use std::path::Path;

use cortex_host_proto::query::v1 as wire;

use crate::configuration::Configuration;
use crate::grpc_role::{Role, Service};

const ROLE: Role = Role {
    name: "worker",
    section: "query_service",
    danger: "a worker believes the claims that it is sent",
    service: wire::query_service_server::SERVICE_NAME,
    descriptors: wire::DESCRIPTORS,
};

pub(crate) async fn run(config: &Path, listen: &str) -> anyhow::Result<()> {
    let build = async |configuration: &mut Configuration, keys| {
        let service = configuration.query_service().await?;
        Some(Service { routes: service.clone().into_routes(keys), database: Some(service) })
    };
    ROLE.serve(config, listen, build).await
}
