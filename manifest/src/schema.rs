//! What the manifest's rules need to know of an input schema. Only sub-schemas that apply to the input itself count.

use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::APPROVAL_TITLE;

pub(crate) fn describes_an_object(root: &Value) -> bool {
    // A `$ref` can form a cycle, and can make a small schema branch without end.
    let mut steps_left = 10_000;
    is_object(root, root, 0, &mut steps_left)
}

fn is_object(root: &Value, schema: &Value, depth: usize, steps_left: &mut usize) -> bool {
    if depth > 32 || *steps_left == 0 {
        return false;
    }
    *steps_left -= 1;
    if let Some(ty) = schema.get("type") {
        return ty == "object" || ty.as_array().is_some_and(|types| types == &["object"]);
    }
    let mut holds = |inner: &Value| is_object(root, inner, depth + 1, steps_left);
    referred(root, schema).into_iter().chain(branches(schema, "allOf")).any(&mut holds)
        || ["anyOf", "oneOf"]
            .iter()
            .any(|union| !branches(schema, union).is_empty() && branches(schema, union).iter().all(&mut holds))
}

/// Cortex adds its property to the top-level `properties`, so only the top level may be closed.
pub(crate) fn obstacle_to_approval_title(root: &Value) -> Option<String> {
    let (mut seen, mut next) = (vec![root], 0);
    while let Some(&schema) = seen.get(next) {
        let is_required = branches(schema, "required").iter().any(|name| name == APPROVAL_TITLE);
        if is_required || schema["properties"].get(APPROVAL_TITLE).is_some() {
            return Some(format!("it requires approval, so its input cannot have its own {APPROVAL_TITLE}"));
        }
        if next > 0 && ["additionalProperties", "unevaluatedProperties"].iter().any(|rest| schema[rest] == false) {
            return Some(format!(
                "it requires approval, and a closed sub-schema of its input leaves no room for {APPROVAL_TITLE}"
            ));
        }
        let combined = ["allOf", "anyOf", "oneOf"].into_iter().flat_map(|key| branches(schema, key));
        let conditional = ["then", "else"].into_iter().filter_map(|key| schema.get(key));
        let dependent = schema["dependentSchemas"].as_object().into_iter().flat_map(|schemas| schemas.values());
        seen.extend(combined.chain(conditional).chain(dependent));
        if let Some(target) =
            referred(root, schema).filter(|target| !seen.iter().any(|known| std::ptr::eq(*known, *target)))
        {
            seen.push(target);
        }
        next += 1;
    }
    None
}

fn branches<'s>(schema: &'s Value, key: &str) -> &'s [Value] {
    schema[key].as_array().map_or(&[], Vec::as_slice)
}

fn referred<'s>(root: &'s Value, schema: &Value) -> Option<&'s Value> {
    let fragment = percent_decode_str(schema["$ref"].as_str()?.strip_prefix('#')?).decode_utf8().ok()?;
    root.pointer(&fragment).or_else(|| anchored(root, &fragment))
}

fn anchored<'s>(schema: &'s Value, name: &str) -> Option<&'s Value> {
    match schema {
        _ if schema["$anchor"] == name => Some(schema),
        Value::Object(keywords) => keywords.values().find_map(|inner| anchored(inner, name)),
        Value::Array(branches) => branches.iter().find_map(|inner| anchored(inner, name)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_may_be_said_in_several_ways() {
        let object = json!({ "type": "object" });
        for (schema, expected) in [
            (object.clone(), true),
            (json!({ "oneOf": [object, { "$ref": "#/$defs/a" }], "$defs": { "a": object } }), true),
            (json!({ "allOf": [{ "required": ["a"] }, object] }), true),
            (json!({ "anyOf": [object, { "type": "null" }] }), false),
            (json!({ "type": ["object", "null"] }), false),
            (json!({ "anyOf": [] }), false),
            (json!({ "allOf": [{ "$ref": "#" }, { "$ref": "#" }] }), false),
            (json!({}), false),
            (json!(true), false),
        ] {
            assert_eq!(describes_an_object(&schema), expected, "{schema}");
        }
    }

    #[test]
    fn room_for_the_approval_title() {
        let (closed, titled) =
            (json!({ "additionalProperties": false }), json!({ "properties": { "approvalTitle": {} } }));
        for (schema, has_room) in [
            (closed.clone(), true),
            (json!({ "properties": { "inner": closed, "other": titled }, "$defs": { "unused": titled } }), true),
            (json!({ "anyOf": [{ "$ref": "#" }] }), true),
            (titled.clone(), false),
            (json!({ "allOf": [{ "$ref": "#/$defs/A%3CB%3E" }], "$defs": { "A<B>": titled } }), false),
            (json!({ "$ref": "#x", "$defs": { "a": { "$anchor": "x", "additionalProperties": false } } }), false),
            (json!({ "required": ["approvalTitle"] }), false),
            (json!({ "oneOf": [{}, { "anyOf": [titled] }] }), false),
            (json!({ "allOf": [{ "unevaluatedProperties": false }] }), false),
            (json!({ "$ref": "#/$defs/a", "$defs": { "a": closed } }), false),
        ] {
            assert_eq!(obstacle_to_approval_title(&schema).is_none(), has_room, "{schema}");
        }
    }
}
