//! Fires a trigger, approves what its run asks for, and prints the output.
//!
//! `CORTEX_URL=… CORTEX_AGENT=reviewer TRIGGER_SECRET=… cargo run --example review`

use std::env;
use std::time::Duration;

use cortex_host_trigger_client::{Outcome, Settings, TriggerClient};
use serde_json::{Value, json};

const TRIGGER: &str = "pr-opened";
const WAIT: Duration = Duration::from_secs(10);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let setting = |name| env::var(name).unwrap_or_default();
    let triggers = TriggerClient::new(
        Settings::new(setting("CORTEX_URL"), setting("CORTEX_AGENT")).secret(setting("TRIGGER_SECRET")),
    )?;
    if !triggers.can_fire(TRIGGER) {
        println!("Set CORTEX_URL, CORTEX_AGENT and TRIGGER_SECRET to fire {TRIGGER}.");
        return Ok(());
    }
    let mut firing = triggers.fire(TRIGGER, &json!({ "number": 7 }), WAIT).await?;
    loop {
        firing = match (firing.outcome, firing.approvals.first()) {
            (Outcome::Started, _) => triggers.poll(TRIGGER, &firing.id, Duration::from_secs(600)).await?,
            (Outcome::AwaitingApproval, Some(call)) => {
                println!("approving {}", call.tool_name.as_deref().unwrap_or("a call"));
                triggers.answer(TRIGGER, &firing.id, &call.tool_call_id, true, WAIT).await?
            }
            _ => break,
        };
    }
    match firing.output_as::<Value>()? {
        Some(output) => println!("{output}"),
        None => println!("{:?}: {}", firing.outcome, firing.reason.unwrap_or_default()),
    }
    Ok(())
}
