//! What every gRPC client of the gateway is built on.

use std::time::Duration;

use cortex_host_config::Keys;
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

pub(crate) type Transport = BoxCloneSyncService<Request<Body>, Response<Body>, Status>;

pub(crate) fn endpoint(address: &str) -> Result<Endpoint, String> {
    let uri = address.parse::<Uri>().ok().filter(|uri| uri.scheme_str() == Some("http") && uri.host().is_some());
    let uri = uri.ok_or_else(|| format!("{address:?} is not an address like \"http://service:50051\""))?;
    Ok(Endpoint::from(uri).connect_timeout(CONNECT_TIMEOUT))
}

pub(crate) fn in_process(service: Routes) -> Transport {
    Transport::new(TracedClient(ServiceExt::<Request<Body>>::map_err(service, |never| match never {})))
}

/// Sends the first of `keys` with each call.
pub(crate) fn over_network(channel: Channel, keys: Option<&Keys>) -> Transport {
    // A key is known to fit a header.
    let mut bearer = keys.and_then(|keys| HeaderValue::try_from(format!("Bearer {}", keys.first())).ok());
    bearer.iter_mut().for_each(|bearer| bearer.set_sensitive(true));
    let authorized = channel.map_request(move |mut request: Request<Body>| {
        request.headers_mut().extend(bearer.clone().map(|bearer| (AUTHORIZATION, bearer)));
        request
    });
    let unreachable = |error| Status::unavailable(format!("it cannot be reached: {}", root_cause(&error)));
    Transport::new(TracedClient(authorized.map_err(unreachable)))
}

/// The innermost error, which is the one that says what happened.
pub(crate) fn root_cause<'e>(error: &'e (dyn std::error::Error + 'static)) -> &'e (dyn std::error::Error + 'static) {
    error.source().map_or(error, root_cause)
}
