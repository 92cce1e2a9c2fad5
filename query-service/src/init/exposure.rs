//! Which tables and columns a first configuration shows, and by what names.

use std::collections::HashSet;

use heck::ToLowerCamelCase;

use crate::catalog::{MAX_COLUMNS, holds_a_secret};
use crate::names::{MAX_NAME, is_name};
use crate::schema::{Schema, Storage, Table, TableColumn};
use crate::settings::{ColumnSettings, DatasetSettings, DeclaredType};
use crate::value::Type;

/// A table as a dataset that has no rule yet.
pub(super) struct Candidate<'s> {
    pub(super) name: String,
    /// Its position in the schema.
    pub(super) position: usize,
    pub(super) table: &'s Table,
    pub(super) settings: DatasetSettings,
    pub(super) secrets: Vec<&'s str>,
    /// Columns of a type that is not read, and those past the limit.
    pub(super) others_left_out: Vec<&'s str>,
}

pub(super) fn candidates(schema: &Schema) -> Vec<Candidate<'_>> {
    let mut tables: Vec<_> =
        schema.tables.iter().enumerate().filter(|(_, table)| !table.is_partition && table.fault.is_none()).collect();
    // Tables on the search path choose their names first.
    tables.sort_by_key(|(_, table)| (!table.on_search_path, &table.name.schema));
    let mut names = Names::default();
    let mut candidates = Vec::new();
    for (position, table) in tables {
        let mut candidate = expose(position, table);
        if candidate.settings.only.iter().flatten().next().is_none() {
            continue;
        }
        let own = &table.name.name;
        let is_taken = names.0.contains(&own.to_lower_camel_case());
        candidate.name = match table.name.schema.as_ref().filter(|_| is_taken && !table.on_search_path) {
            Some(schema) => names.take(&format!("{schema} {own}"), "table"),
            None => names.take(own, "table"),
        };
        candidate.settings.table = Some(own.clone()).filter(|own| *own != candidate.name);
        candidate.settings.schema = table.name.schema.clone().filter(|_| !table.on_search_path);
        candidates.push(candidate);
    }
    candidates
}

fn expose(position: usize, table: &Table) -> Candidate<'_> {
    let (mut secrets, mut others_left_out, mut shown) = (Vec::new(), Vec::new(), Vec::new());
    for column in table.columns.iter().filter(|column| column.granted) {
        match if column.storage == Storage::PackedUuid { Ok(Type::Text) } else { column.ty.clone() } {
            Ok(ty) if holds_a_secret(table, column, ty) => secrets.push(column.name.as_str()),
            Ok(_) if shown.len() < MAX_COLUMNS => shown.push(column),
            _ => others_left_out.push(column.name.as_str()),
        }
    }
    // Every natural name is reserved, or `only` would take in a column that is meant to stay out.
    let natural = |column: &TableColumn| column.name.to_lower_camel_case();
    let mut names = Names(table.columns.iter().flat_map(|column| [natural(column), column.name.clone()]).collect());
    let mut settings = DatasetSettings::default();
    let mut only = Vec::new();
    for (index, column) in shown.iter().enumerate() {
        let name = natural(column);
        let is_rival = |other: &TableColumn| other.name != column.name && natural(other) == name;
        let rivals = table.columns.iter().filter(|other| is_rival(other)).count();
        let is_first_of_shown = shown.iter().filter(|other| is_rival(other)).count() == rivals
            && !shown[..index].iter().any(|other| is_rival(other));
        let is_renamed = !is_name(&name) || !is_first_of_shown;
        let name = if is_renamed { names.take(&column.name, "column") } else { name };
        let ty = column.ty.is_err().then_some(DeclaredType::String);
        if is_renamed || ty.is_some() {
            let configured =
                ColumnSettings { column: is_renamed.then(|| column.name.clone()), ty, ..Default::default() };
            settings.columns.insert(name.clone(), configured);
        }
        only.push(name);
    }
    settings.only = Some(only);
    Candidate { name: String::new(), position, table, settings, secrets, others_left_out }
}

#[derive(Default)]
struct Names(HashSet<String>);

impl Names {
    /// The legal name nearest to `wanted` that is still free. One that would not start with a letter starts with `kind`.
    fn take(&mut self, wanted: &str, kind: &str) -> String {
        let ascii = deunicode::deunicode(wanted);
        let mut stem = ascii.to_lower_camel_case();
        if !stem.starts_with(|first: char| first.is_ascii_alphabetic()) {
            stem = format!("{kind} {ascii}").to_lower_camel_case();
        }
        let numbered = |number: usize| {
            let suffix = if number == 1 { String::new() } else { number.to_string() };
            stem.chars().take(MAX_NAME - suffix.len()).chain(suffix.chars()).collect::<String>()
        };
        (1..).map(numbered).find(|name| self.0.insert(name.clone())).unwrap_or_default()
    }
}
