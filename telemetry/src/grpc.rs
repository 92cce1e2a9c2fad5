//! A span on each side of a gRPC hop.

use std::task::{Context, Poll};

use http::{Request, Response};
use tonic::Code;
use tonic::codegen::BoxFuture;
use tonic::server::NamedService;
use tower::Service;
use tracing::field::Empty;
use tracing::{Instrument, Span};

use crate::propagation::{CallersTrace, pass_trace_on};

/// Wraps a gRPC client's transport: each call gets a client span, whose context goes with the request.
#[derive(Clone)]
pub struct TracedClient<S>(pub S);

/// Wraps a gRPC service: each call gets a server span in its caller's trace.
#[derive(Clone)]
pub struct TracedServer<S>(pub S);

impl<S, In, Out> Service<Request<In>> for TracedClient<S>
where
    S: Service<Request<In>, Response = Response<Out>, Future: Send + 'static>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<S::Response, S::Error>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, mut request: Request<In>) -> Self::Future {
        let span = rpc_span("client", request.uri().path());
        pass_trace_on(&span, request.headers_mut());
        record_outcome(self.0.call(request).instrument(span.clone()), span)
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
        let span = rpc_span("server", request.uri().path());
        record_outcome(CallersTrace::of(request.headers()).continue_in(span.clone(), self.0.call(request)), span)
    }
}

impl<S: NamedService> NamedService for TracedServer<S> {
    const NAME: &'static str = S::NAME;
}

fn rpc_span(kind: &'static str, path: &str) -> Span {
    let name = path.trim_start_matches('/');
    let (service, method) = name.split_once('/').unwrap_or_default();
    tracing::info_span!(
        "rpc",
        otel.name = name,
        otel.kind = kind,
        otel.status_code = Empty,
        rpc.system = "grpc",
        rpc.service = service,
        rpc.method = method,
        rpc.grpc.status_code = Empty,
    )
}

fn record_outcome<Out, E>(
    call: impl Future<Output = Result<Response<Out>, E>> + Send + 'static,
    span: Span,
) -> BoxFuture<Response<Out>, E> {
    Box::pin(async move {
        let outcome = call.await;
        // A unary call that fails has no body, so its status comes with the headers.
        let code = outcome.as_ref().map_or(Code::Unavailable, |response| {
            response.headers().get("grpc-status").map_or(Code::Ok, |code| Code::from_bytes(code.as_bytes()))
        });
        span.record("rpc.grpc.status_code", code as i64);
        if matches!(code, Code::Unknown | Code::DeadlineExceeded | Code::Internal | Code::Unavailable) {
            span.record("otel.status_code", "error");
        }
        outcome
    })
}
