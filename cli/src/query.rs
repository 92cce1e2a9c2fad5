//! `cortex-host query`.

use anyhow::Context;
use clap::Args;
use comfy_table::{Cell, CellAlignment, Table, presets};
use cortex_host_core::Error;
use cortex_host_core::datasets::QueryRequest;
use cortex_host_query_service::Explanation;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::ConfigFile;
use crate::configuration::Configuration;
use crate::stdio::{json_argument, print};

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    file: ConfigFile,
    /// The dataset's name
    dataset: String,
    /// The query, such as '{"limit": 5}', or - to read it from standard input
    #[arg(value_name = "JSON")]
    query: String,
    /// The user, as a token's payload
    #[arg(long, value_name = "JSON", default_value = "{}")]
    claims: String,
    /// The user's IANA time zone [default: UTC]
    #[arg(long, value_name = "ZONE")]
    time_zone: Option<String>,
    /// Print the answer as it goes on the wire
    #[arg(long, conflicts_with = "sql")]
    json: bool,
    /// Print the SQL and the database's plan instead of running it
    #[arg(long)]
    sql: bool,
}

/// Numbers stay as they were written, with all their digits.
#[derive(Deserialize)]
struct Answer<'a> {
    #[serde(borrow)]
    rows: Vec<IndexMap<String, &'a RawValue>>,
    truncated: bool,
}

pub(crate) async fn run(arguments: Arguments) -> anyhow::Result<()> {
    serde_json::from_str::<Map<String, Value>>(&arguments.claims).context("--claims is not a JSON object")?;
    let body = body(&arguments)?;
    let mut configuration = Configuration::load(&arguments.file.config)?;
    let service = configuration.query_service().await;
    let service = configuration.accept(service)?;

    let outcome: Result<Vec<u8>, Error> = async {
        let call = QueryRequest::parse(body.as_bytes())?;
        let request = call.to_message(&arguments.dataset, arguments.claims)?;
        if !arguments.sql {
            return call.answer(service.run(&request).await);
        }
        match service.explain(&request).await {
            Ok(explanation) => Ok(explained(&explanation).into_bytes()),
            Err(failure) => call.answer(Err(failure)),
        }
    }
    .await;
    match outcome {
        Ok(text) if arguments.json || arguments.sql => print(&text),
        Ok(answer) => print(table(&serde_json::from_slice(&answer)?).as_bytes()),
        Err(error) if arguments.json => print(error.to_json().as_bytes()).and(Err(error.into())),
        Err(error) => Err(error.into()),
    }
}

fn body(arguments: &Arguments) -> anyhow::Result<String> {
    let query = json_argument(&arguments.query, "the query")?;
    let context = arguments.time_zone.as_ref().map_or_else(|| json!({}), |zone| json!({ "timeZone": zone }));
    Ok(format!(r#"{{"query":{query},"context":{context}}}"#))
}

fn explained(explanation: &Explanation) -> String {
    let parameters =
        explanation.parameters.iter().zip(1..).map(|(value, number)| format!("-- parameter {number}: {value}"));
    let plan = explanation.plan.iter().map(|line| format!("-- {line}"));
    let lines = [format!("{};", explanation.sql)].into_iter().chain(parameters).chain(["--".to_owned()]).chain(plan);
    lines.collect::<Vec<_>>().join("\n")
}

fn table(answer: &Answer<'_>) -> String {
    let Some(first) = answer.rows.first() else { return "no rows".to_owned() };
    let mut table = Table::new();
    table.load_style(presets::UTF8_FULL_CONDENSED).set_header(first.keys());
    table.add_rows(answer.rows.iter().map(|row| row.values().map(|value| cell(value.get())).collect::<Vec<_>>()));
    let count = answer.rows.len();
    let more = if answer.truncated { ", and more matched" } else { "" };
    format!("{table}\n{count} {}{more}", if count == 1 { "row" } else { "rows" })
}

fn cell(json: &str) -> Cell {
    match serde_json::from_str::<String>(json) {
        // A cell must not be able to send the terminal an escape sequence.
        Ok(text) => {
            let shown = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
            Cell::new(text.chars().map(shown).collect::<String>())
        }
        Err(_) => Cell::new(json).set_alignment(CellAlignment::Right),
    }
}
