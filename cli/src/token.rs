//! `cortex-host token`. It reads only `project` and `[ops]`.

use anyhow::{Context, bail, ensure};
use clap::{Args, Subcommand};
use comfy_table::{Table, presets};
use cortex_host_config::Interval;
use cortex_host_ops::{Grant, Kind, MAX_LIFETIME_HOURS, Ops};
use jiff::Timestamp;

use crate::ConfigFile;
use crate::configuration::Configuration;
use crate::stdio::{json_argument, print};

/// Anything shorter is more likely a slip than a prefix.
const SHORTEST_PREFIX: usize = 6;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Mint a bearer for an MCP client, and print it. It cannot be shown again
    Create {
        #[command(flatten)]
        file: ConfigFile,
        /// What will use it
        #[arg(long)]
        label: String,
        /// The user, as a token's payload, or - to read that from standard input
        #[arg(long, value_name = "JSON")]
        claims: String,
        /// How long it lasts
        #[arg(long, value_name = "TIME", default_value = "30d", value_parser = humantime::parse_duration)]
        expires: std::time::Duration,
    },
    /// List the live tokens, and the OAuth clients that users have allowed
    List {
        #[command(flatten)]
        file: ConfigFile,
        /// Only this user's
        #[arg(long)]
        subject: Option<String>,
    },
    /// End one token, or all of a user's access
    Revoke {
        #[command(flatten)]
        file: ConfigFile,
        #[command(flatten)]
        which: Which,
    },
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Which {
    /// The token's prefix, as it is listed
    prefix: Option<String>,
    /// Every token, OAuth grant and console session of the user with this `sub`
    #[arg(long)]
    subject: Option<String>,
}

pub(crate) async fn run(command: Command) -> anyhow::Result<()> {
    let (Command::Create { file, .. } | Command::List { file, .. } | Command::Revoke { file, .. }) = &command;
    let mut configuration = Configuration::load(&file.config)?;
    let ops = Ops::configure(&configuration.document, &configuration.project, &mut configuration.problems);
    let ops = configuration.accept(ops)?;
    let output = match command {
        Command::Create { label, claims, expires, .. } => {
            let lifetime = Interval(expires).up_to_hours(MAX_LIFETIME_HOURS).map_err(anyhow::Error::msg);
            let terms = cortex_host_gateway::terms(json_argument(&claims, "--claims")?.get(), &label);
            let terms = terms.ok().context("--claims is not a JSON object")?;
            ops.grant(Kind::Token, &terms, lifetime.context("--expires")?, "").await?
        }
        Command::List { subject, .. } => table(&ops.grants(subject.as_deref()).await?),
        Command::Revoke { which: Which { subject: Some(subject), .. }, .. } => {
            ensure!(!subject.is_empty(), "--subject is empty");
            format!("Tokens, grants and sessions revoked: {}.", ops.revoke_subject(&subject).await?)
        }
        Command::Revoke { which: Which { prefix, .. }, .. } => revoke(&ops, &prefix.unwrap_or_default()).await?,
    };
    print(output.as_bytes())
}

/// The start of a prefix will do, and so will a whole token.
async fn revoke(ops: &Ops, start: &str) -> anyhow::Result<String> {
    ensure!(start.len() >= SHORTEST_PREFIX, "give at least {SHORTEST_PREFIX} characters of the token's prefix");
    let mut grants = ops.grants(None).await?;
    grants.retain(|grant| grant.prefix.starts_with(start) || start.starts_with(&grant.prefix));
    match &grants[..] {
        [] => bail!("no live token has this prefix; see `cortex-host token list`"),
        [grant] => ops.revoke(grant).await?,
        several => bail!("{} tokens start like this; give more of the prefix", several.len()),
    }
    Ok(format!("Revoked {} ({}).", grants[0].prefix, grants[0].terms.label))
}

fn table(grants: &[Grant]) -> String {
    if grants.is_empty() {
        return "no tokens".to_owned();
    }
    let moment = |milliseconds: i64| Timestamp::from_second(milliseconds / 1000).unwrap_or_default().to_string();
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(["PREFIX", "KIND", "SUBJECT", "LABEL", "CREATED", "EXPIRES"]);
    for Grant { prefix, kind, terms, created_at, expires_at, .. } in grants {
        table.add_row([prefix, kind.name(), &terms.subject, &terms.label, &moment(*created_at), &moment(*expires_at)]);
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}
