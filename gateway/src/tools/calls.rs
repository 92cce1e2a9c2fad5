//! Each thing that can be asked of the tool services: finds who offers it, calls, and checks what comes back.

use std::sync::Arc;
use std::time::Duration;

use cortex_host_manifest::is_of_type;
use cortex_host_proto::tool::v1 as wire;
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use http::StatusCode;
use indexmap::IndexMap;
use serde_json::value::RawValue;
use tokio::time::timeout;
use tonic::{Code, Status};

use super::service::Service;
use super::{CERTAIN_FOR, FRESH_FOR, Manifest, ToolServices, input};
use crate::calls::Caller;
use crate::json::{Json, Quoted};
use crate::refusal::Refusal;

pub(crate) const MAX_USER_ID: usize = 255;

/// How long a call waits to learn whether a service that had no part in it has one now.
const BYSTANDER_PATIENCE: Duration = Duration::from_millis(200);

pub(crate) type Values = IndexMap<String, Box<RawValue>>;

/// A call that its caller may make, and whose input fits its tool.
pub(crate) struct Prepared {
    pub(crate) name: String,
    pub(crate) input_json: String,
    pub(crate) requires_approval: bool,
    pub(crate) read_only: bool,
    pub(crate) service: usize,
}

impl ToolServices {
    /// The one service whose manifest has something. `None` means that no service has it.
    async fn provider(&self, has: impl Fn(&Manifest) -> bool) -> Result<Option<(usize, Arc<Manifest>)>, Refusal> {
        self.provider_among(|_| true, has).await
    }

    /// A service that is not eligible is treated like one that lacks it, even while it is down.
    async fn provider_among(
        &self,
        is_eligible: impl Fn(usize) -> bool,
        has: impl Fn(&Manifest) -> bool,
    ) -> Result<Option<(usize, Arc<Manifest>)>, Refusal> {
        let provides = |(service, manifest): &&(usize, Arc<Manifest>)| is_eligible(*service) && has(manifest);
        let find = || self.offer().accepted.iter().find(provides).cloned();
        let mut is_up = true;
        if let Some((service, _)) = find() {
            is_up = self.refresh(service, FRESH_FOR).await.is_empty();
        }
        if find().is_none() {
            // The search ends with the first service that has it, so that a frozen one holds nobody up.
            let mut asked: FuturesUnordered<_> =
                (0..self.services.len()).map(|service| self.refresh(service, CERTAIN_FOR)).collect();
            while asked.next().await.is_some() && find().is_none() {}
            is_up = true;
        }
        match find() {
            Some(provider) if is_up => Ok(Some(provider)),
            None if self.offer().is_complete => Ok(None),
            _ => Err(Refusal::unavailable()),
        }
    }

    /// One service's manifest if it has something, for a call that goes to every service that has it.
    async fn manifest_with(
        &self,
        index: usize,
        has: impl Fn(&wire::DescribeResponse) -> bool,
    ) -> Result<Option<Arc<Manifest>>, Refusal> {
        let lacked_it = self.offer().manifest_of(index).is_some_and(|manifest| !has(&manifest.declared));
        let patience = if lacked_it { BYSTANDER_PATIENCE } else { Duration::MAX };
        let is_up = timeout(patience, self.refresh(index, FRESH_FOR)).await.is_ok_and(|faults| faults.is_empty());
        match self.offer().manifest_of(index) {
            Some(manifest) if !has(&manifest.declared) => Ok(None),
            Some(manifest) if is_up => Ok(Some(manifest)),
            _ => Err(Refusal::unavailable()),
        }
    }

    fn service(&self, index: usize) -> &Service {
        &self.services[index].0
    }

    /// Finds the tool, applies its rule, and checks its input.
    pub(crate) async fn prepare(&self, caller: &Caller, name: &str, input: &Json) -> Result<Prepared, Refusal> {
        let (service, checked) = self.check_call(caller, name, input).await?;
        if checked.is_err() {
            let before = self.offer();
            self.refresh(service, CERTAIN_FOR).await;
            if !Arc::ptr_eq(&before, &self.offer()) {
                return self.check_call(caller, name, input).await?.1;
            }
        }
        checked
    }

    /// The outer result is whether the caller has such a tool, and the inner whether the input fits.
    async fn check_call(
        &self,
        caller: &Caller,
        name: &str,
        input: &Json,
    ) -> Result<(usize, Result<Prepared, Refusal>), Refusal> {
        let access = self.rules.access(caller);
        let is_shown = |service| access.shows(service, name);
        let provider = self.provider_among(is_shown, |manifest| manifest.tool(name).is_some()).await?;
        let found = provider.as_ref().and_then(|(service, manifest)| Some((*service, manifest.tool(name)?)));
        let (service, (tool, validator)) = found.ok_or_else(|| self.unknown_tool(caller, name))?;
        self.admit(caller, service, name)?;
        let wire::Tool { read_only, requires_approval, .. } = *tool;
        let prepared =
            |input_json| Prepared { name: name.to_owned(), input_json, requires_approval, read_only, service };
        Ok((service, input::checked(input, tool, validator).map(prepared)))
    }

    /// Applies the tool's rule. To a person who does not meet it, the tool does not exist.
    pub(crate) fn admit(&self, caller: &Caller, service: usize, name: &str) -> Result<(), Refusal> {
        let access = self.rules.access(caller);
        if !access.shows(service, name) {
            return Err(self.unknown_tool(caller, name));
        }
        if !access.permits(service, name) {
            return Err(Refusal::forbidden(format!(
                "The user's verified claims do not allow the tool {}.",
                Quoted(name)
            )));
        }
        Ok(())
    }

    pub(crate) async fn run(&self, caller: &Caller, call: &Prepared, run: wire::Run) -> Result<Box<RawValue>, Refusal> {
        let (name, service) = (&call.name, call.service);
        let request = wire::CallToolRequest { name: name.clone(), input_json: call.input_json.clone(), run: Some(run) };
        match self
            .service(service)
            .call(request, |mut client, request| async move { client.call_tool(request).await })
            .await
        {
            Ok(answer) if answer.output_json.is_empty() => Ok(RawValue::NULL.to_owned()),
            Ok(answer) => RawValue::from_string(answer.output_json)
                .map_err(|_| self.broken(service, "a tool's output is not JSON")),
            Err(status) if status.code() == Code::NotFound => {
                self.refresh(service, Duration::ZERO).await;
                self.provider(|manifest| manifest.tool(name).is_some())
                    .await?
                    .ok_or_else(|| self.unknown_tool(caller, name))?;
                Err(self.refusal(service, status))
            }
            Err(status) => Err(match self.refusal(service, status) {
                refusal if refusal.is_transient() && !call.read_only => {
                    refusal.adding("The tool may have taken effect, so check before calling it again.")
                }
                refusal => refusal,
            }),
        }
    }

    fn unknown_tool(&self, caller: &Caller, name: &str) -> Refusal {
        let offer = self.offer();
        let likeness =
            |tool: &&wire::Tool| strsim::jaro(&format!("{name:.100}").to_lowercase(), &tool.name.to_lowercase());
        let tools = self.shown_to(caller, &offer).into_iter();
        let nearest = tools.max_by(|a, b| likeness(a).total_cmp(&likeness(b))).filter(|tool| likeness(tool) > 0.8);
        let hint = nearest.map(|tool| format!(" Did you mean '{}'?", tool.name)).unwrap_or_default();
        Refusal::invalid(format!("There is no tool {}.{hint}", Quoted(name))).with_status(StatusCode::NOT_FOUND)
    }

    /// A service that cannot be reached is left out, as long as another answers.
    pub(crate) async fn resolve_variables(&self, run: wire::Run) -> Result<Values, Refusal> {
        let resolve = async |index: usize| {
            let Some(manifest) = self.manifest_with(index, |declared| !declared.variables.is_empty()).await? else {
                return Ok(Values::new());
            };
            let answer =
                variables_of(self.service(index), run.clone()).await.map_err(|status| self.refusal(index, status))?;
            if let Ok(values) = typed_values(&answer, &manifest.declared) {
                return Ok(values);
            }
            self.refresh(index, CERTAIN_FOR).await;
            let manifest = self.offer().manifest_of(index).unwrap_or(manifest);
            typed_values(&answer, &manifest.declared).map_err(|fault| self.broken(index, &fault))
        };
        let (mut values, mut is_partial) = (Values::new(), false);
        for outcome in join_all((0..self.services.len()).map(resolve)).await {
            match outcome {
                Ok(more) => values.extend(more),
                Err(refusal) if refusal.is_unavailable() => is_partial = true,
                Err(refusal) => return Err(refusal),
            }
        }
        if is_partial && values.is_empty() { Err(Refusal::unavailable()) } else { Ok(values) }
    }

    /// The subject and the claims of a valid token.
    pub(crate) async fn verify(&self, token: String) -> Result<Option<(String, Box<RawValue>)>, Refusal> {
        let provider = self.provider(|manifest| manifest.declared.verifies_tokens).await?;
        let (service, _) = provider.ok_or_else(|| undeclared("verify"))?;
        let answer =
            verification_of(self.service(service), token).await.map_err(|status| self.refusal(service, status))?;
        if answer.subject.is_empty() {
            return Ok(None);
        }
        if answer.subject.chars().count() > MAX_USER_ID {
            return Err(self.broken(service, "a subject is too long"));
        }
        Ok(Some((answer.subject, self.claims(service, answer.claims_json)?)))
    }

    pub(crate) async fn resolve_user(&self, token: &str, dataset: &str) -> Result<String, Refusal> {
        let Some((service, _)) = self.provider(|manifest| manifest.declared.resolves_users).await? else {
            tracing::error!("the resolver is tool_service, and no tool service resolves users");
            return Err(Refusal::internal());
        };
        let answer =
            user_of(self.service(service), token, dataset).await.map_err(|status| self.refusal(service, status))?;
        Ok(self.claims(service, answer.claims_json)?.get().to_owned())
    }

    pub(crate) async fn resolves_subjects(&self) -> Result<bool, Refusal> {
        Ok(self.provider(|manifest| manifest.declared.resolves_subjects).await?.is_some())
    }

    /// `claims` are those that the user signed in with.
    pub(crate) async fn resolve_subject(&self, subject: &str, claims: &str) -> Result<String, Refusal> {
        if subject.is_empty() {
            return Err(Refusal::forbidden("The token names no subject, so its claims cannot be looked up."));
        }
        let Some((service, _)) = self.provider(|manifest| manifest.declared.resolves_subjects).await? else {
            tracing::error!("the resolver is tool_service, and no tool service resolves subjects");
            return Err(Refusal::internal());
        };
        let answer =
            claims_of(self.service(service), subject, claims).await.map_err(|status| self.refusal(service, status))?;
        Ok(self.claims(service, answer.claims_json)?.get().to_owned())
    }

    /// Tells every service that asked to be told, even if one of them fails.
    pub(crate) async fn notify_approval_requested(&self, run: wire::Run) -> Result<(), Refusal> {
        let listens = |index| self.manifest_with(index, |declared| declared.receives_approval_requests);
        join_all((0..self.services.len()).map(listens)).await;
        let offer = self.offer();
        let notify = async |service: usize| {
            let request = wire::NotifyApprovalRequestedRequest { run: Some(run.clone()) };
            let call = self
                .service(service)
                .call(request, |mut client, request| async move { client.notify_approval_requested(request).await });
            call.await.map(drop).map_err(|status| self.refusal(service, status))
        };
        let listeners = offer.accepted.iter().filter(|(_, manifest)| manifest.declared.receives_approval_requests);
        let listeners: Vec<_> = listeners.map(|(service, _)| *service).collect();
        match join_all(listeners.into_iter().map(notify)).await {
            outcomes if !outcomes.is_empty() => outcomes.into_iter().collect(),
            _ if offer.is_complete => Err(undeclared("the event approval_requested")),
            _ => Err(Refusal::unavailable()),
        }
    }

    fn claims(&self, service: usize, json: String) -> Result<Box<RawValue>, Refusal> {
        let claims = RawValue::from_string(if json.is_empty() { "{}".to_owned() } else { json }).ok();
        claims
            .filter(|claims| claims.get().starts_with('{'))
            .ok_or_else(|| self.broken(service, "claims are not a JSON object"))
    }

    /// Only a deliberate refusal keeps its message.
    fn refusal(&self, service: usize, status: Status) -> Refusal {
        match status.code() {
            Code::DeadlineExceeded => {
                tracing::warn!(service = self.service(service).address(), cause = status.message(), "a call timed out");
                Status::deadline_exceeded("The tool service did not answer in time.").into()
            }
            // This is how tonic reports an answer past our own limit.
            Code::OutOfRange if status.message().contains("decoded message length too large") => {
                Status::failed_precondition("The answer is larger than 16 MiB. Ask for less.").into()
            }
            code if status.message().is_empty() => Status::new(code, "The tool service gave no reason.").into(),
            _ => status.into(),
        }
    }

    fn broken(&self, service: usize, cause: &str) -> Refusal {
        tracing::error!(service = self.service(service).address(), cause, "a tool service broke its contract");
        Refusal::internal()
    }
}

/// An id for one call of a tool. A client's request id or a model's call id will not do, since both are used again.
pub(crate) fn new_call_id() -> String {
    format!("call_{}", cortex_host_ops::random::<16>())
}

pub(super) async fn variables_of(service: &Service, run: wire::Run) -> Result<wire::ResolveVariablesResponse, Status> {
    let request = wire::ResolveVariablesRequest { run: Some(run) };
    service.call(request, |mut client, request| async move { client.resolve_variables(request).await }).await
}

pub(super) async fn verification_of(service: &Service, token: String) -> Result<wire::VerifyTokenResponse, Status> {
    service
        .call(
            wire::VerifyTokenRequest { token },
            |mut client, request| async move { client.verify_token(request).await },
        )
        .await
}

pub(super) async fn user_of(
    service: &Service,
    token: &str,
    dataset: &str,
) -> Result<wire::ResolveUserResponse, Status> {
    let request = wire::ResolveUserRequest { token: token.to_owned(), dataset: dataset.to_owned() };
    service.call(request, |mut client, request| async move { client.resolve_user(request).await }).await
}

pub(super) async fn claims_of(
    service: &Service,
    subject: &str,
    claims: &str,
) -> Result<wire::ResolveSubjectResponse, Status> {
    let request = wire::ResolveSubjectRequest { subject: subject.to_owned(), claims_json: claims.to_owned() };
    service.call(request, |mut client, request| async move { client.resolve_subject(request).await }).await
}

/// The declared variables' values. Any others are dropped.
pub(super) fn typed_values(
    answer: &wire::ResolveVariablesResponse,
    declared: &wire::DescribeResponse,
) -> Result<Values, String> {
    let mut given: Values =
        serde_json::from_str(&answer.values_json).map_err(|_| "the variables' values are not a JSON object")?;
    let take = |variable: &wire::Variable| match given.swap_remove_entry(&variable.name) {
        Some((name, value)) if is_of_type(value.get(), variable.r#type()) => Ok((name, value)),
        _ => Err(format!("the variable '{}' has no value of its declared type", variable.name)),
    };
    declared.variables.iter().map(take).collect()
}

fn undeclared(what: &str) -> Refusal {
    Refusal::invalid(format!("This server does not declare {what}.")).with_status(StatusCode::NOT_FOUND)
}
