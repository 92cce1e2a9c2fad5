//! Builds the catalog: each dataset's table and columns, then the relations, then the rules that follow relations.

use std::collections::HashMap;

use cortex_host_config::{Location, Problems};
use indexmap::IndexMap;

use super::draft::Draft;
use super::template::Context;
use super::{Catalog, Dataset, DatasetId, Rows, SessionSettings, columns, relations, rules};
use crate::claims::DeclaredClaims;
use crate::names::{NAME_RULE, is_name, nearest, quoted, suggestion};
use crate::schema::Schema;
use crate::settings::{AllDatasets, DatasetSettings, Direction};
use crate::syntax::Grammar;

const MAX_DESCRIPTION: usize = 500;
const DEFAULT_MAX_ROWS: i64 = 500;
const HIGHEST_MAX_ROWS: i64 = 5000;

impl Catalog {
    /// Reports what is wrong whatever the database holds, so that it is listed even when none can be reached.
    pub(crate) fn check_settings(settings: &AllDatasets, claims: &DeclaredClaims, problems: &mut Problems) {
        if settings.is_empty() {
            problems.add(Location::section("datasets"), "there is no dataset; add one, such as [datasets.orders]");
        }
        for (name, dataset) in settings {
            let location = Location::section("datasets").key(name);
            if !is_name(name) {
                problems.add(location.clone(), NAME_RULE);
            }
            if dataset.description.as_ref().is_some_and(|text| text.chars().count() > MAX_DESCRIPTION) {
                problems.add(location.key("description"), format!("it has more than {MAX_DESCRIPTION} characters"));
            }
            if dataset.max_rows.is_some_and(|rows| !(1..=HIGHEST_MAX_ROWS).contains(&rows)) {
                problems.add(location.key("max_rows"), format!("it must be from 1 to {HIGHEST_MAX_ROWS}"));
            }
            rules::check_settings(dataset, claims, &location, problems);
            columns::check_settings(dataset, &location, problems);
        }
    }

    pub(crate) fn build(
        settings: &AllDatasets,
        claims: DeclaredClaims,
        session: &IndexMap<String, String>,
        schema: &Schema,
        dialect: &dyn Grammar,
        problems: &mut Problems,
    ) -> Self {
        let session = SessionSettings::new(session, &claims, problems);
        let context = Context { schema, claims: &claims, dialect };
        let mut drafts = Vec::new();
        for (name, settings) in settings {
            let location = Location::section("datasets").key(name);
            let Some(table) = find_table(name, settings, schema, &location, problems) else { continue };
            let found = &schema.tables[table];
            let comment = found.comment.iter().flat_map(|comment| comment.chars().take(MAX_DESCRIPTION));
            let dataset = Dataset {
                name: name.clone(),
                description: settings.description.clone().unwrap_or_else(|| comment.collect()),
                rows: Rows::all_of(&found.name),
                scoped_via: None,
                require: Default::default(),
                columns: columns::build(settings, found, context, &location, problems),
                relations: IndexMap::new(),
                row_key: columns::row_key(found),
                order_by: Vec::new(),
                max_rows: settings.max_rows.unwrap_or(DEFAULT_MAX_ROWS).clamp(1, HIGHEST_MAX_ROWS) as u32,
            };
            let mut draft = Draft { dataset, settings, location, table };
            rules::set_own(&mut draft, found, context, problems);
            rules::set_row_security(&mut draft, found, &session, problems);
            set_order(&mut draft, problems);
            drafts.push(draft);
        }
        rules::check_unguarded(&drafts, schema, problems);
        let primaries = primaries(&drafts, schema, problems);
        let unpublished = relations::build(&mut drafts, settings, &primaries, schema, problems);
        rules::follow_scope_via(&mut drafts, &unpublished, problems);
        let datasets = drafts.into_iter().map(|draft| (draft.dataset.name.clone(), draft.dataset)).collect();
        Self { datasets, claims, session, disabled: Default::default() }
    }
}

fn find_table(
    name: &str,
    settings: &DatasetSettings,
    schema: &Schema,
    location: &Location,
    problems: &mut Problems,
) -> Option<usize> {
    if problems.is_unreadable(&location.key("table")) || problems.is_unreadable(&location.key("schema")) {
        return None;
    }
    let wanted = settings.table.as_deref().unwrap_or(name);
    let message = match schema.find(settings.schema.as_deref(), wanted) {
        Some(table) => match &schema.tables[table].fault {
            None => return Some(table),
            Some(fault) => format!("{} cannot be read: {fault}", quoted(wanted)),
        },
        None => {
            let names = || schema.tables.iter().map(|table| table.name.name.as_str());
            let elsewhere = schema.tables.iter().find(|table| table.name.name == wanted);
            let offer = match elsewhere.and_then(|table| table.name.schema.as_ref()) {
                Some(other) => format!(" There is one under schema = {other:?}."),
                None if nearest(wanted, names()).is_empty() => String::new(),
                None => format!(" {}", suggestion(wanted, "tables", names())),
            };
            format!("the database has no table or view {}.{offer}", quoted(wanted))
        }
    };
    problems.add(location.key("table"), message);
    None
}

fn set_order(draft: &mut Draft<'_>, problems: &mut Problems) {
    for (index, key) in draft.settings.order_by.iter().enumerate() {
        match draft.column(&key.col) {
            Ok(_) => draft.dataset.order_by.push((key.col.clone(), key.dir == Some(Direction::Desc))),
            Err(message) => problems.add(draft.location.key("order_by").index(index), message),
        }
    }
}

/// For each table that has datasets, the one that derived relations lead to.
fn primaries(drafts: &[Draft<'_>], schema: &Schema, problems: &mut Problems) -> HashMap<usize, DatasetId> {
    let mut by_table: IndexMap<usize, Vec<DatasetId>> = IndexMap::new();
    for (id, draft) in drafts.iter().enumerate() {
        by_table.entry(draft.table).or_default().push(id);
    }
    let choose = |(table, all): (usize, Vec<DatasetId>)| {
        let those = |test: fn(&DatasetSettings) -> bool| -> Vec<_> {
            all.iter().copied().filter(|id| test(drafts[*id].settings)).collect()
        };
        let (marked, whole) = (those(|settings| settings.primary), those(|settings| settings.only.is_none()));
        let rivals = [&marked, &whole].into_iter().find(|rivals| !rivals.is_empty()).unwrap_or(&all);
        if let [_, second, ..] = rivals[..] {
            let names: Vec<_> = rivals.iter().map(|id| drafts[*id].dataset.name.as_str()).collect();
            let (names, table) = (names.join(" and "), &schema.tables[table].name);
            let message = format!("{names} read the same table, {table}; mark exactly one with primary = true");
            problems.add(drafts[second].location.clone(), message);
        }
        (table, rivals[0])
    };
    by_table.into_iter().map(choose).collect()
}

impl Draft<'_> {
    pub(super) fn column(&self, name: &str) -> Result<&super::Column, String> {
        self.dataset.columns.get(name).ok_or_else(|| {
            let offer = suggestion(name, "columns", self.dataset.columns.keys().map(String::as_str));
            format!("{} exposes no column {}. {offer}", self.dataset.name, quoted(name))
        })
    }
}
