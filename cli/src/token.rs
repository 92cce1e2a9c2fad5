//! `cortex-host token`. It reads only `project` and `[ops]`.

use anyhow::{Context, bail, ensure};
use clap::{Args, Subcommand};
use comfy_table::{Table, presets};
use cortex_host_config::Interval;
use cortex_host_ops::{Grant, GrantKind, GrantTerms, MAX_LIFETIME_HOURS, Ops};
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
        target: RevokeTarget,
        /// With --subject, only in this tenant, such as tenant_id=2
        #[arg(long, requires = "subject", conflicts_with = "prefix")]
        tenant: Option<String>,
    },
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub(crate) struct RevokeTarget {
    /// The token's prefix, as it is listed
    prefix: Option<String>,
    /// Every token, OAuth grant and console session of the user with this `sub`, in every tenant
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
            let terms = cortex_host_core::identity::grant_terms(json_argument(&claims, "--claims")?.get(), &label);
            let (mut terms, lifetime) =
                (terms.ok().context("--claims is not a JSON object")?, lifetime.context("--expires")?);
            terms.person.tenant =
                ops.auth.tenancy().await?.map(|tenancy| tenancy.tenant_of(&terms.claims)).unwrap_or_default();
            ops.auth.grant(GrantKind::Token, &GrantTerms { vouched_until: i64::MAX, ..terms }, lifetime, "").await?
        }
        Command::List { subject, .. } => table(&listed(&ops, subject.as_deref()).await?),
        Command::Revoke { target: RevokeTarget { subject: Some(subject), .. }, tenant, .. } => {
            revoke_subject(&ops, &subject, tenant.as_deref()).await?
        }
        Command::Revoke { target: RevokeTarget { prefix, .. }, .. } => {
            revoke(&ops, &prefix.unwrap_or_default()).await?
        }
    };
    print(output.as_bytes())
}

async fn listed(ops: &Ops, subject: Option<&str>) -> anyhow::Result<Vec<Grant>> {
    Ok(ops.auth.grants(subject).await?.into_iter().filter(|grant| grant.kind != GrantKind::Session).collect())
}

async fn revoke_subject(ops: &Ops, subject: &str, tenant: Option<&str>) -> anyhow::Result<String> {
    ensure!(!subject.is_empty(), "--subject is empty");
    let tenant = match tenant {
        Some(tenant) => {
            let tenancy = ops
                .auth
                .tenancy()
                .await?
                .context("--tenant needs a gateway to have run on this store, to say what a tenant is")?;
            Some(tenancy.parse(tenant).map_err(anyhow::Error::msg).context("--tenant")?)
        }
        None => None,
    };
    Ok(format!("Tokens, grants and sessions revoked: {}.", ops.auth.revoke_subject(subject, tenant.as_deref()).await?))
}

/// The start of a prefix will do, and so will a whole token.
async fn revoke(ops: &Ops, start: &str) -> anyhow::Result<String> {
    ensure!(start.len() >= SHORTEST_PREFIX, "give at least {SHORTEST_PREFIX} characters of the token's prefix");
    let mut grants = listed(ops, None).await?;
    grants.retain(|grant| grant.prefix.starts_with(start) || start.starts_with(&grant.prefix));
    match &grants[..] {
        [] => bail!("no live token has this prefix; see `cortex-host token list`"),
        [grant] => ops.auth.revoke(grant).await?,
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
    table
        .load_style(presets::NOTHING)
        .set_header(["PREFIX", "KIND", "SUBJECT", "TENANT", "LABEL", "CREATED", "EXPIRES"]);
    for Grant { prefix, kind, terms, created_at, expires_at, .. } in grants {
        let tenant = if terms.person.has_tenant() { &terms.person.tenant } else { "-" };
        table.add_row([
            prefix,
            kind.name(),
            &terms.person.subject,
            tenant,
            &terms.label,
            &moment(*created_at),
            &moment(*expires_at),
        ]);
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}
