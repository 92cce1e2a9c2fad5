//! The one path of a tool call: find the tool, apply its rule, check the input, get approval, run it, and audit it.

use std::sync::Arc;

use cortex_host_ops::random;
use cortex_host_proto::tool::v1 as wire;
use serde_json::{Value, json};

use super::approval::{Approval, ApprovalRequest, Approvals, Decision, PendingCall};
use super::definitions::{self, ToolDefinition};
use super::rules::Rules;
use super::{dataset_tools, input};
use crate::audit::Audit;
use crate::datasets::Datasets;
use crate::error::Error;
use crate::identity::{Approver, Authenticator, Caller, Route};
use crate::json::{Json, Quoted};
use crate::upstream::tools::{ToolCatalog, ToolServices};

const NOT_RUN: &str = "The tool has not run.";

/// Lists and runs tools.
pub struct Toolbox {
    pub(crate) services: Arc<ToolServices>,
    pub(crate) rules: Arc<Rules>,
    pub(crate) datasets: Datasets,
    pub(crate) approvals: Approvals,
    pub(crate) authenticator: Arc<Authenticator>,
    pub(crate) audit: Audit,
}

/// One call of a tool.
#[derive(Clone, Copy)]
pub struct ToolCall<'c> {
    endpoint: Endpoint<'c>,
    input_json: &'c str,
    origin: Origin<'c>,
    /// Who approves it, if that is not simply the caller.
    pub(crate) approver: Option<&'c Approver>,
    /// Called just before a tool that is not read-only is sent the call.
    pub(crate) on_write: Option<&'c (dyn Fn() + Sync)>,
}

/// What a call is for.
#[derive(Clone, Copy)]
pub enum Endpoint<'e> {
    /// A query of this dataset.
    Dataset(&'e str),
    /// An application's tool, or one of the three dataset tools.
    Tool(&'e str),
}

/// Which agent makes a call.
#[derive(Clone, Copy)]
pub enum Origin<'o> {
    /// An agent in Cortex, with the context that Cortex sent.
    Cortex(&'o wire::Run),
    /// The name of one of the host's agents, or `mcp`.
    Agent(&'o str),
}

/// What came of a call that was not refused.
#[derive(Debug)]
pub enum Outcome {
    /// The tool's output, as JSON.
    Done(String),
    /// The tool has not run. Show this to the person, and invoke the same call again with their answer.
    NeedsApproval(ApprovalRequest),
}

/// The application's tools that exist for one caller.
pub struct VisibleTools {
    /// In the order of their services.
    pub tools: Vec<wire::Tool>,
    /// False if a service that cannot be used may have more.
    pub is_complete: bool,
}

/// A call that its caller may make, and whose input fits its tool.
struct CheckedCall {
    service: usize,
    input_json: String,
    requires_approval: bool,
    read_only: bool,
}

impl Outcome {
    /// The output of a call that cannot open a request: one with [`Approval::Await`] or [`Approval::Upstream`].
    pub fn into_output(self) -> Result<String, Error> {
        match self {
            Self::Done(output) => Ok(output),
            Self::NeedsApproval(_) => Err(Error::internal()),
        }
    }
}

impl<'c> ToolCall<'c> {
    /// A call with this JSON as its input.
    pub fn new(endpoint: Endpoint<'c>, input_json: &'c str, origin: Origin<'c>) -> Self {
        Self { endpoint, input_json, origin, approver: None, on_write: None }
    }
}

impl Toolbox {
    /// Every tool that the caller has, as a model is told of it.
    pub async fn definitions(&self, caller: &Caller) -> Vec<ToolDefinition> {
        let mut all = if self.datasets.exist() { definitions::for_datasets() } else { Vec::new() };
        let catalog = self.services.recent_catalog().await;
        all.extend(self.visible_in(caller, &catalog).into_iter().map(definitions::for_tool));
        all
    }

    /// The application's tools that the caller may call.
    pub async fn visible_to(&self, caller: &Caller) -> VisibleTools {
        let catalog = self.services.recent_catalog().await;
        VisibleTools {
            tools: self.visible_in(caller, &catalog).into_iter().cloned().collect(),
            is_complete: catalog.is_complete,
        }
    }

    pub(crate) fn visible_in<'c>(&self, caller: &Caller, catalog: &'c ToolCatalog) -> Vec<&'c wire::Tool> {
        let access = self.rules.access(caller);
        catalog.tools().filter(|(service, tool)| access.shows(*service, &tool.name)).map(|(_, tool)| tool).collect()
    }

    /// Runs a tool as the caller.
    pub async fn invoke(&self, caller: &Caller, call: ToolCall<'_>, approval: Approval<'_>) -> Result<Outcome, Error> {
        let has_dataset_tools = self.datasets.exist() && caller.route != Route::Cortex;
        match call.endpoint {
            Endpoint::Dataset(name) => {
                dataset_tools::query_one(&self.datasets, caller, name, call.input_json).await.map(Outcome::Done)
            }
            Endpoint::Tool(name) if has_dataset_tools && dataset_tools::NAMES.contains(&name) => {
                dataset_tools::call(&self.datasets, caller, name, call.input_json).await.map(Outcome::Done)
            }
            // Boxed, so that a query's future stays small.
            Endpoint::Tool(name) => Box::pin(self.invoke_service(caller, name, call, approval)).await,
        }
    }

    async fn invoke_service(
        &self,
        caller: &Caller,
        name: &str,
        call: ToolCall<'_>,
        approval: Approval<'_>,
    ) -> Result<Outcome, Error> {
        let input = Json::parse_body(call.input_json.as_bytes())?;
        let mut recording = self.audit.begin(caller, "tool", name, || input.to_string());
        let checked = self.check(caller, name, &input).await;
        if checked.is_err() {
            recording.set_outcome(&checked);
        }
        let checked = checked?;

        let mut caller = std::borrow::Cow::Borrowed(caller);
        let has_waited = matches!(approval, Approval::Await(_));
        if checked.requires_approval || has_waited {
            let approver = call.approver.cloned().or_else(|| caller.approver());
            let pending = PendingCall { approver, tool: name, input_json: &checked.input_json };
            let decision = self.approvals.decide(&pending, approval).await;
            let refused = |why: &str| Err(Error::forbidden(why).adding(NOT_RUN));
            let stop = match decision {
                Ok(Decision::Approved) => None,
                Ok(Decision::Requested(request)) => Some(("asked", Ok(Outcome::NeedsApproval(request)))),
                Ok(Decision::Declined) => Some((
                    "declined",
                    refused("The user did not approve this call. Do not try it again unless they ask."),
                )),
                Ok(Decision::Unapproved(why)) => Some(("unapproved", refused(&why))),
                Err(error) => Some((error.kind.code(), Err(error))),
            };
            if let Some((audited_as, outcome)) = stop {
                recording.entry.outcome = audited_as.into();
                return outcome;
            }
            recording.restart_clock();
        }

        let run = async {
            // The caller may have lost their access, or a role, while the call waited.
            if has_waited {
                *caller.to_mut() = self.authenticator.recheck(&caller).await.map_err(|error| error.adding(NOT_RUN))?;
                self.apply_rule(&caller, checked.service, name)?;
            }
            if !checked.read_only {
                recording.store_now().await.map_err(|error| error.adding(NOT_RUN))?;
                call.on_write.inspect(|notify| notify());
            }
            self.send(&caller, name, checked, call.origin).await
        };
        let output = run.await;
        recording.set_outcome(&output);
        output.map(Outcome::Done)
    }

    /// An input that does not fit is tried again if the tool's manifest has just changed.
    async fn check(&self, caller: &Caller, name: &str, input: &Json) -> Result<CheckedCall, Error> {
        let (service, checked) = self.check_once(caller, name, input).await?;
        if checked.is_err() && self.services.has_changed(service).await {
            return self.check_once(caller, name, input).await?.1;
        }
        checked
    }

    /// The outer result is whether the caller has such a tool, and the inner whether the input fits.
    async fn check_once(
        &self,
        caller: &Caller,
        name: &str,
        input: &Json,
    ) -> Result<(usize, Result<CheckedCall, Error>), Error> {
        let access = self.rules.access(caller);
        let owner = self
            .services
            .find_service(|service, manifest| access.shows(service, name) && manifest.tool(name).is_some())
            .await?;
        let found = owner.as_ref().and_then(|(service, manifest)| Some((*service, manifest.tool(name)?)));
        let (service, (tool, validator)) = found.ok_or_else(|| self.unknown_tool(caller, name))?;
        self.apply_rule(caller, service, name)?;
        let wire::Tool { read_only, requires_approval, .. } = *tool;
        let checked = |input_json| CheckedCall { service, input_json, requires_approval, read_only };
        Ok((service, input::checked(input, tool, validator).map(checked)))
    }

    /// To a person who does not meet its rule, a tool does not exist.
    fn apply_rule(&self, caller: &Caller, service: usize, name: &str) -> Result<(), Error> {
        let access = self.rules.access(caller);
        if !access.shows(service, name) {
            Err(self.unknown_tool(caller, name))
        } else if access.permits(service, name) {
            Ok(())
        } else if caller.is_resolver_down {
            // The user might have met the rule, had the token been verified.
            Err(Error::unavailable())
        } else {
            Err(Error::forbidden(format!("The user's verified claims do not allow the tool {}.", Quoted(name))))
        }
    }

    async fn send(&self, caller: &Caller, name: &str, call: CheckedCall, origin: Origin<'_>) -> Result<String, Error> {
        let request = wire::CallToolRequest {
            name: name.to_owned(),
            input_json: call.input_json,
            run: Some(origin.run_for(caller)),
        };
        match self.services.call_tool(call.service, request).await {
            Ok(output) => output.ok_or_else(|| self.unknown_tool(caller, name)),
            Err(error) if error.kind.is_transient() && !call.read_only => {
                Err(error.adding("The tool may have taken effect, so check before calling it again."))
            }
            Err(error) => Err(error),
        }
    }

    fn unknown_tool(&self, caller: &Caller, name: &str) -> Error {
        let catalog = self.services.catalog();
        let likeness =
            |tool: &&wire::Tool| strsim::jaro(&format!("{name:.100}").to_lowercase(), &tool.name.to_lowercase());
        let tools = self.visible_in(caller, &catalog).into_iter();
        let nearest = tools.max_by(|a, b| likeness(a).total_cmp(&likeness(b))).filter(|tool| likeness(tool) > 0.8);
        let hint = nearest.map(|tool| format!(" Did you mean '{}'?", tool.name)).unwrap_or_default();
        Error::not_found(format!("There is no tool {}.{hint}", Quoted(name)))
    }
}

impl Origin<'_> {
    /// What the tool's handler is told. A client's own token is never passed on.
    fn run_for(self, caller: &Caller) -> wire::Run {
        let claims_json = caller.claims_json().to_owned();
        // Handlers use it as an idempotency key. A client's request id or a model's call id would not do: both recur.
        let new_id = || format!("call_{}", random::<16>());
        let agent = match self {
            Self::Cortex(run) if run.tool_call_id.is_empty() => {
                return wire::Run { claims_json, tool_call_id: new_id(), ..run.clone() };
            }
            Self::Cortex(run) => return wire::Run { claims_json, ..run.clone() },
            Self::Agent(agent) => agent,
        };
        let (user_claims_json, user) = match caller.person.subject.as_str() {
            "" => (String::new(), Value::Null.to_string()),
            subject => (claims_json.clone(), format!(r#"{{"id":{},"claims":{claims_json}}}"#, json!(subject))),
        };
        let id = new_id();
        wire::Run {
            agent_name: agent.to_owned(),
            user_id: caller.person.subject.clone(),
            user_claims_json,
            context_json: format!(r#"{{"agent":{{"name":{}}},"user":{user},"toolCallId":"{id}"}}"#, json!(agent)),
            tool_call_id: id,
            claims_json,
            ..wire::Run::default()
        }
    }
}
