//! The environment's models, through genai. Only the parent has their key.

mod failure;
mod response;
mod settings;

use std::sync::Arc;

use genai::adapter::AdapterKind;
use genai::chat::{ChatRequest, ChatResponse};
use genai::resolver::{AuthData, Endpoint};
use genai::{ModelIden, ServiceTarget};
use indexmap::IndexMap;
use tokio::task::JoinSet;
use tracing::Instrument;
use tracing::field::Empty;

use self::failure::Failure;
pub(crate) use self::response::Response;

pub(crate) struct Models {
    client: genai::Client,
    adapter: AdapterKind,
    /// Without one, the provider's own.
    endpoint: Option<Endpoint>,
    auth: AuthData,
    default: String,
    catalogue: IndexMap<String, String>,
}

#[derive(Clone)]
pub(crate) struct Model {
    models: Arc<Models>,
    id: String,
}

impl Models {
    pub(crate) fn names(&self) -> impl Iterator<Item = String> {
        self.catalogue.keys().cloned()
    }

    /// The empty name is the default's.
    pub(crate) fn find(self: &Arc<Self>, name: &str) -> Result<Model, String> {
        let name = if name.is_empty() { &self.default } else { name };
        let id = if self.catalogue.is_empty() { Some(name) } else { self.catalogue.get(name).map(String::as_str) };
        let id = id.ok_or_else(|| format!("The host's catalogue has no model '{name}'."))?;
        Ok(Model { models: Arc::clone(self), id: id.to_owned() })
    }
}

impl Model {
    /// Fails with a sentence for the end user.
    pub(crate) async fn ask(&self, request: ChatRequest) -> Result<Response, String> {
        let provider = match self.models.adapter {
            AdapterKind::OpenAI => "openai",
            AdapterKind::Anthropic => "anthropic",
            _ => "aws.bedrock",
        };
        let span = tracing::info_span!(
            "chat",
            otel.name = format!("chat {}", self.id),
            otel.kind = "client",
            otel.status_code = Empty,
            gen_ai.operation.name = "chat",
            gen_ai.provider.name = provider,
            gen_ai.request.model = self.id,
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
        );
        let response = self.ask_patiently(request).instrument(span.clone()).await.inspect_err(|_| {
            span.record("otel.status_code", "error");
        })?;
        span.record("gen_ai.usage.input_tokens", i64::from(response.usage.input_tokens));
        span.record("gen_ai.usage.output_tokens", i64::from(response.usage.output_tokens));
        Ok(response)
    }

    async fn ask_patiently(&self, request: ChatRequest) -> Result<Response, String> {
        let mut attempts = 0;
        loop {
            // genai blocks its task while it gets AWS credentials, which must not hold up the run's timeout.
            let mut task = JoinSet::new();
            task.spawn(self.clone().ask_once(request.clone()));
            let outcome = task.join_next().await.and_then(Result::ok).ok_or_else(Failure::panic);
            let failure = match outcome.and_then(Response::read) {
                Ok(response) => return Ok(response),
                Err(failure) => failure,
            };
            attempts += 1;
            let pause = failure.pause_after(attempts);
            tracing::warn!(
                model = self.id,
                cause = failure.cause,
                will_retry = pause.is_some(),
                "a call of the model failed"
            );
            tokio::time::sleep(pause.ok_or(failure.for_the_user)?).await;
        }
    }

    async fn ask_once(self, request: ChatRequest) -> genai::Result<ChatResponse> {
        let Models { client, adapter, endpoint, auth, .. } = &*self.models;
        let usual = client.resolve_service_target(ModelIden::new(*adapter, self.id)).await?;
        let endpoint = endpoint.clone().unwrap_or(usual.endpoint);
        client.exec_chat(ServiceTarget { endpoint, auth: auth.clone(), model: usual.model }, request, None).await
    }
}
