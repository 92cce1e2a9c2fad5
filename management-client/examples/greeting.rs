//! Sets an agent's English greeting, and keeps its other locales and settings.
//!
//! `CORTEX_URL=… CORTEX_MANAGEMENT_KEY=… cargo run --example greeting -- AGENT_ID 'Hello there'`

use std::env;

use cortex_host_management_client::{Error, Field, ManagementClient, SaveSettings};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, id, english] = &env::args().collect::<Vec<_>>()[..] else {
        return Err("give an agent's id and a greeting".into());
    };
    let setting = |name| env::var(name).unwrap_or_default();
    let management = ManagementClient::new(&setting("CORTEX_URL"), &setting("CORTEX_MANAGEMENT_KEY"))?;

    let mut greeting = management.agents().get(id).await?.greeting;
    greeting.insert("en".to_owned(), english.clone());
    let mut patch = SaveSettings::new(id);
    patch.greeting = Field::Set(greeting);
    match management.in_language("en").agents().save_settings(&patch).await {
        Ok(_) => println!("{:?}", management.agents().get(id).await?.greeting),
        Err(Error::Refused(refusal)) if refusal.code == "FORBIDDEN" => println!("{refusal}"),
        Err(other) => return Err(other.into()),
    }
    Ok(())
}
