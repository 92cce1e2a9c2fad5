//! Holds each tool service to its contract, as far as that can be done without running a tool or sending an event.

use std::time::Duration;

use cortex_host_config::Problems;
use cortex_host_proto::tool::v1 as wire;
use tonic::{Code, Status};

use super::calls::typed_values;
use super::services::{ToolServices, location};
use super::source::ToolSource;

const MADE_UP_TOKEN: &str = "cortex-host-check-is-not-a-token";

impl ToolServices {
    pub(crate) async fn check(&self, problems: &mut Problems) {
        for index in 0..self.count() {
            for fault in self.refresh(index, Duration::ZERO).await {
                problems.add(location(index), fault);
            }
        }
        let catalog = self.catalog();
        for (index, conflicts) in &catalog.conflicts {
            conflicts.iter().for_each(|conflict| {
                problems.add(location(*index), format!("with the services before it, {conflict}"))
            });
        }
        for (index, manifest) in &catalog.accepted {
            let declared = &manifest.declared;
            problems.note(
                &location(*index),
                format!("tools: {}, variables: {}", declared.tools.len(), declared.variables.len()),
            );
            for fault in try_out(self.source(*index), declared).await {
                problems.add(location(*index), fault);
            }
        }
    }
}

async fn try_out(source: &dyn ToolSource, declared: &wire::DescribeResponse) -> Vec<String> {
    let mut faults = source.check().await;
    if !declared.variables.is_empty() {
        let context_json = r#"{"agent":"check","thread":"check","user":null}"#.to_owned();
        let run = wire::Run {
            agent_name: "check".to_owned(),
            thread_id: "check".to_owned(),
            context_json,
            ..Default::default()
        };
        match source.resolve_variables(wire::ResolveVariablesRequest { run: Some(run) }).await {
            Ok(answer) => faults.extend(typed_values(&answer, declared).err()),
            Err(status) => faults.extend(unless_refusal("ResolveVariables, for a run with no user,", &status)),
        }
    }
    if declared.verifies_tokens {
        match source.verify_token(wire::VerifyTokenRequest { token: MADE_UP_TOKEN.to_owned() }).await {
            Ok(answer) => {
                faults.extend((!answer.subject.is_empty()).then(|| "VerifyToken accepts a made-up token".to_owned()))
            }
            Err(status) => faults.extend(unless_refusal("VerifyToken", &status)),
        }
    }
    if declared.resolves_users {
        match source
            .resolve_user(wire::ResolveUserRequest { token: MADE_UP_TOKEN.to_owned(), dataset: String::new() })
            .await
        {
            Ok(_) => faults.push("ResolveUser accepts a made-up token".to_owned()),
            Err(status) => faults.extend(unless_refusal("ResolveUser", &status)),
        }
    }
    if declared.resolves_subjects {
        let request = wire::ResolveSubjectRequest { subject: MADE_UP_TOKEN.to_owned(), claims_json: "{}".to_owned() };
        match source.resolve_subject(request).await {
            Ok(_) => faults.push("ResolveSubject knows a made-up subject".to_owned()),
            Err(status) => faults.extend(unless_refusal("ResolveSubject", &status)),
        }
    }
    faults
}

fn unless_refusal(call: &str, status: &Status) -> Option<String> {
    let is_refusal = matches!(status.code(), Code::InvalidArgument | Code::PermissionDenied | Code::FailedPrecondition);
    (!is_refusal).then(|| format!("{call} failed ({:?}): {}", status.code(), status.message()))
}
