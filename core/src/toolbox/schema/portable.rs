//! Rewrites the parts of a schema that are valid, but that some client or provider refuses.

use serde_json::{Value, json};

use super::{HOLD_SCHEMAS, HOLD_SCHEMAS_BY_NAME, Object, flattened, into_object};

/// Here everyone takes a boolean, and some take nothing else.
const HOLD_BOOLEANS: [&str; 3] = ["additionalProperties", "unevaluatedProperties", "unevaluatedItems"];

/// The schema must have no reference, and no union at its root.
pub(super) fn root(schema: Object) -> Object {
    let mut schema = rewritten(schema);
    describe_odd_properties(&mut schema);
    schema
}

fn rewrite(schema: &mut Value) {
    match schema {
        // The TypeScript SDK takes only an object for a property's schema.
        Value::Bool(true) => *schema = json!({}),
        Value::Bool(false) => *schema = json!({ "not": {} }),
        Value::Array(schemas) => schemas.iter_mut().for_each(rewrite),
        Value::Object(keywords) => *keywords = rewritten(std::mem::take(keywords)),
        _ => {}
    }
}

fn rewritten(mut schema: Object) -> Object {
    update_draft(&mut schema);
    // Gemini has no `oneOf`.
    if let Some(branches) = schema.shift_remove("oneOf") {
        schema.entry("anyOf").or_insert(branches);
    }
    if schema.contains_key("anyOf") && schema.contains_key("properties") {
        schema = flattened(schema);
    }
    for (keyword, value) in &mut schema {
        match (keyword.as_str(), value) {
            (keyword, Value::Bool(_)) if HOLD_BOOLEANS.contains(&keyword) => {}
            (keyword, value) if HOLD_SCHEMAS.contains(&keyword) => rewrite(value),
            (keyword, Value::Object(named)) if HOLD_SCHEMAS_BY_NAME.contains(&keyword) => {
                named.values_mut().for_each(rewrite);
            }
            _ => {}
        }
    }
    match schema.shift_remove("anyOf") {
        Some(Value::Array(branches)) => lone_union(branches, schema),
        _ => with_items(schema),
    }
}

/// Anthropic reads every schema as draft 2020-12.
fn update_draft(schema: &mut Object) {
    let rest = schema.shift_remove("additionalItems");
    if let Some(tuple) = schema.get_mut("items").filter(|items| items.is_array()) {
        let tuple = std::mem::replace(tuple, rest.unwrap_or(Value::Bool(true)));
        schema.insert("prefixItems".to_owned(), tuple);
    }
    schema.retain(|keyword, value| !(keyword.starts_with("exclusiveM") && value.is_boolean()));
}

/// OpenAI and Gemini refuse an array without them.
fn with_items(mut schema: Object) -> Object {
    let is_array = |ty: &Value| ty == "array" || ty.as_array().is_some_and(|types| types.contains(&json!("array")));
    if schema.get("type").is_some_and(is_array) {
        schema.entry("items").or_insert_with(|| json!({}));
    }
    schema
}

/// Gemini takes nothing beside an `anyOf`. So the type goes into each branch, and the other keywords into one, since
/// copies of them could multiply.
fn lone_union(branches: Vec<Value>, mut beside: Object) -> Object {
    let spliced = branches.into_iter().map(into_object).flat_map(|mut branch| match branch.shift_remove("anyOf") {
        Some(Value::Array(inner)) => inner.into_iter().map(into_object).collect(),
        _ => vec![branch],
    });
    let (mut branches, ty): (Vec<_>, _) = (spliced.collect(), beside.shift_remove("type"));
    if let Some(first) = branches.iter_mut().find(|branch| branch.get("type").is_none_or(|ty| ty != "null")) {
        for (keyword, value) in beside {
            match (first.get_mut(&keyword), value) {
                (Some(Value::String(own)), Value::String(shared)) if keyword == "description" => {
                    *own = format!("{shared}\n\n{own}");
                }
                (Some(_), _) => {}
                (None, value) => drop(first.insert(keyword, value)),
            }
        }
    }
    let typed = branches.into_iter().map(|mut branch| {
        if let Some(ty) = &ty {
            branch.entry("type").or_insert_with(|| ty.clone());
        }
        with_items(branch)
    });
    into_object(json!({ "anyOf": typed.collect::<Value>() }))
}

/// Anthropic refuses some names for the root's properties, so the model is told of those in words.
fn describe_odd_properties(root: &mut Object) {
    let is_plain = |name: &str| {
        (1..=64).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
    };
    let Some(Value::Object(properties)) = root.get_mut("properties") else { return };
    let odd: Object;
    (*properties, odd) = std::mem::take(properties).into_iter().partition(|(name, _)| is_plain(name));
    if odd.is_empty() {
        return;
    }
    let mut odd_required = Vec::new();
    if let Some(Value::Array(required)) = root.get_mut("required") {
        odd_required.extend(required.extract_if(.., |name| name.as_str().is_some_and(|name| odd.contains_key(name))));
    }
    let more = json!({ "properties": odd, "required": odd_required });
    let own = root.get("description").and_then(Value::as_str).unwrap_or_default();
    root.insert("description".to_owned(), format!("{own}\n\nIt also takes: {more}").trim_start().into());
    root.insert("additionalProperties".to_owned(), true.into());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_refused_form_becomes_one_that_takes_the_same_values() {
        let (text, null) = (json!({ "type": "string" }), json!({ "type": "null" }));
        for (given, expected) in [
            (json!(true), json!({})),
            (json!(false), json!({ "not": {} })),
            (
                json!({ "properties": { "deep": true }, "additionalProperties": false, "default": true }),
                json!({ "properties": { "deep": {} }, "additionalProperties": false, "default": true }),
            ),
            (json!({ "type": "array", "items": true }), json!({ "type": "array", "items": {} })),
            (json!({ "type": ["array", "null"] }), json!({ "type": ["array", "null"], "items": {} })),
            (json!({ "items": [text] }), json!({ "prefixItems": [text], "items": {} })),
            (json!({ "minimum": 1, "exclusiveMinimum": true }), json!({ "minimum": 1 })),
            (
                json!({ "description": "Why", "anyOf": [(null), { "oneOf": [text, true], "description": "How" }] }),
                json!({ "anyOf": [(null), { "type": "string", "description": "Why\n\nHow" }, {}] }),
            ),
            (
                json!({ "type": "integer", "oneOf": [{ "const": 1 }, { "const": 2 }] }),
                json!({ "anyOf": [{ "const": 1, "type": "integer" }, { "const": 2, "type": "integer" }] }),
            ),
            (
                json!({ "properties": { "a": text }, "anyOf": [{ "required": ["a"] }, { "properties": { "b": true } }] }),
                json!({ "properties": { "a": text, "b": {} }, "required": [] }),
            ),
        ] {
            let schema = root(into_object(json!({ "properties": { "field": given } })));
            assert_eq!(schema["properties"]["field"], expected, "{given}");
        }
    }

    #[test]
    fn a_property_with_an_odd_name_is_told_in_words() {
        let properties = json!({ "id": {}, "$top": { "type": "integer" } });
        let given = json!({ "properties": properties, "required": ["id", "$top"], "additionalProperties": false });
        let told = r#"It also takes: {"properties":{"$top":{"type":"integer"}},"required":["$top"]}"#;
        assert_eq!(
            Value::from(root(into_object(given))),
            json!({ "properties": { "id": {} }, "required": ["id"], "additionalProperties": true, "description": told })
        );
    }
}
