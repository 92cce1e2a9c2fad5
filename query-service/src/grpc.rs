//! Serves `cortex.query.v1.QueryService`.

use std::sync::Arc;

use cortex_host_config::Keys;
use cortex_host_proto::query::v1 as wire;
use cortex_host_proto::query::v1::query_service_server::{QueryService, QueryServiceServer};
use cortex_host_telemetry::TracedServer;
use tonic::service::Routes;
use tonic::service::interceptor::InterceptedService;
use tonic::{Request, Response, Status};

use crate::live::LiveExecutor;

/// Room for the largest JSON body that a gateway takes, which can triple as protobuf, and for the claims.
const MAX_REQUEST_BYTES: usize = 1 << 20;

/// With no keys, every caller is believed.
pub(crate) fn routes(service: Arc<LiveExecutor>, keys: Option<Keys>) -> Routes {
    let authenticate = move |request: Request<()>| {
        let offered = request.metadata().get("authorization").map_or(&[][..], |value| value.as_bytes());
        match &keys {
            Some(keys) if !keys.accept_bearer(offered) => {
                Err(Status::unauthenticated("The worker's key is wrong or missing."))
            }
            _ => Ok(request),
        }
    };
    let server = QueryServiceServer::from_arc(service).max_decoding_message_size(MAX_REQUEST_BYTES);
    // The interceptor sees the headers alone, so a stranger's message is never read.
    Routes::new(TracedServer(InterceptedService::new(server, authenticate))).prepare()
}

#[tonic::async_trait]
impl QueryService for LiveExecutor {
    async fn list_datasets(
        &self,
        request: Request<wire::ListDatasetsRequest>,
    ) -> Result<Response<wire::ListDatasetsResponse>, Status> {
        Ok(Response::new(wire::ListDatasetsResponse { datasets: self.executor().list(request.get_ref())? }))
    }

    async fn run_query(
        &self,
        request: Request<wire::RunQueryRequest>,
    ) -> Result<Response<wire::RunQueryResponse>, Status> {
        Ok(Response::new(self.run(request.get_ref()).await?))
    }

    async fn describe_claims(
        &self,
        _: Request<wire::DescribeClaimsRequest>,
    ) -> Result<Response<wire::DescribeClaimsResponse>, Status> {
        Ok(Response::new(self.described_claims.clone()))
    }

    async fn resolve_claims(
        &self,
        request: Request<wire::ResolveClaimsRequest>,
    ) -> Result<Response<wire::ResolveClaimsResponse>, Status> {
        let claims = LiveExecutor::resolve_claims(self, &request.get_ref().claims_json).await?;
        Ok(Response::new(wire::ResolveClaimsResponse { claims_json: claims.map(|claims| claims.to_string()) }))
    }

    async fn check_ready(
        &self,
        _: Request<wire::CheckReadyRequest>,
    ) -> Result<Response<wire::CheckReadyResponse>, Status> {
        self.executor().ping().await.map_err(|_| Status::unavailable("The database is unavailable."))?;
        Ok(Response::new(wire::CheckReadyResponse {}))
    }
}
