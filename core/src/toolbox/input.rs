//! Checks a tool's input before the tool sees it.
//!
//! Deciding is cheap, but explaining is not: jsonschema gathers every fault of every branch of a union, which grows
//! exponentially with the depth of an input under a recursive schema. So how much is explained depends on the input.

use cortex_host_manifest::APPROVAL_TITLE;
use cortex_host_proto::tool::v1 as wire;
use jsonschema::error::ValidationErrorKind;
use jsonschema::paths::LocationSegment;
use jsonschema::{ValidationError, Validator};
use serde_json::Value;

use crate::error::Error;
use crate::json::Json;

const MAX_FAULTS_SHOWN: usize = 5;
const MAX_FAULT_LENGTH: usize = 1000;

/// A larger input is told only its first fault.
const MAX_BYTES_EXPLAINED_FULLY: usize = 4096;

/// Under a schema with references, a deeper input is told only that it does not fit.
const MAX_LEVELS_EXPLAINED: usize = 4;

/// The input as the tool gets it, with every digit of its numbers.
pub(super) fn checked(input: &Json, tool: &wire::Tool, validator: &Validator) -> Result<String, Error> {
    input.expect_object("input")?;
    let entries = input.entries().iter().filter(|(key, _)| !(tool.requires_approval && key == APPROVAL_TITLE));
    let text = Json::object_text(entries);
    check(&text, input, &tool.input_schema_json, validator).map(|()| text)
}

/// `text` is what is checked, and `input` the same as it was parsed.
pub(crate) fn check(text: &str, input: &Json, schema: &str, validator: &Validator) -> Result<(), Error> {
    let value: Value = serde_json::from_str(text).map_err(|error| Error::invalid(format!("input: {error}.")))?;
    if validator.is_valid(&value) {
        return Ok(());
    }
    let may_recur = ["\"$ref\"", "\"$dynamicRef\"", "\"$recursiveRef\""].iter().any(|key| schema.contains(key));
    let faults: Vec<_> = if may_recur && input.levels() > MAX_LEVELS_EXPLAINED {
        vec!["input: It does not fit the tool's input schema.".to_owned()]
    } else if text.len() > MAX_BYTES_EXPLAINED_FULLY {
        validator.validate(&value).err().iter().map(described).collect()
    } else {
        validator.iter_errors(&value).take(MAX_FAULTS_SHOWN).map(|error| described(&error)).collect()
    };
    Err(Error::invalid(faults.join(" ")))
}

fn described(error: &ValidationError<'_>) -> String {
    let depth = |error: &ValidationError<'_>| error.instance_path().iter().count();
    let fault = match error.kind() {
        ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context } => {
            // The branch with the fewest faults, and then the deepest, is most likely the one that was meant.
            let likelihood =
                |faults: &&Vec<ValidationError<'_>>| (faults.len(), std::cmp::Reverse(faults.first().map(depth)));
            match context.iter().min_by_key(likelihood).and_then(|faults| faults.first()) {
                Some(inner) => return described(inner),
                None => "no value is allowed here".to_owned(),
            }
        }
        ValidationErrorKind::Enum { options } => format!("the value is not one of {options}"),
        // The value itself is left out, since it may be megabytes long.
        _ => error.masked_with("the value").to_string(),
    };
    let step = |segment| match segment {
        LocationSegment::Property(key) => format!(".{key}"),
        LocationSegment::Index(index) => format!("[{index}]"),
    };
    let path: String = error.instance_path().iter().map(step).collect();
    format!("{:.MAX_FAULT_LENGTH$}.", format!("input{path}: {fault}"))
}
