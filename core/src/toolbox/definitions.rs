//! The tools as a model is told of them. Those for datasets name none, so they are the same size for any database.

use cortex_host_manifest::{DESCRIBE_DATASET, LIST_DATASETS, QUERY_DATASET};
use cortex_host_proto::tool::v1 as wire;
use serde_json::{Map, Value, json};

use super::schema;

/// Claude Code cuts a tool's description at 2,048 characters, so the examples go into the input's schema.
pub(crate) const QUERY_GUIDE: &str = include_str!("query_guide.txt").trim_ascii_end();
pub(crate) const QUERY_EXAMPLES: &str = include_str!("query_examples.txt").trim_ascii_end();

const STAGES: &str = "The stages run in the order of these keys. Every key is optional.";

/// A tool as a model is told of it, over MCP or in a run.
pub struct ToolDefinition {
    /// What the model calls it.
    pub name: String,
    /// What a person is shown.
    pub title: Option<String>,
    /// What the model reads.
    pub description: String,
    /// A JSON Schema that strict clients accept.
    pub input_schema: Map<String, Value>,
    /// What calling it may do.
    pub effect: Effect,
}

/// What calling a tool may do.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    /// It reads the datasets and nothing else.
    ReadsDatasets,
    /// It changes nothing.
    Reads,
    /// It may change something.
    Writes,
}

/// The input of a tool that is tied to one dataset.
pub(crate) fn input_of_one_dataset() -> Value {
    closed_object(json!({ "query": query_schema(STAGES), "timeZone": zone_schema() }), &["query"])
}

pub(crate) fn closed_object(properties: Value, required: &[&str]) -> Value {
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}

pub(super) fn for_datasets() -> Vec<ToolDefinition> {
    let dataset = json!({ "type": "string", "description": "A name from list_datasets" });
    let search = json!({ "type": "string", "description": "Only datasets with this text in a name or description" });
    let tool = |name: &str, title: &str, description: &str, properties: Value, required: &[&str]| ToolDefinition {
        name: name.to_owned(),
        title: Some(title.to_owned()),
        description: description.to_owned(),
        input_schema: schema::into_object(closed_object(properties, required)),
        effect: Effect::ReadsDatasets,
    };
    vec![
        tool(
            LIST_DATASETS,
            "List datasets",
            "List the datasets that the signed-in user may query, each with what it holds. Start here.",
            json!({ "search": search }),
            &[],
        ),
        tool(
            DESCRIBE_DATASET,
            "Describe a dataset",
            "Give a dataset's columns with their types and allowed values, its relations, and the most rows in an answer.",
            json!({ "dataset": dataset }),
            &["dataset"],
        ),
        tool(
            QUERY_DATASET,
            "Query a dataset",
            &format!(
                "Run one query on a dataset, as the signed-in user. Read describe_dataset first for its columns and \
                 relations. {QUERY_GUIDE}"
            ),
            json!({ "dataset": dataset, "query": query_schema(&format!("{STAGES} {QUERY_EXAMPLES}")), "timeZone": zone_schema() }),
            &["dataset", "query"],
        ),
    ]
}

fn zone_schema() -> Value {
    json!({ "type": "string", "description": "The user's IANA zone, such as Europe/Lisbon. Default: UTC" })
}

/// Filters and operands nest, which a schema cannot say without a reference. So their insides are left open.
fn query_schema(description: &str) -> Value {
    let list =
        |description: &str, items: &Value| json!({ "type": "array", "description": description, "items": items });
    let (text, object) = (json!({ "type": "string" }), json!({ "type": "object", "additionalProperties": true }));
    let item = json!({ "anyOf": [text, object] });
    // Gemini takes nothing beside an `anyOf`.
    let filters = |description| json!({ "anyOf": [list(description, &object), object] });
    json!({
        "type": "object",
        "description": description,
        "properties": {
            "join": list("Relation paths. Rarely needed, since naming a path joins it", &text),
            "filter": filters("Filters on the rows, which must all hold"),
            "select": list(r#"Columns, paths or {"expr":operand,"as":alias}. Default: every column"#, &item),
            "groupBy": list("Items as in select", &item),
            "aggregate": list(
                r#"{"fn":…,"col":operand,"as":alias,"filter"?:filter}. fn is count (col is optional), countDistinct, sum, avg, min or max"#,
                &object,
            ),
            "having": filters("Filters on group keys and aggregates"),
            "window": list(r#"{"fn":…,"col":operand,"partitionBy"?:[names],"as":alias}: an aggregate beside each row"#, &object),
            "compute": list(r#"{"expr":operand,"as":alias}, which may read aggregates and windows"#, &object),
            "qualify": filters("Filters on windows and computed values"),
            "rank": {
                "type": "object",
                "description": r#"{"partitionBy"?:[names],"sort":[…],"n":3}: the first n of each partition, with ties"#,
                "additionalProperties": true,
            },
            "sort": list(r#"{"col":name,"dir"?:"asc"|"desc"}"#, &object),
            "offset": { "type": "integer", "description": "Needs a sort" },
            "limit": { "type": "integer" },
        },
    })
}

/// Its output schema is left out: nothing holds a tool to it, and a client would reject a result that strays.
pub(super) fn for_tool(tool: &wire::Tool) -> ToolDefinition {
    ToolDefinition {
        name: tool.name.clone(),
        title: None,
        description: tool.description.clone(),
        input_schema: schema::for_strict_clients(&serde_json::from_str(&tool.input_schema_json).unwrap_or_default()),
        effect: if tool.read_only { Effect::Reads } else { Effect::Writes },
    }
}
