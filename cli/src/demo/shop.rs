//! Fills the sample shop. The seed is fixed, so only the dates change from run to run: they end today.

use std::path::Path;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection, SqliteConnection};

const SEED: u64 = 1042;
const ORDERS: i64 = 4000;
const DAYS: i64 = 730;
const CUSTOMERS_PER_TENANT: i64 = 48;
const PRODUCTS_PER_TENANT: i64 = 8;

const STREETS: [&str; 12] = [
    "Old Mill",
    "Riverside",
    "Station",
    "Market Square",
    "Lighthouse",
    "Northgate",
    "Linden",
    "Canal",
    "Belvedere",
    "Orchard",
    "Quayside",
    "Clocktower",
];
const SEGMENTS: [(&str, &str); 4] =
    [("cafe", "Café"), ("hotel", "Hotel"), ("office", "Studios"), ("grocer", "Grocers")];
const CITIES: [(&str, &str); 7] = [
    ("Lisbon", "PT"),
    ("Porto", "PT"),
    ("Madrid", "ES"),
    ("Málaga", "ES"),
    ("Lyon", "FR"),
    ("Köln", "DE"),
    ("Utrecht", "NL"),
];

// Each table's rows are bound as one JSON list of lists.
const ADD_CUSTOMERS: &str = "
    INSERT INTO customers SELECT value->>0, value->>1, value->>2, value->>3, value->>4, value->>5, date(value->>6)
    FROM json_each(?)";
const ADD_ORDERS: &str = "
    INSERT INTO orders SELECT value->>0, value->>1, 'SO-' || (1000 + (value->>0)), value->>2, value->>3,
        datetime(value->>4), datetime(value->>5), value->>6, 0, value->>7
    FROM json_each(?)";
const ADD_LINES: &str = "
    INSERT INTO order_lines (order_id, product_id, quantity, unit_price)
    SELECT value->>0, products.id, value->>2, round(price * (1 - (value->>3) / 100.0), 2)
    FROM json_each(?) CROSS JOIN products ON products.id = value->>1";
const FINISH: &str = "
    UPDATE orders SET total = (SELECT round(sum(quantity * unit_price), 2) FROM order_lines WHERE order_id = orders.id);
    ANALYZE";

/// Fills the database unless it has been filled before.
pub(super) async fn open(file: &Path) -> Result<SqliteConnection, sqlx::Error> {
    let options = SqliteConnectOptions::new().filename(file).create_if_missing(true);
    let mut connection = options.disable_statement_logging().connect().await?;
    if sqlx::query("SELECT 1 FROM sqlite_schema").fetch_optional(&mut connection).await?.is_none() {
        let mut transaction = connection.begin().await?;
        fill(&mut transaction).await?;
        transaction.commit().await?;
    }
    Ok(connection)
}

async fn fill(connection: &mut SqliteConnection) -> Result<(), sqlx::Error> {
    let mut random = Rng::with_seed(SEED);
    let now = Timestamp::now().as_second();
    let opening = Timestamp::UNIX_EPOCH + SignedDuration::from_secs(now - now % 86_400) - days(DAYS);

    let customers: Value = (0..2 * CUSTOMERS_PER_TENANT).map(|index| customer(index, opening, &mut random)).collect();
    let (orders, lines): (Vec<_>, Vec<_>) = (1..=ORDERS).map(|id| order(id, opening, &mut random)).unzip();
    sqlx::raw_sql(include_str!("schema.sql")).execute(&mut *connection).await?;
    for (statement, rows) in
        [(ADD_CUSTOMERS, customers), (ADD_ORDERS, orders.into()), (ADD_LINES, lines.concat().into())]
    {
        sqlx::query(statement).bind(rows.to_string()).execute(&mut *connection).await?;
    }
    sqlx::raw_sql(FINISH).execute(&mut *connection).await?;
    Ok(())
}

fn customer(index: i64, opening: Timestamp, random: &mut Rng) -> Value {
    let (tenant, number) = (index / CUSTOMERS_PER_TENANT + 1, (index % CUSTOMERS_PER_TENANT) as usize);
    // The tenants go through the same names in different orders.
    let street = STREETS[(number / SEGMENTS.len() + 5 * tenant as usize) % STREETS.len()];
    let (segment, noun) = SEGMENTS[number % SEGMENTS.len()];
    let (city, country) = CITIES[random.u32(..CITIES.len() as u32) as usize];
    let since = opening - days(random.i64(1..1500));
    json!([index + 1, tenant, format!("{street} {noun}"), segment, city, country, since.to_string()])
}

/// An order and its lines.
fn order(id: i64, opening: Timestamp, random: &mut Rng) -> (Value, Vec<Value>) {
    let tenant = if random.u8(..100) < 60 { 1 } else { 2 };
    // The lesser of two draws makes some customers regulars, and some products best sellers.
    let favourite =
        |random: &mut Rng, count: i64| (tenant - 1) * count + 1 + random.i64(0..count).min(random.i64(0..count));
    // Orders come closer together as the shops grow.
    let day = ((id as f64 / ORDERS as f64).powf(0.8) * (DAYS - 1) as f64) as i64;
    let placed = opening + days(day) + SignedDuration::from_secs(random.i64(6 * 3600..22 * 3600));
    let is_express = random.u8(..100) < 15;
    let shipped =
        placed + SignedDuration::from_mins(if is_express { random.i64(120..1200) } else { random.i64(1200..5000) });
    let status = match random.u8(..100) {
        0..4 => "cancelled",
        _ if day >= DAYS - 5 => "pending",
        _ => "shipped",
    };
    let shipped = (status == "shipped").then(|| shipped.to_string());
    let note = (random.u8(..100) < 3).then_some("Pays late. Call before shipping.");
    let customer = favourite(random, CUSTOMERS_PER_TENANT);

    let mut products: Vec<_> = (0..random.u8(1..=4)).map(|_| favourite(random, PRODUCTS_PER_TENANT)).collect();
    products.sort_unstable();
    products.dedup();
    let line = |product| {
        let quantity = random.u8(1..=12);
        let percent_off = if quantity >= 10 { 5 } else { 0 };
        json!([id, product, quantity, percent_off])
    };
    let lines = products.into_iter().map(line).collect();
    (json!([id, tenant, customer, status, placed.to_string(), shipped, is_express, note]), lines)
}

fn days(count: i64) -> SignedDuration {
    SignedDuration::from_hours(24 * count)
}
