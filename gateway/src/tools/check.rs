//! Holds each tool service to its contract, as far as that can be done without running a tool or sending an event.

use std::time::Duration;

use cortex_host_config::Problems;
use cortex_host_proto::tool::v1 as wire;
use tonic::{Code, Status};

use super::calls::{claims_of, typed_values, user_of, variables_of, verification_of};
use super::service::Service;
use super::{ToolServices, place};

const MADE_UP_TOKEN: &str = "cortex-host-check-is-not-a-token";

impl ToolServices {
    /// Returns whether some service resolves users, if that could be found out.
    pub(crate) async fn check(&self, problems: &mut Problems) -> Option<bool> {
        for index in 0..self.services.len() {
            for fault in self.refresh(index, Duration::ZERO).await {
                problems.add(place(index), fault);
            }
        }
        let offer = self.offer();
        for (index, conflicts) in &offer.conflicts {
            conflicts
                .iter()
                .for_each(|conflict| problems.add(place(*index), format!("with the services before it, {conflict}")));
        }
        for (index, manifest) in &offer.accepted {
            let declared = &manifest.declared;
            problems.note(
                &place(*index),
                format!("tools: {}, variables: {}", declared.tools.len(), declared.variables.len()),
            );
            for fault in try_out(&self.services[*index].0, declared).await {
                problems.add(place(*index), fault);
            }
        }
        self.rules.gaps(&offer).iter().for_each(|(place, advice)| problems.note(place, advice));
        offer.is_complete.then(|| offer.manifests().any(|manifest| manifest.resolves_users))
    }
}

async fn try_out(service: &Service, declared: &wire::DescribeResponse) -> Vec<String> {
    let mut faults = Vec::new();
    if service.keys.is_some() && service.describe_without_key().await.is_ok() {
        faults.push("it answers a caller who has no key".to_owned());
    }
    if !declared.variables.is_empty() {
        let context_json = r#"{"agent":"check","thread":"check","user":null}"#.to_owned();
        let run = wire::Run {
            agent_name: "check".to_owned(),
            thread_id: "check".to_owned(),
            context_json,
            ..Default::default()
        };
        match variables_of(service, run).await {
            Ok(answer) => faults.extend(typed_values(&answer, declared).err()),
            Err(status) => faults.extend(unless_refusal("ResolveVariables, for a run with no user,", &status)),
        }
    }
    if declared.verifies_tokens {
        match verification_of(service, MADE_UP_TOKEN.to_owned()).await {
            Ok(answer) => {
                faults.extend((!answer.subject.is_empty()).then(|| "VerifyToken accepts a made-up token".to_owned()))
            }
            Err(status) => faults.extend(unless_refusal("VerifyToken", &status)),
        }
    }
    if declared.resolves_users {
        match user_of(service, MADE_UP_TOKEN, "").await {
            Ok(_) => faults.push("ResolveUser accepts a made-up token".to_owned()),
            Err(status) => faults.extend(unless_refusal("ResolveUser", &status)),
        }
    }
    if declared.resolves_subjects {
        match claims_of(service, MADE_UP_TOKEN, "{}").await {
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
