//! Rewrites a tool's input schema for clients and providers that take no reference and no union at the root. They refuse
//! the whole list of tools for one such schema.
//!
//! The result may allow more than the original. Inputs are still checked against the original.

mod portable;

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};

pub(super) type Object = Map<String, Value>;

/// References can multiply. Past either of these, one stands for any value.
const MAX_INLINED_BYTES: usize = 64 * 1024;
const MAX_NESTED_REFERENCES: usize = 16;

const DROPPED: [&str; 10] = [
    "$schema",
    "$id",
    "$anchor",
    "$defs",
    "definitions",
    "$ref",
    "$dynamicRef",
    "$dynamicAnchor",
    "$recursiveRef",
    "$recursiveAnchor",
];
pub(super) const HOLD_SCHEMAS: [&str; 16] = [
    "items",
    "prefixItems",
    "additionalItems",
    "unevaluatedItems",
    "contains",
    "additionalProperties",
    "unevaluatedProperties",
    "propertyNames",
    "contentSchema",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
];
pub(super) const HOLD_SCHEMAS_BY_NAME: [&str; 4] =
    ["properties", "patternProperties", "dependentSchemas", "dependencies"];

pub(crate) fn for_strict_clients(schema: &Value) -> Object {
    let mut inliner = Inliner { root: schema, entered: vec![schema], room: MAX_INLINED_BYTES };
    let mut root = flattened(into_object(inliner.inline(schema)));
    root.insert("type".to_owned(), "object".into());
    root.entry("properties").or_insert_with(|| json!({}));
    portable::root(root)
}

pub(crate) fn into_object(value: Value) -> Object {
    if let Value::Object(object) = value { object } else { Object::new() }
}

struct Inliner<'s> {
    root: &'s Value,
    entered: Vec<&'s Value>,
    room: usize,
}

impl<'s> Inliner<'s> {
    fn inline(&mut self, schema: &'s Value) -> Value {
        let keywords = match schema {
            Value::Object(keywords) => keywords,
            Value::Array(schemas) => return schemas.iter().map(|schema| self.inline(schema)).collect(),
            other => return other.clone(),
        };
        let mut inlined = keywords.get("$ref").and_then(|to| self.follow(to.as_str()?)).unwrap_or_default();
        for (keyword, value) in keywords.iter().filter(|(keyword, _)| !DROPPED.contains(&keyword.as_str())) {
            let value = match value {
                _ if HOLD_SCHEMAS.contains(&keyword.as_str()) => self.inline(value),
                Value::Object(named) if HOLD_SCHEMAS_BY_NAME.contains(&keyword.as_str()) => {
                    named.iter().map(|(name, schema)| (name.clone(), self.inline(schema))).collect()
                }
                _ => value.clone(),
            };
            match (inlined.get_mut(keyword), value) {
                (Some(Value::Object(known)), Value::Object(more)) if keyword == "properties" => known.extend(more),
                (Some(Value::Array(known)), Value::Array(more)) if keyword == "required" => add_new(known, more),
                (_, value) => drop(inlined.insert(keyword.clone(), value)),
            }
        }
        inlined.into()
    }

    fn follow(&mut self, reference: &str) -> Option<Object> {
        let target = self.root.pointer(&percent_decode_str(reference.strip_prefix('#')?).decode_utf8().ok()?)?;
        let recurs = self.entered.iter().any(|entered| std::ptr::eq(*entered, target));
        if !recurs && self.room > 0 {
            self.room = self.room.saturating_sub(target.to_string().len());
        }
        if recurs || self.room == 0 || self.entered.len() > MAX_NESTED_REFERENCES {
            return Some(target.get("type").map(|ty| ("type".to_owned(), ty.clone())).into_iter().collect());
        }
        self.entered.push(target);
        let inlined = self.inline(target);
        self.entered.pop();
        Some(into_object(inlined))
    }
}

/// Takes the properties of each branch in. One that every alternative requires stays required.
pub(super) fn flattened(mut root: Object) -> Object {
    for keyword in ["allOf", "anyOf", "oneOf"] {
        let Some(Value::Array(branches)) = root.shift_remove(keyword) else { continue };
        let mut branches: Vec<_> = branches.into_iter().map(|branch| flattened(into_object(branch))).collect();
        let names = |schema: &Object| schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
        let (lists, mut required): (Vec<_>, _) = (branches.iter().map(names).collect(), names(&root));
        let is_needed = |name: &&Value| keyword == "allOf" || lists.iter().all(|list| list.contains(name));
        add_new(&mut required, lists.iter().flatten().filter(is_needed).cloned());
        root.insert("required".to_owned(), required.into());

        let mut variants = indexmap::IndexMap::<String, Vec<Value>>::new();
        for properties in branches.iter_mut().filter_map(|branch| branch.shift_remove("properties")) {
            into_object(properties)
                .into_iter()
                .for_each(|(name, one)| add_new(variants.entry(name).or_default(), [one]));
        }
        let mut properties = into_object(root.shift_remove("properties").unwrap_or_default());
        for (name, mut schemas) in variants {
            let joined = if keyword == "allOf" { "allOf" } else { "anyOf" };
            let schema = if schemas.len() == 1 { schemas.remove(0) } else { json!({ joined: schemas }) };
            properties.entry(name).or_insert(schema);
        }
        root.insert("properties".to_owned(), properties.into());
    }
    root.retain(|keyword, _| !["not", "if", "then", "else", "enum"].contains(&keyword.as_str()));
    root
}

fn add_new(known: &mut Vec<Value>, more: impl IntoIterator<Item = Value>) {
    for value in more {
        if !known.contains(&value) {
            known.push(value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inlines_references_and_cuts_recursion() {
        let node = json!({ "type": "object", "properties": { "next": { "$ref": "#/$defs/a%20node" } } });
        let schema = json!({
            "type": "object",
            "$defs": { "a node": node },
            "properties": { "first": { "$ref": "#/$defs/a%20node", "description": "own" }, "definitions": { "$ref": "#" } },
        });
        let first = json!({ "type": "object", "properties": { "next": { "type": "object" } }, "description": "own" });
        let properties = json!({ "first": first, "definitions": { "type": "object" } });
        assert_eq!(Value::from(for_strict_clients(&schema)), json!({ "type": "object", "properties": properties }));
    }

    #[test]
    fn merges_a_union_at_the_root() {
        let branch = |kind, field: &str| json!({ "properties": { "kind": { "const": kind }, field: {} }, "required": ["kind", field] });
        let merged = for_strict_clients(&json!({ "oneOf": [branch("card", "last4"), branch("bank", "iban")] }));
        let properties =
            json!({ "kind": { "anyOf": [{ "const": "card" }, { "const": "bank" }] }, "last4": {}, "iban": {} });
        assert_eq!(Value::from(merged), json!({ "type": "object", "required": ["kind"], "properties": properties }));
    }

    #[test]
    fn references_that_multiply_stay_small() {
        let level = |depth: usize| {
            let next = json!({ "$ref": format!("#/$defs/{}", depth + 1) });
            (depth.to_string(), json!({ "properties": { "a": next, "b": next, "c": next } }))
        };
        let schema = json!({ "$ref": "#/$defs/0", "$defs": (0..60).map(level).collect::<Object>() });
        let text = Value::from(for_strict_clients(&schema)).to_string();
        assert!(text.len() < MAX_INLINED_BYTES && text.contains("\"c\"") && !text.contains('$'), "{}", text.len());
    }
}
