//! `cortex-host demo`: a sample shop and its tools, in a temporary folder, served like any other configuration.

mod shop;
mod tools;
mod tour;

use anyhow::Context;
use jsonwebtoken::{EncodingKey, Header};
use serde_json::json;
use tokio::net::TcpListener;

use self::tour::Tour;
use crate::serve::serve;

const TOKEN_LIFETIME_SECONDS: u64 = 7 * 24 * 3600;

pub(crate) async fn run(listen: &str) -> anyhow::Result<()> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let folder = builder.prefix("cortex-demo-").tempdir().context("cannot make a folder for the demo")?;
    let chosen_or_random = |variable| std::env::var(variable).or_else(|_| random_key());
    let (secret, tools_key) = (random_key()?, random_key()?);
    let tour = Tour {
        dataset_key: chosen_or_random("CORTEX_DATASET_KEY")?,
        server_key: chosen_or_random("CORTEX_SERVER_KEY")?,
        roaster: token(&secret, "roaster-finance", 1, "finance")?,
        teahouse: token(&secret, "teahouse-support", 2, "support")?,
        config: folder.path().join("cortex.toml"),
    };
    let tools_listener = TcpListener::bind("127.0.0.1:0").await.context("cannot listen for the demo's tools")?;
    std::fs::create_dir(folder.path().join("agents")).context("cannot make a folder for the demo's agents")?;
    for (file, content) in [
        ("agents/cortex.agent.sales_analyst.manifest.json", include_str!("sales_analyst.json")),
        ("cortex.toml", include_str!("cortex.toml")),
        ("dataset-key", &tour.dataset_key),
        ("server-key", &tour.server_key),
        ("jwt-secret", &secret),
        ("tools-key", &tools_key),
        ("tools-endpoint", &format!("http://{}", tools_listener.local_addr()?)),
    ] {
        std::fs::write(folder.path().join(file), content).with_context(|| format!("cannot write the demo's {file}"))?;
    }
    let shop = shop::create(&folder.path().join("shop.db")).await.context("cannot create the demo's database")?;
    let tools = tools::declare(shop, &secret)?.key(tools_key);

    let users = [
        ("Finance at the coffee roaster", tour.roaster.clone()),
        ("Support at the tea house", tour.teahouse.clone()),
        ("The host's admin", token(&secret, "host-admin", 1, "admin")?),
    ]
    .map(|(name, token)| (name.to_owned(), token));

    tokio::select! {
        ended = serve(&tour.config, Some(listen), &users, |address| print!("{}", tour.text(address))) => ended,
        ended = tools.serve(tools_listener, std::future::pending()) => Ok(ended?),
    }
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
