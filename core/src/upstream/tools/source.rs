//! The trait that every kind of tool service implements, and its entry in the configuration.

use cortex_host_config::claims::RequireSettings;
use cortex_host_config::{Interval, Keys};
use cortex_host_proto::tool::v1 as wire;
use serde::Deserialize;
use tonic::Status;

use crate::upstream::transport::ClientTls;

/// One `[[tool_services]]` entry.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SourceSettings {
    pub(super) kind: SourceKind,
    pub(super) endpoint: Option<String>,
    pub(super) key: Option<Keys>,
    pub(super) timeout: Option<Interval>,
    pub(super) tls: Option<ClientTls>,
    pub(crate) public: Option<bool>,
    pub(crate) require: Option<RequireSettings>,
}

/// The protocol that a tool service speaks.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum SourceKind {
    /// `cortex.tool.v1`.
    #[default]
    Cortex,
}

/// Where tools come from. The messages and status codes are those of `tool.proto`, whatever the source itself speaks.
///
/// A source keeps to its own timeout, and never repeats a call. Rules, input checks, approvals and the audit log are
/// applied before it is called. The methods that have a default are called only if its manifest declares them.
#[tonic::async_trait]
pub trait ToolSource: Send + Sync {
    /// What the log calls it, such as its host and port.
    fn label(&self) -> String;

    /// Its manifest. This is asked about once a second while there are calls.
    async fn describe(&self) -> Result<wire::DescribeResponse, Status>;

    /// Runs a tool. Dropping the future cancels the call.
    async fn call_tool(&self, request: wire::CallToolRequest) -> Result<wire::CallToolResponse, Status>;

    /// The values of its variables for one run.
    async fn resolve_variables(
        &self,
        _: wire::ResolveVariablesRequest,
    ) -> Result<wire::ResolveVariablesResponse, Status> {
        Err(undeclared())
    }

    /// Says whose token this is, for Cortex.
    async fn verify_token(&self, _: wire::VerifyTokenRequest) -> Result<wire::VerifyTokenResponse, Status> {
        Err(undeclared())
    }

    /// Turns an end user's token into claims.
    async fn resolve_user(&self, _: wire::ResolveUserRequest) -> Result<wire::ResolveUserResponse, Status> {
        Err(undeclared())
    }

    /// Gives a signed-in user's current claims.
    async fn resolve_subject(&self, _: wire::ResolveSubjectRequest) -> Result<wire::ResolveSubjectResponse, Status> {
        Err(undeclared())
    }

    /// Tells it that a call waits for a person.
    async fn notify_approval_requested(
        &self,
        _: wire::NotifyApprovalRequestedRequest,
    ) -> Result<wire::NotifyApprovalRequestedResponse, Status> {
        Err(undeclared())
    }

    /// Faults that only this kind of source can have, for `cortex-host check`.
    async fn check(&self) -> Vec<String> {
        Vec::new()
    }
}

fn undeclared() -> Status {
    Status::unimplemented("this kind of tool service does not offer it")
}
