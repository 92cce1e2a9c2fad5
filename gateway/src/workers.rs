//! The way to the query service: the same gRPC client, over a network or straight into a service in this process.

use std::time::Duration;

use cortex_host_config::Keys;
use cortex_host_proto::query::v1::CheckReadyRequest;
use cortex_host_proto::query::v1::query_service_client::QueryServiceClient;
use cortex_host_telemetry::TracedClient;
use http::header::AUTHORIZATION;
use http::{HeaderValue, Request, Response, Uri};
use tonic::Status;
use tonic::body::Body;
use tonic::service::Routes;
use tonic::transport::{Channel, Endpoint};
use tower::ServiceExt;
use tower::util::BoxCloneSyncService;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// A worker that stops answering pings fails its calls after at most twice this.
const PING_INTERVAL: Duration = Duration::from_secs(5);

const READINESS_TIMEOUT: Duration = Duration::from_secs(4);

type Transport = BoxCloneSyncService<Request<Body>, Response<Body>, Status>;

/// The query workers that a gateway calls.
#[derive(Clone)]
pub struct Workers(QueryServiceClient<Transport>);

impl Workers {
    /// A query service in this process.
    pub fn in_process(service: Routes) -> Self {
        Self::over(Transport::new(ServiceExt::<Request<Body>>::map_err(service, |never| match never {})))
    }

    /// Workers at these addresses. Each is connected when it is first needed, so none has to be up yet.
    pub fn remote(addresses: &[String], keys: Option<&Keys>) -> Result<Self, String> {
        let endpoints = addresses.iter().map(|address| endpoint(address)).collect::<Result<Vec<_>, _>>()?;
        let bearer = keys.map(|keys| HeaderValue::try_from(format!("Bearer {}", keys.first())));
        let mut bearer = bearer.transpose().map_err(|error| error.to_string())?;
        bearer.iter_mut().for_each(|bearer| bearer.set_sensitive(true));
        let transport = Channel::balance_list(endpoints.into_iter())
            .map_request(move |mut request: Request<Body>| {
                request.headers_mut().extend(bearer.clone().map(|bearer| (AUTHORIZATION, bearer)));
                request
            })
            .map_err(|error| Status::unavailable(format!("no worker could be reached: {}", root_cause(&error))));
        Ok(Self::over(Transport::new(transport)))
    }

    fn over(transport: Transport) -> Self {
        // The worker caps its answers.
        Self(QueryServiceClient::new(Transport::new(TracedClient(transport))).max_decoding_message_size(usize::MAX))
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

fn endpoint(address: &str) -> Result<Endpoint, String> {
    let uri = address.parse::<Uri>().ok().filter(|uri| uri.scheme_str() == Some("http") && uri.host().is_some());
    let uri = uri.ok_or_else(|| format!("{address:?} is not an address like \"http://query:50051\""))?;
    Ok(Endpoint::from(uri)
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_INTERVAL))
}

/// The innermost error, which is the one that says what happened.
pub(crate) fn root_cause<'e>(error: &'e (dyn std::error::Error + 'static)) -> &'e (dyn std::error::Error + 'static) {
    error.source().map_or(error, root_cause)
}
