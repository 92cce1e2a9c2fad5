//! A span and a duration on each side of a gRPC hop.

use std::task::{Context, Poll};
use std::time::Instant;

use http::{Request, Response};
use opentelemetry::KeyValue;
use tonic::Code;
use tonic::codegen::BoxFuture;
use tonic::server::NamedService;
use tower::Service;
use tracing::field::Empty;
use tracing::{Instrument, Span};

use crate::metrics::Durations;
use crate::propagation::{CallersTrace, pass_trace_on};

static CALLS_MADE: Durations = Durations::named("rpc.client.call.duration");
static CALLS_SERVED: Durations = Durations::named("rpc.server.call.duration");

/// By their numbers.
const CODE_NAMES: [&str; 17] = [
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
];

/// Wraps a gRPC client's transport: each call gets a client span, whose context goes with the request.
#[derive(Clone)]
pub struct TracedClient<S> {
    transport: S,
    server: Option<(std::sync::Arc<str>, u16)>,
}

/// Wraps a gRPC service: each call gets a server span in its caller's trace.
#[derive(Clone)]
pub struct TracedServer<S>(pub S);

struct Call {
    span: Span,
    target: http::Uri,
    start: Instant,
    is_served: bool,
}

impl<S> TracedClient<S> {
    /// `server` is the host and the port, unless the service is in this process.
    pub fn new(transport: S, server: Option<(&str, u16)>) -> Self {
        Self { transport, server: server.map(|(host, port)| (host.into(), port)) }
    }
}

impl<S, In, Out> Service<Request<In>> for TracedClient<S>
where
    S: Service<Request<In>, Response = Response<Out>, Future: Send + 'static>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<S::Response, S::Error>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.transport.poll_ready(context)
    }

    fn call(&mut self, mut request: Request<In>) -> Self::Future {
        let call = Call::begin(request.uri(), false);
        if let Some((host, port)) = &self.server {
            call.span.record("server.address", &**host).record("server.port", i64::from(*port));
        }
        pass_trace_on(&call.span, request.headers_mut());
        let outcome = self.transport.call(request).instrument(call.span.clone());
        call.end_with(outcome)
    }
}

impl<S, In, Out> Service<Request<In>> for TracedServer<S>
where
    S: Service<Request<In>, Response = Response<Out>, Future: Send + 'static>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<S::Response, S::Error>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let call = Call::begin(request.uri(), true);
        let outcome = CallersTrace::of(request.headers()).continue_in(call.span.clone(), self.0.call(request));
        call.end_with(outcome)
    }
}

impl<S: NamedService> NamedService for TracedServer<S> {
    const NAME: &'static str = S::NAME;
}

impl Call {
    fn begin(target: &http::Uri, is_served: bool) -> Self {
        let method = target.path().trim_start_matches('/');
        // Probes would bury the traces that matter.
        let span = if method.ends_with("/CheckReady") || method.ends_with("/DescribeClaims") {
            Span::none()
        } else {
            tracing::info_span!(
                "rpc",
                otel.name = method,
                otel.kind = if is_served { "server" } else { "client" },
                otel.status_code = Empty,
                rpc.system.name = "grpc",
                rpc.method = method,
                rpc.status_code = Empty,
                "error.type" = Empty,
                server.address = Empty,
                server.port = Empty,
            )
        };
        Self { span, target: target.clone(), start: Instant::now(), is_served }
    }

    fn end_with<Out, E>(
        self,
        call: impl Future<Output = Result<Response<Out>, E>> + Send + 'static,
    ) -> BoxFuture<Response<Out>, E> {
        Box::pin(async move {
            let outcome = call.await;
            // A unary call that fails has no body, so its status comes with the headers.
            self.record(outcome.as_ref().map_or(Code::Unavailable, |response| {
                response.headers().get("grpc-status").map_or(Code::Ok, |code| Code::from_bytes(code.as_bytes()))
            }));
            outcome
        })
    }

    fn record(&self, code: Code) {
        use Code::*;
        // A server does not count its caller's mistakes as its own errors.
        let is_error = match self.is_served {
            true => matches!(code, Unknown | DeadlineExceeded | Unimplemented | Internal | Unavailable | DataLoss),
            false => code != Ok,
        };
        let status = CODE_NAMES[code as usize];
        self.span.record("rpc.status_code", status);
        if is_error {
            self.span.record("otel.status_code", "error").record("error.type", status);
        }
        // Anyone can make a method up, and each name would be a series of its own.
        let method = if matches!(code, Unimplemented | Unauthenticated) {
            "_OTHER"
        } else {
            self.target.path().trim_start_matches('/')
        };
        (if self.is_served { &CALLS_SERVED } else { &CALLS_MADE }).record(self.start, || {
            [
                Some(KeyValue::new("rpc.system.name", "grpc")),
                Some(KeyValue::new("rpc.method", method.to_owned())),
                Some(KeyValue::new("rpc.status_code", status)),
                is_error.then(|| KeyValue::new("error.type", status)),
            ]
        });
    }
}
