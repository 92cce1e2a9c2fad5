//! The way to the query service: the same gRPC client, over a network or straight into a service in this process.

use std::time::Duration;

use cortex_host_config::Keys;
use cortex_host_proto::query::v1::CheckReadyRequest;
use cortex_host_proto::query::v1::query_service_client::QueryServiceClient;
use tonic::Status;
use tonic::service::Routes;
use tonic::transport::Channel;

use crate::transport::{self, Transport};

/// A worker that stops answering pings fails its calls after at most twice this.
const PING_INTERVAL: Duration = Duration::from_secs(5);

const READINESS_TIMEOUT: Duration = Duration::from_secs(4);

/// The query workers that a gateway calls.
#[derive(Clone)]
pub struct Workers(QueryServiceClient<Transport>);

impl Workers {
    /// A query service in this process.
    pub fn in_process(service: Routes) -> Self {
        Self::over(transport::in_process(service))
    }

    /// Workers at these addresses. Each is connected when it is first needed, so none has to be up yet.
    pub fn remote(addresses: &[String], keys: Option<&Keys>) -> Result<Self, String> {
        let endpoints = addresses.iter().map(|address| transport::endpoint(address)).collect::<Result<Vec<_>, _>>()?;
        let pinging = (endpoints.into_iter())
            .map(|endpoint| endpoint.http2_keep_alive_interval(PING_INTERVAL).keep_alive_timeout(PING_INTERVAL));
        Ok(Self::over(transport::over_network(Channel::balance_list(pinging), keys)))
    }

    fn over(transport: Transport) -> Self {
        // The worker caps its answers.
        Self(QueryServiceClient::new(transport).max_decoding_message_size(usize::MAX))
    }

    pub(crate) fn client(&self) -> QueryServiceClient<Transport> {
        self.0.clone()
    }

    /// Succeeds when a worker accepts the key and its database answers.
    pub async fn check_ready(&self) -> Result<(), Status> {
        match tokio::time::timeout(READINESS_TIMEOUT, self.client().check_ready(CheckReadyRequest {})).await {
            Ok(answered) => answered.map(drop),
            Err(_) => Err(Status::unavailable("no worker answered in time")),
        }
    }
}
