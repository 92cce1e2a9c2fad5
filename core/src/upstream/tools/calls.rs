//! Each thing that can be asked of the tool services: finds who offers it, calls, and checks what comes back.

use std::time::Duration;

use cortex_host_manifest::is_of_type;
use cortex_host_proto::tool::v1 as wire;
use futures_util::future::join_all;
use indexmap::IndexMap;
use serde_json::value::RawValue;
use tonic::{Code, Status};

use super::services::{MAX_AGE_TO_REFUSE, ToolServices};
use super::source::ToolSource;
use crate::error::{Error, ErrorKind};

/// The most characters in a user's id.
pub const MAX_USER_ID: usize = 255;

/// Each variable's value as JSON, by its name.
pub type VariableValues = IndexMap<String, Box<RawValue>>;

impl ToolServices {
    /// The tool's output as JSON. `None` if the tool has gone since its manifest was read.
    pub(crate) async fn call_tool(
        &self,
        index: usize,
        request: wire::CallToolRequest,
    ) -> Result<Option<String>, Error> {
        let name = request.name.clone();
        match self.source(index).call_tool(request).await {
            Ok(answer) if answer.output_json.is_empty() => Ok(Some("null".to_owned())),
            Ok(answer) => match RawValue::from_string(answer.output_json) {
                Ok(output) => Ok(Some(Box::<str>::from(output).into())),
                Err(_) => Err(self.broken_contract(index, "a tool's output is not JSON")),
            },
            Err(status) if status.code() == Code::NotFound => {
                self.refresh(index, Duration::ZERO).await;
                let owner = self.find_service(|_, manifest| manifest.tool(&name).is_some()).await?;
                owner.map_or(Ok(None), |_| Err(self.error_from(index, status)))
            }
            Err(status) => Err(self.error_from(index, status)),
        }
    }

    /// A service that cannot be reached is left out, as long as another answers.
    pub(crate) async fn resolve_variables(&self, run: wire::Run) -> Result<VariableValues, Error> {
        let outcomes = join_all((0..self.count()).map(|index| self.variables_of(index, run.clone()))).await;
        let mut values = VariableValues::new();
        let mut is_partial = false;
        for outcome in outcomes {
            match outcome {
                Ok(more) => values.extend(more),
                Err(error) if error.kind == ErrorKind::Unavailable => is_partial = true,
                Err(error) => return Err(error),
            }
        }
        if is_partial && values.is_empty() { Err(Error::unavailable()) } else { Ok(values) }
    }

    async fn variables_of(&self, index: usize, run: wire::Run) -> Result<VariableValues, Error> {
        let Some(manifest) = self.manifest_with(index, |declared| !declared.variables.is_empty()).await? else {
            return Ok(VariableValues::new());
        };
        let answer = self.source(index).resolve_variables(wire::ResolveVariablesRequest { run: Some(run) }).await;
        let answer = answer.map_err(|status| self.error_from(index, status))?;
        if let Ok(values) = typed_values(&answer, &manifest.declared) {
            return Ok(values);
        }
        self.refresh(index, MAX_AGE_TO_REFUSE).await;
        let manifest = self.catalog().manifest_of(index).unwrap_or(manifest);
        typed_values(&answer, &manifest.declared).map_err(|fault| self.broken_contract(index, &fault))
    }

    /// The subject and the claims of a valid token.
    pub(crate) async fn verify_token(&self, token: String) -> Result<Option<(String, String)>, Error> {
        let found = self.declaring(|declared| declared.verifies_tokens).await?;
        let (index, source) = found.ok_or_else(|| undeclared("verify"))?;
        let answer = source.verify_token(wire::VerifyTokenRequest { token }).await;
        let answer = answer.map_err(|status| self.error_from(index, status))?;
        if answer.subject.is_empty() {
            return Ok(None);
        }
        if answer.subject.chars().count() > MAX_USER_ID {
            return Err(self.broken_contract(index, "a subject is too long"));
        }
        Ok(Some((answer.subject, self.checked_claims(index, answer.claims_json)?)))
    }

    pub(crate) async fn resolve_user(&self, token: &str, dataset: &str) -> Result<String, Error> {
        let Some((index, source)) = self.declaring(|declared| declared.resolves_users).await? else {
            tracing::error!("the resolver is tool_service, and no tool service resolves users");
            return Err(Error::internal());
        };
        let request = wire::ResolveUserRequest { token: token.to_owned(), dataset: dataset.to_owned() };
        let answer = source.resolve_user(request).await.map_err(|status| self.error_from(index, status))?;
        self.checked_claims(index, answer.claims_json)
    }

    pub(crate) async fn resolves_subjects(&self) -> Result<bool, Error> {
        Ok(self.declaring(|declared| declared.resolves_subjects).await?.is_some())
    }

    /// `claims` are those that the user signed in with.
    pub(crate) async fn resolve_subject(&self, subject: &str, claims: &str) -> Result<String, Error> {
        if subject.is_empty() {
            return Err(Error::forbidden("The token names no subject, so its claims cannot be looked up."));
        }
        let Some((index, source)) = self.declaring(|declared| declared.resolves_subjects).await? else {
            tracing::error!("the resolver is tool_service, and no tool service resolves subjects");
            return Err(Error::internal());
        };
        let request = wire::ResolveSubjectRequest { subject: subject.to_owned(), claims_json: claims.to_owned() };
        let answer = source.resolve_subject(request).await.map_err(|status| self.error_from(index, status))?;
        self.checked_claims(index, answer.claims_json)
    }

    /// Tells every service that asked to be told, even if one of them fails.
    pub(crate) async fn notify_approval_requested(&self, run: wire::Run) -> Result<(), Error> {
        let listens = |index| self.manifest_with(index, |declared| declared.receives_approval_requests);
        join_all((0..self.count()).map(listens)).await;
        let catalog = self.catalog();
        let notify = async |index: usize| {
            let request = wire::NotifyApprovalRequestedRequest { run: Some(run.clone()) };
            let answer = self.source(index).notify_approval_requested(request).await;
            answer.map(drop).map_err(|status| self.error_from(index, status))
        };
        let listeners = catalog.accepted.iter().filter(|(_, manifest)| manifest.declared.receives_approval_requests);
        let listeners: Vec<_> = listeners.map(|(index, _)| *index).collect();
        match join_all(listeners.into_iter().map(notify)).await {
            outcomes if !outcomes.is_empty() => outcomes.into_iter().collect(),
            _ if catalog.is_complete => Err(undeclared("the event approval_requested")),
            _ => Err(Error::unavailable()),
        }
    }

    async fn declaring(
        &self,
        has: fn(&wire::DescribeResponse) -> bool,
    ) -> Result<Option<(usize, &dyn ToolSource)>, Error> {
        let found = self.find_service(|_, manifest| has(&manifest.declared)).await?;
        Ok(found.map(|(index, _)| (index, self.source(index))))
    }

    fn checked_claims(&self, index: usize, json: String) -> Result<String, Error> {
        let claims = RawValue::from_string(if json.is_empty() { "{}".to_owned() } else { json }).ok();
        let claims = claims.map(|claims| claims.get().to_owned()).filter(|claims| claims.starts_with('{'));
        claims.ok_or_else(|| self.broken_contract(index, "claims are not a JSON object"))
    }

    /// Only a deliberate refusal keeps its message.
    fn error_from(&self, index: usize, status: Status) -> Error {
        match status.code() {
            Code::DeadlineExceeded => {
                tracing::warn!(service = self.source(index).label(), cause = status.message(), "a call timed out");
                Error::new(ErrorKind::Timeout, "The tool service did not answer in time.")
            }
            // This is how tonic reports an answer past our own limit.
            Code::OutOfRange if status.message().contains("decoded message length too large") => {
                Error::new(ErrorKind::Unsupported, "The answer is larger than 16 MiB. Ask for less.")
            }
            code if status.message().is_empty() => Status::new(code, "The tool service gave no reason.").into(),
            _ => status.into(),
        }
    }

    fn broken_contract(&self, index: usize, cause: &str) -> Error {
        tracing::error!(service = self.source(index).label(), cause, "a tool service broke its contract");
        Error::internal()
    }
}

/// The declared variables' values. Any others are dropped.
pub(super) fn typed_values(
    answer: &wire::ResolveVariablesResponse,
    declared: &wire::DescribeResponse,
) -> Result<VariableValues, String> {
    let mut given: VariableValues =
        serde_json::from_str(&answer.values_json).map_err(|_| "the variables' values are not a JSON object")?;
    let take = |variable: &wire::Variable| match given.swap_remove_entry(&variable.name) {
        Some((name, value)) if is_of_type(value.get(), variable.r#type()) => Ok((name, value)),
        _ => Err(format!("the variable '{}' has no value of its declared type", variable.name)),
    };
    declared.variables.iter().map(take).collect()
}

fn undeclared(what: &str) -> Error {
    Error::not_found(format!("This server does not declare {what}."))
}
