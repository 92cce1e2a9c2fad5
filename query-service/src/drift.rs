//! What a configuration still means after columns that it names have been dropped.

use std::collections::HashMap;

use heck::ToLowerCamelCase;

use crate::schema::{Schema, Table};
use crate::settings::{AllDatasets, DatasetSettings};

/// For each dataset, the columns that its table had when the configuration was accepted.
pub(crate) struct AcceptedColumns(HashMap<String, Vec<String>>);

impl AcceptedColumns {
    pub(crate) fn new(datasets: &AllDatasets, schema: &Schema) -> Self {
        let columns = |(name, settings): (&String, _)| {
            Some((
                name.clone(),
                table(name, settings, schema)?.columns.iter().map(|column| column.name.clone()).collect(),
            ))
        };
        Self(datasets.iter().filter_map(columns).collect())
    }

    /// A dataset does not need a column that it only lists, describes or hides.
    ///
    /// If the table has also gained one, a hidden column may have been renamed. The rule then stays, and fails.
    pub(crate) fn without_dropped_columns(&self, datasets: &AllDatasets, schema: &Schema) -> AllDatasets {
        let mut datasets = datasets.clone();
        for (name, settings) in &mut datasets {
            let (Some(before), Some(table)) = (self.0.get(name), table(name, settings, schema)) else { continue };
            let now: Vec<_> = table.columns.iter().map(|column| column.name.clone()).collect();
            let has = |columns: &[String], name: &str| {
                columns.iter().any(|column| column == name || column.to_lower_camel_case() == name)
            };
            let mut dropped = Vec::new();
            let may_be_renamed = settings.only.is_none() && now.iter().any(|column| !before.contains(column));
            let is_gone = |name: &str| has(before, name) && !has(&now, name);
            settings.columns.retain(|name, column| {
                let is_gone = column.column.as_ref().map_or_else(|| is_gone(name), |stored| !now.contains(stored));
                let stays = !is_gone || column.sql.is_some() || (may_be_renamed && column.require.is_some());
                dropped.extend((!stays).then(|| name.clone()));
                stays
            });
            dropped.extend(settings.only.iter().flatten().filter(|name| is_gone(name)).cloned());
            dropped.extend(settings.exclude.iter().filter(|name| is_gone(name) && !may_be_renamed).cloned());
            for list in settings.only.iter_mut().chain([&mut settings.exclude]) {
                list.retain(|name| !dropped.contains(name));
            }
            dropped.sort();
            dropped.dedup();
            if !dropped.is_empty() {
                let dropped = dropped.join(", ");
                tracing::warn!(
                    "datasets.{name} names columns that are gone ({dropped}); take them out before the next start"
                );
            }
        }
        datasets
    }
}

fn table<'s>(name: &str, settings: &DatasetSettings, schema: &'s Schema) -> Option<&'s Table> {
    schema
        .find(settings.schema.as_deref(), settings.table.as_deref().unwrap_or(name))
        .map(|table| &schema.tables[table])
}
