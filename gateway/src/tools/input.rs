//! Checks a tool's input before the tool sees it.

use cortex_host_manifest::APPROVAL_TITLE;
use cortex_host_proto::tool::v1 as wire;
use jsonschema::paths::LocationSegment;
use jsonschema::{ValidationError, Validator};
use serde_json::Value;

use crate::json::Json;
use crate::refusal::Refusal;

const MAX_FAULTS_SHOWN: usize = 5;
const MAX_FAULT_LENGTH: usize = 300;

/// The input as the tool gets it, with every digit of its numbers.
pub(super) fn checked(input: &Json, tool: &wire::Tool, validator: &Validator) -> Result<String, Refusal> {
    if !matches!(input, Json::Object(_)) {
        return Err(Refusal::invalid(format!("input: Expected an object, found {}.", input.described())));
    }
    let entries = input.entries().iter().filter(|(key, _)| !(tool.requires_approval && key == APPROVAL_TITLE));
    let text = Json::object_text(entries);
    let value: Value =
        serde_json::from_str(&text).map_err(|_| Refusal::invalid("input: It holds a number that is out of range."))?;
    if validator.is_valid(&value) {
        return Ok(text);
    }
    let faults: Vec<_> = validator.iter_errors(&value).take(MAX_FAULTS_SHOWN).map(|error| described(&error)).collect();
    Err(Refusal::invalid(faults.join(" ")))
}

fn described(error: &ValidationError<'_>) -> String {
    let step = |segment| match segment {
        LocationSegment::Property(key) => format!(".{key}"),
        LocationSegment::Index(index) => format!("[{index}]"),
    };
    let path: String = error.instance_path().iter().map(step).collect();
    // The value itself is left out, since it may be megabytes long.
    format!("{:.MAX_FAULT_LENGTH$}.", format!("input{path}: {}", error.masked_with("the value")))
}
