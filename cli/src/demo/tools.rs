//! The sample shop's tools, written with the Rust SDK. Like the datasets, each keeps to its user's tenant.

use std::sync::Arc;

use cortex_host_tool_service::{Claims, Error, Run, Tool, ToolService, User};
use jsonwebtoken::{DecodingKey, Validation};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::SqliteConnection;
use tokio::sync::Mutex;

const FIND: &str = "
    SELECT orders.id, status, customers.name, CAST(round(total * 100) AS INTEGER),
        (SELECT coalesce(sum(cents), 0) FROM refunds WHERE order_id = orders.id)
    FROM orders JOIN customers ON customers.id = customer_id WHERE number = ? AND orders.tenant_id = ?";

type Shop = Arc<Mutex<SqliteConnection>>;

#[derive(Deserialize, JsonSchema)]
struct FindOrder {
    /// The order's number, such as SO-1042
    number: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Refund {
    /// The order's number
    number: String,
    /// How much to pay back
    #[schemars(range(min = 1))]
    amount_cents: i64,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Order {
    #[serde(skip)]
    id: i64,
    number: String,
    status: String,
    customer: String,
    total_cents: i64,
    refunded_cents: i64,
}

pub(super) fn declare(shop: SqliteConnection, jwt_secret: &str) -> anyhow::Result<ToolService> {
    let shop = Arc::new(Mutex::new(shop));
    let for_refunds = Arc::clone(&shop);
    let key = DecodingKey::from_secret(jwt_secret.as_bytes())?;
    let user_name = async |run: Run| Ok(run.user.map_or("guest".to_owned(), |user| user.id));
    let may_refund = async |run: Run| Ok(is_finance(&run));
    let find_order =
        Tool::new("findOrder", "Find one of the user's orders by its number. Answers null if there is none.");
    let refund_order = Tool::new("refund", "Pay back part or all of a shipped order. Only finance may.");
    Ok(ToolService::new()
        .variable("userName", "The signed-in user", "guest".to_owned(), user_name)?
        .variable("mayRefund", "Whether the user may refund orders", false, may_refund)?
        .tool(find_order.read_only(), move |input, run| find_order_in(Arc::clone(&shop), input, run))?
        .tool(refund_order.requires_approval(), move |input, run| refund(Arc::clone(&for_refunds), input, run))?
        .verify(move |token| std::future::ready(Ok(user_of(&token, &key))))
        .on_approval_requested(async |run| {
            tracing::info!(agent = run.agent, "a call waits for approval");
            Ok(())
        }))
}

fn user_of(token: &str, key: &DecodingKey) -> Option<User> {
    let claims: Claims = jsonwebtoken::decode(token, key, &Validation::default()).ok()?.claims;
    Some(User { id: claims.get("sub")?.as_str()?.to_owned(), claims })
}

fn is_finance(run: &Run) -> bool {
    run.claims.as_ref().and_then(|claims| claims.get("role")).is_some_and(|role| role == "finance")
}

async fn find_order_in(shop: Shop, input: FindOrder, run: Run) -> Result<Option<Order>, Error> {
    own_order(&mut *shop.lock().await, input.number, &run).await
}

/// A run with no verified user has no tenant, and so finds nothing.
async fn own_order(shop: &mut SqliteConnection, number: String, run: &Run) -> Result<Option<Order>, Error> {
    let tenant = run.claims.as_ref().and_then(|claims| claims.get("tenant_id")?.as_i64());
    let found = sqlx::query_as(FIND).bind(&number).bind(tenant).fetch_optional(shop).await?;
    Ok(found.map(|(id, status, customer, total_cents, refunded_cents)| Order {
        id,
        number,
        status,
        customer,
        total_cents,
        refunded_cents,
    }))
}

async fn refund(shop: Shop, input: Refund, run: Run) -> Result<Order, Error> {
    if !is_finance(&run) {
        return Err(Error::forbidden("Only finance may refund an order."));
    }
    let mut shop = shop.lock().await;
    let order = own_order(&mut shop, input.number, &run)
        .await?
        .ok_or_else(|| Error::invalid_request("There is no such order."))?;
    if order.status != "shipped" {
        return Err(Error::unsupported(format!(
            "The order is {}, and only a shipped one can be refunded.",
            order.status
        )));
    }
    let left = order.total_cents - order.refunded_cents;
    if input.amount_cents > left {
        return Err(Error::invalid_request(format!("At most {left} cents are left to refund.")));
    }
    sqlx::query("INSERT INTO refunds (order_id, cents) VALUES (?, ?)")
        .bind(order.id)
        .bind(input.amount_cents)
        .execute(&mut *shop)
        .await?;
    Ok(Order { refunded_cents: order.refunded_cents + input.amount_cents, ..order })
}
