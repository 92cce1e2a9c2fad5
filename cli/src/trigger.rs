//! `cortex-host trigger`.

use std::time::Duration;

use clap::{Args, Subcommand};
use cortex_host_config::Location;
use cortex_host_trigger_client::TriggerClient;

use crate::configuration::Configuration;
use crate::{ConfigFile, stdio};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Fire a trigger
    Fire {
        #[command(flatten)]
        trigger: Trigger,
        /// The payload, or - to read it from standard input
        #[arg(value_name = "JSON", allow_negative_numbers = true)]
        payload: String,
        #[command(flatten)]
        wait: Wait,
    },
    /// Read a firing back
    Read {
        #[command(flatten)]
        trigger: Trigger,
        /// The firing's id
        id: String,
    },
    /// Approve or reject a call that a firing waits on
    Answer {
        #[command(flatten)]
        trigger: Trigger,
        /// The firing's id
        id: String,
        /// The call's toolCallId
        call: String,
        #[command(flatten)]
        decision: Decision,
        #[command(flatten)]
        wait: Wait,
    },
}

#[derive(Args)]
pub(crate) struct Trigger {
    #[command(flatten)]
    file: ConfigFile,
    /// The trigger's name
    name: String,
}

#[derive(Args)]
pub(crate) struct Wait {
    /// How long the engine may hold its answer for the run to end or park
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = humantime::parse_duration)]
    wait: Duration,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Decision {
    /// Let the call run
    #[arg(long)]
    approve: bool,
    /// Refuse the call
    #[arg(long)]
    reject: bool,
}

/// Any firing is a success, whatever its outcome.
pub(crate) async fn run(command: Command) -> anyhow::Result<()> {
    let (Command::Fire { trigger, .. } | Command::Read { trigger, .. } | Command::Answer { trigger, .. }) = &command;
    let mut configuration = Configuration::load(&trigger.file.config)?;
    let (client, name) = (client(&mut configuration), &trigger.name);
    if client.as_ref().is_some_and(|client| !client.can_fire(name)) {
        let message = format!("{name:?} needs a url, an agent, and a secret: the shared one, or its own under secrets");
        configuration.problems.add(Location::section("triggers"), message);
    }
    let client = configuration.accept(client)?;
    let firing = match &command {
        Command::Fire { payload, wait, .. } => {
            client.fire(name, &stdio::json_argument(payload, "the payload")?, wait.wait).await
        }
        Command::Read { id, .. } => client.read(name, id).await,
        Command::Answer { id, call, decision, wait, .. } => {
            client.answer(name, id, call, decision.approve, wait.wait).await
        }
    };
    stdio::print(&serde_json::to_vec(&firing?)?)
}

pub(crate) fn client(configuration: &mut Configuration) -> Option<TriggerClient> {
    let client = TriggerClient::new(configuration.document.section("triggers", &mut configuration.problems));
    client
        .map_err(|invalid| configuration.problems.add(Location::section("triggers").key(invalid.key), invalid.cause))
        .ok()
}
