//! The rules for a tool service's manifest. The gateway and the Rust SDK both apply them.

mod schema;

use std::collections::HashSet;

use cortex_host_proto::tool::v1::{DescribeResponse, Tool, Variable, VariableType};
use serde_json::Value;

/// The property that Cortex adds to the input of a tool that requires approval.
pub const APPROVAL_TITLE: &str = "approvalTitle";

const MAX_NAME: usize = 64;
const MAX_VARIABLES: usize = 100;
const MAX_TOOLS: usize = 500;
const MAX_VARIABLE_DESCRIPTION: usize = 200;
const MAX_TOOL_DESCRIPTION: usize = 1024;

/// A validator recurses along a chain of references, so a long one would overflow its stack.
const MAX_REFERENCES: usize = 200;

/// The gateway's own tools.
pub const DATASET_TOOLS: [&str; 3] = [LIST_DATASETS, DESCRIBE_DATASET, QUERY_DATASET];
/// The gateway's tool that lists the datasets.
pub const LIST_DATASETS: &str = "list_datasets";
/// The gateway's tool that describes one dataset.
pub const DESCRIBE_DATASET: &str = "describe_dataset";
/// The gateway's tool that runs a query.
pub const QUERY_DATASET: &str = "query_dataset";

/// Every rule that these manifests break together: a name declared twice, too many of a thing, a role taken twice.
pub fn conflicts(manifests: &[&DescribeResponse]) -> Vec<String> {
    let variables = manifests.iter().flat_map(|manifest| &manifest.variables).map(|variable| variable.name.as_str());
    let tools = manifests.iter().flat_map(|manifest| &manifest.tools).map(|tool| tool.name.as_str());
    let mut faults = Vec::new();
    for (kind, names, most) in
        [("variable", variables.collect::<Vec<_>>(), MAX_VARIABLES), ("tool", tools.collect(), MAX_TOOLS)]
    {
        let mut seen = HashSet::new();
        faults.extend(
            names.iter().filter(|name| !seen.insert(**name)).map(|name| about(kind, name, "it is declared twice")),
        );
        if names.len() > most {
            faults.push(format!("there are {} {kind}s, and at most {most} are allowed", names.len()));
        }
    }
    if manifests.iter().filter(|manifest| manifest.verifies_tokens).count() > 1 {
        faults.push("only one service may verify tokens".to_owned());
    }
    if manifests.iter().filter(|manifest| manifest.resolves_users).count() > 1 {
        faults.push("only one service may resolve users".to_owned());
    }
    if manifests.iter().filter(|manifest| manifest.resolves_subjects).count() > 1 {
        faults.push("only one service may resolve subjects".to_owned());
    }
    faults
}

/// Every rule that a variable breaks on its own. `reserved` are names to refuse beside the gateway's own.
pub fn variable_faults(variable: &Variable, reserved: &[String]) -> Vec<String> {
    let mut faults = common_faults(&variable.name, &variable.description, MAX_VARIABLE_DESCRIPTION, reserved);
    if variable.r#type() == VariableType::Unspecified {
        faults.push("it needs a type: string, number or boolean".to_owned());
    } else if !is_of_type(&variable.example_json, variable.r#type()) {
        faults.push("its example is not JSON of its type".to_owned());
    }
    faults.iter().map(|fault| about("variable", &variable.name, fault)).collect()
}

/// Every rule that a tool breaks on its own. Whether its schema is valid JSON Schema is left to a validator.
pub fn tool_faults(tool: &Tool, reserved: &[String]) -> Vec<String> {
    let mut faults = common_faults(&tool.name, &tool.description, MAX_TOOL_DESCRIPTION, reserved);
    match serde_json::from_str::<Value>(&tool.input_schema_json) {
        Err(error) => faults.push(format!("its input schema is not JSON: {error}")),
        Ok(_) if tool.input_schema_json.matches("\"$ref\"").count() > MAX_REFERENCES => {
            faults.push(format!("its input schema has more than {MAX_REFERENCES} references"));
        }
        Ok(input) if !schema::describes_an_object(&input) => {
            faults.push("its input schema is not an object's; it needs \"type\": \"object\"".to_owned());
        }
        Ok(input) if tool.requires_approval => faults.extend(schema::obstacle_to_approval_title(&input)),
        Ok(_) => {}
    }
    let output = Some(&tool.output_schema_json).filter(|schema| !schema.is_empty());
    if output.is_some_and(|schema| !matches!(serde_json::from_str(schema), Ok(Value::Object(_) | Value::Bool(_)))) {
        faults.push("its output schema is not a JSON Schema".to_owned());
    }
    faults.iter().map(|fault| about("tool", &tool.name, fault)).collect()
}

/// Whether `json` is a value of a variable's type.
pub fn is_of_type(json: &str, ty: VariableType) -> bool {
    matches!(
        (serde_json::from_str(json), ty),
        (Ok(Value::String(_)), VariableType::String)
            | (Ok(Value::Number(_)), VariableType::Number)
            | (Ok(Value::Bool(_)), VariableType::Boolean)
    )
}

fn common_faults(name: &str, description: &str, longest: usize, reserved: &[String]) -> Vec<String> {
    let is_identifier = name.len() <= MAX_NAME
        && name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_');
    let rules = [
        (
            is_identifier,
            format!("a name is a letter, then letters, digits or _, and has at most {MAX_NAME} characters"),
        ),
        (
            !DATASET_TOOLS.contains(&name) && !reserved.iter().any(|taken| taken == name),
            "the name is reserved".to_owned(),
        ),
        (description.chars().count() <= longest, format!("its description has more than {longest} characters")),
    ];
    rules.into_iter().filter(|(holds, _)| !holds).map(|(_, fault)| fault).collect()
}

fn about(kind: &str, name: &str, fault: &str) -> String {
    format!("the {kind} '{:.100}': {fault}", name.escape_debug().to_string())
}
