//! Serves the declarations as `cortex.tool.v1.ToolService`, beside gRPC's health and reflection services.

use std::panic::AssertUnwindSafe;

use cortex_host_config::Keys;
use cortex_host_proto::tool::v1 as wire;
use cortex_host_proto::tool::v1::tool_service_server::{self, ToolServiceServer};
use cortex_host_telemetry::TracedServer;
use futures_util::FutureExt;
use serde_json::{Map, Value};
use tokio::net::TcpListener;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Certificate, Identity, Server, ServerTlsConfig};
use tonic::{Request, Response, Status};

use crate::declare::Handler;
use crate::{Error, Run, SetupError, ToolService};

const MAX_REQUEST_BYTES: usize = 16 << 20;

type Reply<T> = Result<Response<T>, Status>;

impl ToolService {
    /// Serves until `stop` is ready and the calls in progress have been answered.
    ///
    /// Each call is a `tracing` span that continues the gateway's trace, once an OpenTelemetry layer is installed.
    pub async fn serve(mut self, listener: TcpListener, stop: impl Future<Output = ()>) -> Result<(), SetupError> {
        let keys = Some(std::mem::take(&mut self.keys)).filter(|keys| !keys.is_empty()).map(Keys::new).transpose();
        let keys = keys.map_err(|fault| SetupError(format!("the key: {fault}")))?;
        let address = listener.local_addr().map_err(|error| SetupError(error.to_string()))?;
        if keys.is_none() && self.client_authority.is_none() && !address.ip().is_loopback() {
            return Err(SetupError(format!(
                "a tool service believes its caller, so it needs a key or mutual TLS to listen on {address}"
            )));
        }
        let authenticate = move |request: Request<()>| {
            let offered = request.metadata().get("authorization").map(|value| value.as_bytes());
            match keys.as_ref().is_none_or(|keys| offered.is_some_and(|offered| keys.accept_bearer(offered))) {
                true => Ok(request),
                false => Err(Status::unauthenticated("The tool service's key is wrong or missing.")),
            }
        };
        let mut server = self.server()?;
        let tools = ToolServiceServer::new(GrpcAdapter(self)).max_decoding_message_size(MAX_REQUEST_BYTES);
        let (_, health) = tonic_health::server::health_reporter();
        let reflection = tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(wire::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET);
        server
            .add_service(health)
            .add_service(reflection.build_v1().map_err(|error| SetupError(error.to_string()))?)
            .add_service(TracedServer(InterceptedService::new(tools, authenticate)))
            .serve_with_incoming_shutdown(TcpIncoming::from(listener).with_nodelay(Some(true)), stop)
            .await
            .map_err(|error| SetupError(error.to_string()))
    }

    fn server(&self) -> Result<Server, SetupError> {
        let tls = self
            .tls
            .as_ref()
            .map(|(certificate, key)| ServerTlsConfig::new().identity(Identity::from_pem(certificate, key)));
        let tls = match (tls, &self.client_authority) {
            (None, None) => return Ok(Server::builder()),
            (None, Some(_)) => return Err(SetupError("client_authority needs tls".to_owned())),
            (Some(tls), None) => tls,
            (Some(tls), Some(authority)) => tls.client_ca_root(Certificate::from_pem(authority)),
        };
        let cause = |error: tonic::transport::Error| std::error::Error::source(&error).unwrap_or(&error).to_string();
        Server::builder().tls_config(tls).map_err(|error| SetupError(format!("TLS: {}", cause(error))))
    }
}

/// Keeps the generated trait off the public type.
struct GrpcAdapter(ToolService);

#[tonic::async_trait]
impl tool_service_server::ToolService for GrpcAdapter {
    async fn describe(&self, _: Request<wire::DescribeRequest>) -> Reply<wire::DescribeResponse> {
        Ok(Response::new(self.0.manifest.clone()))
    }

    async fn resolve_variables(
        &self,
        request: Request<wire::ResolveVariablesRequest>,
    ) -> Reply<wire::ResolveVariablesResponse> {
        let (run, mut values) = (Run::from_wire(request.into_inner().run), Map::new());
        for (name, resolve) in &self.0.variables {
            values.insert(name.clone(), call(Some(resolve), run.clone()).await?);
        }
        Ok(Response::new(wire::ResolveVariablesResponse { values_json: Value::Object(values).to_string() }))
    }

    async fn call_tool(&self, request: Request<wire::CallToolRequest>) -> Reply<wire::CallToolResponse> {
        let request = request.into_inner();
        let tool = self.0.tools.get(&request.name).ok_or_else(|| Status::not_found("There is no such tool."))?;
        let output_json = call(Some(tool), (request.input_json, Run::from_wire(request.run))).await?;
        Ok(Response::new(wire::CallToolResponse { output_json }))
    }

    async fn verify_token(&self, request: Request<wire::VerifyTokenRequest>) -> Reply<wire::VerifyTokenResponse> {
        let user = call(self.0.verify.as_ref(), request.into_inner().token).await?.unwrap_or_default();
        Ok(Response::new(wire::VerifyTokenResponse {
            subject: user.id,
            claims_json: Value::Object(user.claims).to_string(),
        }))
    }

    async fn notify_approval_requested(
        &self,
        request: Request<wire::NotifyApprovalRequestedRequest>,
    ) -> Reply<wire::NotifyApprovalRequestedResponse> {
        call(self.0.approval_requested.as_ref(), Run::from_wire(request.into_inner().run)).await?;
        Ok(Response::new(wire::NotifyApprovalRequestedResponse {}))
    }

    async fn resolve_user(&self, request: Request<wire::ResolveUserRequest>) -> Reply<wire::ResolveUserResponse> {
        let claims = call(self.0.resolve_user.as_ref(), request.into_inner()).await?;
        Ok(Response::new(wire::ResolveUserResponse { claims_json: Value::Object(claims).to_string() }))
    }

    async fn resolve_subject(
        &self,
        request: Request<wire::ResolveSubjectRequest>,
    ) -> Reply<wire::ResolveSubjectResponse> {
        let wire::ResolveSubjectRequest { subject, claims_json } = request.into_inner();
        let user = crate::User { id: subject, claims: serde_json::from_str(&claims_json).unwrap_or_default() };
        let claims = call(self.0.resolve_subject.as_ref(), user).await?;
        Ok(Response::new(wire::ResolveSubjectResponse { claims_json: Value::Object(claims).to_string() }))
    }
}

/// A panic fails its own call alone. Left to the server, it would look like a broken connection.
async fn call<In, Out>(handler: Option<&Handler<In, Out>>, input: In) -> Result<Out, Status> {
    let handler = handler.ok_or_else(|| Status::unimplemented("The service does not declare this."))?;
    let outcome = AssertUnwindSafe(async { handler(input).await }).catch_unwind().await;
    outcome.unwrap_or_else(|_| Err("it panicked".into())).map_err(Error::into_status)
}
