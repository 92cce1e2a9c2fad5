//! `cortex-host demo`: a sample shop and its tools, served like any other configuration.

mod folder;
mod instructions;
mod model;
mod shop;
mod tools;

use std::path::Path;

use anyhow::Context;
use cortex_host_core::random;
use jsonwebtoken::{EncodingKey, Header};
use serde_json::json;
use tokio::net::TcpListener;

use self::folder::Folder;
use self::instructions::Instructions;
use crate::serve::serve;

const TOKEN_LIFETIME_SECONDS: u64 = 7 * 24 * 3600;

pub(crate) async fn run(listen: &str, kept: Option<&Path>) -> anyhow::Result<()> {
    let tools_listener = TcpListener::bind("127.0.0.1:0").await.context("cannot listen for the demo's tools")?;
    let folder = Folder::open(kept, &format!("http://{}", tools_listener.local_addr()?))?;
    let key = |file| anyhow::Ok(folder.keep(file, &random::<16>())?.trim_end().to_owned());
    for (file, variable) in [("dataset-key", "CORTEX_DATASET_KEY"), ("server-key", "CORTEX_SERVER_KEY")] {
        std::env::var(variable).iter().try_for_each(|chosen| folder.write(file, chosen))?;
    }
    if !folder.path("agents").exists() {
        folder.write("agents/cortex.agent.sales_analyst.manifest.json", include_str!("sales_analyst.json"))?;
    }
    let kept_config = folder.keep("cortex.toml", include_str!("cortex.toml"))?;
    let (config, about_model) = model::configure(&kept_config);
    if config != kept_config {
        folder.write("cortex.toml", &config)?;
    }
    let secret = key("jwt-secret")?;
    let shop = shop::open(&folder.path("shop.db")).await.context("cannot open the demo's database")?;
    let tools = tools::declare(shop, &secret)?.key(key("tools-key")?);
    let instructions = Instructions {
        dataset_key: key("dataset-key")?,
        server_key: key("server-key")?,
        roaster: token(&secret, "roaster-finance", 1, "finance")?,
        teahouse: token(&secret, "teahouse-support", 2, "support")?,
    };

    let users = [
        ("Finance at the coffee roaster", instructions.roaster.clone()),
        ("Support at the tea house", instructions.teahouse.clone()),
        ("The host's admin", token(&secret, "host-admin", 1, "admin")?),
    ]
    .map(|(name, token)| (name.to_owned(), token));

    let announce = |address| {
        folder.write("calls.sh", &instructions.all_calls(address)).unwrap_or_else(|error| tracing::warn!("{error:#}"));
        print!("{}", instructions.welcome(address, &about_model, &folder.path("")));
    };
    let config = folder.path("cortex.toml");
    tokio::select! {
        ended = serve(&config, Some(listen), &users, announce) => ended,
        ended = tools.serve(tools_listener, std::future::pending()) => Ok(ended?),
    }
}

fn token(secret: &str, subject: &str, tenant: u32, role: &str) -> anyhow::Result<String> {
    let expiry = jsonwebtoken::get_current_timestamp() + TOKEN_LIFETIME_SECONDS;
    let claims = json!({ "sub": subject, "tenant_id": tenant, "role": role, "exp": expiry });
    Ok(jsonwebtoken::encode(&Header::default(), &claims, &EncodingKey::from_secret(secret.as_bytes())?)?)
}
