//! Runs one of the application's tools for a signed-in person.

use cortex_host_proto::tool::v1::Run;
use serde_json::{Value, json};

use crate::calls::{Caller, Calls};
use crate::refusal::Refusal;
use crate::tools::{Prepared, new_call_id};

/// The client's token is never passed on.
pub(crate) async fn run(calls: &Calls, caller: &Caller, agent: &str, call: &Prepared) -> Result<String, Refusal> {
    let user = match caller.person.subject.as_str() {
        "" => Value::Null.to_string(),
        subject => format!(r#"{{"id":{},"claims":{}}}"#, json!(subject), caller.claims),
    };
    let id = new_call_id();
    let run = Run {
        agent_name: agent.to_owned(),
        user_id: caller.person.subject.clone(),
        user_claims_json: if caller.person.subject.is_empty() { String::new() } else { caller.claims.clone() },
        context_json: format!(r#"{{"agent":{{"name":{}}},"user":{user},"toolCallId":"{id}"}}"#, json!(agent)),
        tool_call_id: id,
        claims_json: caller.claims.clone(),
        ..Run::default()
    };
    Ok(Box::<str>::from(calls.run_tool(caller, call, run).await?).into())
}
