//! A manifest as the fields of the editor's form, and back.

use cortex_host_core::Error;
use cortex_host_core::agents::{AccessChange, Grounding, Guardrails, Manifest, ManifestTool};

use crate::http::form::Form;

/// More than a manifest may have tools, so that one too many is reported.
const MAX_ROWS: usize = 128;

const OF_A_TOOL: [&str; 4] = ["name", "endpoint", "description", "input_schema"];

pub(super) fn of_tool(row: usize, field: &str) -> String {
    format!("tools.{row}.{field}")
}

/// The rows in which anything is written.
pub(super) fn tool_rows(form: &Form) -> impl Iterator<Item = usize> {
    (0..MAX_ROWS).filter(|row| OF_A_TOOL.iter().any(|field| form.get(&of_tool(*row, field)).is_some()))
}

pub(super) fn form(manifest: &Manifest) -> Form {
    let Manifest { display_name, description, icon, persona_prompt, model, tools, guardrails, .. } = manifest.clone();
    let own = [
        ("display_name", display_name),
        ("description", description.unwrap_or_default()),
        ("icon", icon.unwrap_or_default()),
        ("persona_prompt", persona_prompt),
        ("model", model.unwrap_or_default()),
        ("scope", guardrails.scope),
        ("grounding", if guardrails.grounding == Grounding::Tools { "tools" } else { "" }.to_owned()),
        ("verify", if guardrails.verify { "yes" } else { "" }.to_owned()),
        ("max_tool_calls", guardrails.max_tool_calls.to_string()),
    ];
    let of_tools = tools.into_iter().enumerate().flat_map(|(row, tool)| {
        let schema = tool.input_schema.map(|schema| format!("{schema:#}")).unwrap_or_default();
        OF_A_TOOL.map(|field| of_tool(row, field)).into_iter().zip([tool.name, tool.endpoint, tool.description, schema])
    });
    own.map(|(field, value)| (field.to_owned(), value)).into_iter().chain(of_tools).collect()
}

/// What the form has no field for is taken from `current`.
pub(super) fn manifest(form: &Form, current: &Manifest) -> Result<Manifest, Error> {
    let text = |field: &str| form.lines(field).trim().to_owned();
    let optional = |field: &str| Some(text(field)).filter(|text| !text.is_empty());
    let unsaved = |why: String| Error::invalid(format!("Nothing is saved. {why}."));
    let tool = |row| {
        let [name, endpoint, description, schema] = OF_A_TOOL.map(|field| text(&of_tool(row, field)));
        let schema = Some(schema).filter(|schema| !schema.is_empty()).map(|schema| serde_json::from_str(&schema));
        let input_schema = schema
            .transpose()
            .map_err(|error| unsaved(format!("The input schema of {name:.64} is not JSON: {error}")))?;
        Ok(ManifestTool { name, description, input_schema, endpoint })
    };
    let kept = tool_rows(form).filter(|row| form.get(&of_tool(*row, "remove")).is_none());
    Ok(Manifest {
        display_name: text("display_name"),
        description: optional("description"),
        icon: optional("icon"),
        persona_prompt: text("persona_prompt"),
        model: optional("model"),
        tools: kept.map(tool).collect::<Result<_, Error>>()?,
        guardrails: Guardrails {
            scope: text("scope"),
            grounding: if form.get("grounding").is_some() { Grounding::Tools } else { Grounding::None },
            verify: form.get("verify").is_some(),
            // Out of range, and reported as that.
            max_tool_calls: text("max_tool_calls").parse().unwrap_or(0),
        },
        ..current.clone()
    })
}

pub(super) fn access(form: &Form) -> AccessChange<'_> {
    AccessChange {
        revision: number(form, "revision"),
        owner: form.text("owner").trim(),
        is_private: form.text("visibility") != "everyone",
        shares: form.text("shares").lines().map(str::trim).filter(|line| !line.is_empty()).collect(),
    }
}

/// A missing number is 0, which no version or revision has.
pub(super) fn number(form: &Form, field: &str) -> i64 {
    form.text(field).parse().unwrap_or_default()
}
