//! A tool for cortex-host's own tests, which misbehaves on request. Leave it out of your copy.

use cortex_host_tool_service::{Run, SetupError, Tool, ToolService};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize, JsonSchema)]
struct SelfTest {
    /// echo, wait, fail or crash
    action: String,
    value: Option<i64>,
    text: Option<String>,
}

struct Waiting;

impl Drop for Waiting {
    fn drop(&mut self) {
        tracing::info!("stopped waiting");
    }
}

pub(crate) fn add_to(service: ToolService) -> Result<ToolService, SetupError> {
    service.tool(Tool::new("selfTest", "Echo, wait, fail or crash."), async |input: SelfTest, run: Run| {
        match input.action.as_str() {
            "wait" => {
                tracing::info!("began waiting");
                let _waiting = Waiting;
                std::future::pending().await
            }
            "fail" | "failEarly" => Err(std::io::Error::other("the password is swordfish").into()),
            "crash" => panic!("the password is swordfish"),
            _ => Ok(json!({
                "value": input.value,
                "textLength": input.text.unwrap_or_default().len(),
                "seen": [run.agent, run.thread_id, run.user.map(|user| user.id), run.tool_call_id, run.token],
                "context": run.context,
            })),
        }
    })
}
