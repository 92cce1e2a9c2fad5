//! The environment's models. Only the parent has their key.

mod api;
#[cfg(feature = "aws-credentials")]
mod aws;
mod connection;
mod conversation;
mod dialect;
mod failure;
mod settings;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use indexmap::IndexMap;
use tracing::Instrument;
use tracing::field::Empty;

use self::connection::Connection;
pub(crate) use self::conversation::{Message, Prompt, Replay, Response, Tool};
use self::dialect::Provider;
use self::dialect::{Dialect, Effort};
use self::failure::Failure;

pub(crate) struct Models {
    provider: Provider,
    connection: Connection,
    default: String,
    catalogue: IndexMap<String, String>,
    max_tokens: Option<u32>,
    reasoning_effort: Option<Effort>,
    /// By id, what has worked for each model that refused the usual dialect.
    amended: Mutex<HashMap<String, Dialect>>,
}

/// A model as one run calls it.
pub(crate) struct Model {
    models: Arc<Models>,
    id: String,
    dialect: Dialect,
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
        let usual = || Dialect::usual(self.provider, id, self.max_tokens, self.reasoning_effort);
        let dialect = self.amended().get(id).copied().unwrap_or_else(usual);
        Ok(Model { models: Arc::clone(self), id: id.to_owned(), dialect })
    }

    fn amended(&self) -> MutexGuard<'_, HashMap<String, Dialect>> {
        self.amended.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Model {
    /// Fails with a sentence for the end user.
    pub(crate) async fn ask(&mut self, prompt: &Prompt<'_>) -> Result<Response, &'static str> {
        let span = tracing::info_span!(
            "chat",
            otel.name = format!("chat {}", self.id),
            otel.kind = "client",
            otel.status_code = Empty,
            gen_ai.operation.name = "chat",
            gen_ai.provider.name = self.models.provider.name(),
            gen_ai.request.model = self.id,
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
        );
        let response = self.ask_patiently(prompt).instrument(span.clone()).await.inspect_err(|_| {
            span.record("otel.status_code", "error");
        })?;
        span.record("gen_ai.usage.input_tokens", i64::from(response.usage.input_tokens));
        span.record("gen_ai.usage.output_tokens", i64::from(response.usage.output_tokens));
        Ok(Response { text: prompt.without_thinking(&response.text).to_owned(), ..response })
    }

    async fn ask_patiently(&mut self, prompt: &Prompt<'_>) -> Result<Response, &'static str> {
        let (mut attempts, first_dialect) = (0, self.dialect);
        loop {
            let failure = match self.ask_once(prompt).await {
                Ok(response) => {
                    if self.dialect != first_dialect {
                        self.models.amended().insert(self.id.clone(), self.dialect);
                    }
                    return Ok(response);
                }
                Err(failure) => failure,
            };
            let amended = failure.rejection.as_ref().and_then(|rejection| self.dialect.amended_for(rejection));
            // A reply can go back only to the API that gave it.
            if let Some(dialect) = amended.filter(|dialect| dialect.api == self.dialect.api || !prompt.has_replies()) {
                tracing::info!(model = self.id, cause = failure.cause, ?dialect, "the model is asked another way");
                self.dialect = dialect;
                continue;
            }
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

    async fn ask_once(&self, prompt: &Prompt<'_>) -> Result<Response, Failure> {
        let request = api::request(&self.id, &self.dialect, prompt).map_err(Failure::unsent)?;
        let reply = self.models.connection.post(&self.dialect.api.path(&self.id), request).await?;
        self.dialect.api.read(&reply).map_err(Failure::of_reading)
    }
}
