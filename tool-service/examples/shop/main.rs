//! A shop's tools, the same as in `examples/go-tools` and `examples/java-tools`.
//!
//! Run it with `TOOLS_KEY=… cargo run --example shop`. `TOOLS_LISTEN` moves it from 127.0.0.1:50052.

mod self_test;

use std::env;

use cortex_host_telemetry::Telemetry;
use cortex_host_tool_service::{Claims, Error, Run, Tool, ToolService, User};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Order {
    #[serde(skip)]
    tenant: i64,
    number: &'static str,
    status: &'static str,
    total_cents: i64,
}

const ORDERS: [Order; 3] = [
    Order { tenant: 1, number: "SO-1042", status: "shipped", total_cents: 12_900 },
    Order { tenant: 1, number: "SO-1043", status: "pending", total_cents: 4_300 },
    Order { tenant: 2, number: "SO-2001", status: "shipped", total_cents: 7_800 },
];

#[derive(Deserialize, JsonSchema)]
struct FindOrder {
    /// The order's number, such as SO-1042
    number: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Refund {
    /// The order's number
    number: String,
    /// How much to pay back
    amount_cents: i64,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Refunded {
    refunded_cents: i64,
}

/// Looks only among the orders of the user's own tenant.
fn own_order(number: &str, run: &Run) -> Result<Option<Order>, Error> {
    let tenant = run.claims.as_ref().and_then(|claims| claims.get("tenant_id")?.as_i64());
    let tenant = tenant.ok_or_else(|| Error::forbidden("Only a signed-in user has orders."))?;
    Ok(ORDERS.into_iter().find(|order| order.tenant == tenant && order.number == number))
}

async fn refund(input: Refund, run: Run) -> Result<Refunded, Error> {
    let order = own_order(&input.number, &run)?.ok_or_else(|| Error::invalid_request("There is no such order."))?;
    if order.status != "shipped" {
        return Err(Error::unsupported("Only a shipped order can be refunded."));
    }
    if !(1..=order.total_cents).contains(&input.amount_cents) {
        return Err(Error::invalid_request(format!("Refund from 1 to {} cents.", order.total_cents)));
    }
    Ok(Refunded { refunded_cents: input.amount_cents })
}

/// Stands for a look in your session store.
fn session(token: &str) -> Option<User> {
    account("sample-user").filter(|_| token == "sample-session")
}

/// Stands for a look in your table of users.
fn account(id: &str) -> Option<User> {
    let claims = Claims::from_iter([("sub".to_owned(), id.into()), ("tenant_id".to_owned(), 1.into())]);
    (id == "sample-user").then(|| User { id: id.to_owned(), claims })
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let _telemetry = Telemetry::start("rust-tools")?;
    let user_name = async |run: Run| Ok(run.user.map_or("guest".to_owned(), |user| user.id));
    let mut service = ToolService::new()
        .variable("userName", "The signed-in user", "guest".to_owned(), user_name)?
        .variable("refundDays", "How many days a customer has to ask for a refund", 30, async |_| Ok(30))?
        .tool(Tool::new("findOrder", "Find an order by its number.").read_only(), async |input: FindOrder, run| {
            own_order(&input.number, &run)
        })?
        .tool(Tool::new("refund", "Pay back part or all of a shipped order.").requires_approval(), refund)?
        .verify(async |token| Ok(session(&token)))
        .resolve_user(async |token, _dataset| {
            Ok(session(&token).ok_or_else(|| Error::forbidden("Sign in again."))?.claims)
        })
        .resolve_subject(async |id| Ok(account(&id).ok_or_else(|| Error::forbidden("There is no such user."))?.claims))
        .on_approval_requested(async |run| {
            tracing::info!("approval requested in thread {}", run.thread_id.unwrap_or_default());
            Ok(())
        });
    if env::var_os("TOOLS_SELF_TEST").is_some() {
        service = self_test::add_to(service)?;
    }
    if let Ok(key) = env::var("TOOLS_KEY") {
        service = service.key(key);
    }
    let pem = |variable| env::var_os(variable).map(std::fs::read_to_string).transpose();
    match (pem("TOOLS_TLS_CERT")?, pem("TOOLS_TLS_KEY")?) {
        (Some(certificate), Some(key)) => service = service.tls(certificate, key),
        (None, None) => {}
        _ => return Err("TLS needs both TOOLS_TLS_CERT and TOOLS_TLS_KEY".into()),
    }
    if let Some(authority) = pem("TOOLS_CLIENT_CA")? {
        service = service.client_authority(authority);
    }
    let listener =
        tokio::net::TcpListener::bind(env::var("TOOLS_LISTEN").unwrap_or("127.0.0.1:50052".to_owned())).await?;
    tracing::info!("the tool service listens on {}", listener.local_addr()?);
    Ok(service.serve(listener, async { tokio::signal::ctrl_c().await.unwrap_or(()) }).await?)
}
