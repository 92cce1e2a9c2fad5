//! `cortex-host demo`: a sample shop in a temporary folder, served like any other configuration.

mod shop;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use anyhow::Context;
use jsonwebtoken::{EncodingKey, Header};
use serde_json::json;

use crate::serve::serve;

const TOKEN_LIFETIME_SECONDS: u64 = 7 * 24 * 3600;

const BEST_SELLERS: &str = r#"{"query": {
    "groupBy": ["product.name"],
    "aggregate": [{"fn": "sum", "col": "amount", "as": "revenue"}],
    "sort": [{"col": "revenue", "dir": "desc"}], "limit": 3}}"#;

const MONTHLY_ORDERS: &str = r#"{"context": {"timeZone": "Europe/Lisbon"}, "query": {
    "filter": {"col": "status", "op": "ne", "value": "cancelled"},
    "groupBy": [{"expr": {"fn": "dateTrunc", "unit": "month", "of": "placedAt"}, "as": "month"}],
    "aggregate": [{"fn": "count", "as": "orders"}, {"fn": "sum", "col": "total", "as": "revenue"}],
    "sort": [{"col": "month", "dir": "desc"}], "limit": 3}}"#;

const COSTS: &str = r#"{"query": {"select": ["name", "cost"], "limit": 2}}"#;

struct Credentials {
    key: String,
    roaster: String,
    teahouse: String,
}

pub(crate) async fn run(listen: &str) -> anyhow::Result<()> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let folder = builder.prefix("cortex-demo-").tempdir().context("cannot make a folder for the demo")?;
    let key = std::env::var("CORTEX_DATASET_KEY").or_else(|_| random_key())?;
    let secret = random_key()?;
    for (file, content) in
        [("cortex.toml", include_str!("cortex.toml")), ("dataset-key", &key), ("jwt-secret", &secret)]
    {
        std::fs::write(folder.path().join(file), content).with_context(|| format!("cannot write the demo's {file}"))?;
    }
    shop::create(&folder.path().join("shop.db")).await.context("cannot create the demo's database")?;

    let roaster = token(&secret, "roaster-finance", 1, "finance")?;
    let credentials = Credentials { key, roaster, teahouse: token(&secret, "teahouse-support", 2, "support")? };
    let config = folder.path().join("cortex.toml");
    serve(&config, Some(listen), |address| print!("{}", tour(address, &credentials, &config))).await
}

fn random_key() -> anyhow::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| anyhow::anyhow!("cannot get random bytes: {error}"))?;
    Ok(hex::encode(bytes))
}

fn token(secret: &str, subject: &str, tenant: u32, role: &str) -> anyhow::Result<String> {
    let expiry = jsonwebtoken::get_current_timestamp() + TOKEN_LIFETIME_SECONDS;
    let claims = json!({ "sub": subject, "tenant_id": tenant, "role": role, "exp": expiry });
    Ok(jsonwebtoken::encode(&Header::default(), &claims, &EncodingKey::from_secret(secret.as_bytes())?)?)
}

/// All of it can be pasted into a POSIX shell.
fn tour(mut address: SocketAddr, credentials: &Credentials, config: &Path) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let call = |dataset: &str, token: &str, body: &str| {
        format!(
            "curl -s -w '\\n' http://{address}/api/datasets/{dataset} \\\n  \
             -H {} \\\n  -H 'X-End-User-Token: {token}' \\\n  -H 'Content-Type: application/json' -d '{body}'",
            shell_quoted(&format!("Authorization: Bearer {}", credentials.key)),
        )
    };
    let Credentials { roaster, teahouse, .. } = credentials;
    format!(
        "# The sample shop is at http://{address}. Paste these into another terminal. Ctrl-C stops it.\n\n\
         # The best sellers, asked by finance at the coffee roaster\n{}\n\n\
         # The same question from support at the tea house gets other rows\n{}\n\n\
         # The last three months at the roaster, on a Lisbon clock\n{}\n\n\
         # Only finance may read cost. For support there is no such column\n{}\n\n\
         # The datasets, as an agent sees them\n\
         curl -s -w '\\n' http://{address}/api/datasets/ -H {}\n\n\
         # The configuration behind all this is {}\n",
        call("orderLines", roaster, BEST_SELLERS),
        call("orderLines", teahouse, BEST_SELLERS),
        call("orders", roaster, MONTHLY_ORDERS),
        call("products", teahouse, COSTS),
        shell_quoted(&format!("Authorization: Bearer {}", credentials.key)),
        config.display(),
    )
}

fn shell_quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
