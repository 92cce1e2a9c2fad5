//! Names each dataset's relations: the configured ones, then the derived ones that they do not replace.

use std::collections::HashMap;

use cortex_host_config::Problems;
use heck::ToLowerCamelCase;
use indexmap::IndexMap;

use super::derive::{Derived, Deriver, lead_to_one_row};
use super::draft::Draft;
use super::{DatasetId, KeyPair, Relation, RelationKind, columns};
use crate::names::{NAME_RULE, is_name, quoted, suggestion};
use crate::schema::{Schema, Storage};
use crate::settings::{AllDatasets, ColumnSettings, RelationSettings};

pub(super) type Relations = IndexMap<String, Relation>;

/// Sets each dataset's relations. Returns those that are excluded or have a hidden key: `scope_via` may still use them.
pub(super) fn build(
    drafts: &mut [Draft<'_>],
    all_settings: &AllDatasets,
    primaries: &HashMap<usize, DatasetId>,
    schema: &Schema,
    problems: &mut Problems,
) -> Vec<Relations> {
    let deriver = Deriver { drafts, primaries, schema };
    let name_all = |draft| {
        let mut derived = deriver.relations_of(draft);
        let mut published = configured(draft, drafts, all_settings, schema, &mut derived, problems);
        let mut unpublished = Relations::new();
        derived.sort_by_key(|derived| !derived.exposed);
        for Derived { relation, names, exposed } in derived {
            let is_free = |name: &&String| {
                is_name(name)
                    && !draft.dataset.columns.contains_key(*name)
                    && !published.contains_key(*name)
                    && !unpublished.contains_key(*name)
            };
            match names.iter().find(is_free).cloned() {
                Some(name) if exposed => drop(published.insert(name, relation)),
                Some(name) => drop(unpublished.insert(name, relation)),
                None if exposed => problems.note(
                    &draft.location,
                    format!(
                        "a relation is left out, because the name {} is taken or not a legal one",
                        names.join(" or "),
                    ),
                ),
                None => {}
            }
        }
        exclude(draft, schema, &mut published, &mut unpublished, problems);
        (published, unpublished)
    };
    let (published, unpublished): (Vec<_>, Vec<_>) = drafts.iter().map(name_all).unzip();
    for (draft, relations) in drafts.iter_mut().zip(published) {
        draft.dataset.relations = relations;
    }
    unpublished
}

/// The configured relations. Takes out of `derived` the ones that they replace.
fn configured(
    draft: &Draft<'_>,
    drafts: &[Draft<'_>],
    all_settings: &AllDatasets,
    schema: &Schema,
    derived: &mut Vec<Derived>,
    problems: &mut Problems,
) -> Relations {
    let mut relations = Relations::new();
    let mut replaced = Vec::new();
    for (name, settings) in &draft.settings.relations {
        let location = draft.location.key("relations").key(name);
        if !is_name(name) {
            problems.add(location.clone(), NAME_RULE);
        }
        if draft.dataset.columns.contains_key(name) {
            problems.add(location.clone(), format!("the column {0} and the relation {0} clash", quoted(name)));
        }
        let Some(target) = drafts.iter().position(|other| other.dataset.name == settings.dataset) else {
            // A dataset that is configured but has no draft has been reported already.
            if !all_settings.contains_key(&settings.dataset) {
                let offer = suggestion(&settings.dataset, "datasets", all_settings.keys().map(String::as_str));
                problems.add(
                    location.key("dataset"),
                    format!("there is no dataset {}. {offer}", quoted(&settings.dataset)),
                );
            }
            continue;
        };
        let pair = match key_pair(draft, &drafts[target], settings) {
            Ok(pair) => pair,
            Err(message) => {
                problems.add(location.key("on"), message);
                continue;
            }
        };
        let (require, on) = (pair.require(), (pair.local.name.clone(), pair.remote.name.clone()));
        let over_same_keys = derived.iter().position(|Derived { relation, .. }| {
            !matches!(relation.kind, RelationKind::ManyToMany(_))
                && drafts[relation.dataset].table == drafts[target].table
                && (relation.keys.last())
                    .is_some_and(|last| last.local.field == pair.local.field && last.remote.field == pair.remote.field)
        });
        // The replacement keeps every column of a composite key, or it would join rows that do not belong together.
        let (to_many, keys, kind) = match over_same_keys.map(|position| &derived[position].relation) {
            Some(relation) => (relation.to_many, relation.keys.clone(), relation.kind.clone()),
            None => {
                let keys = vec![pair];
                (!lead_to_one_row(&schema.tables[drafts[target].table], &keys), keys, RelationKind::Reference)
            }
        };
        replaced.extend(over_same_keys);
        relations.insert(name.clone(), Relation { dataset: target, keys, kind, to_many, require, on });
    }
    let mut positions = 0..;
    derived.retain(|_| positions.next().is_some_and(|position| !replaced.contains(&position)));
    relations
}

fn key_pair(from: &Draft<'_>, to: &Draft<'_>, settings: &RelationSettings) -> Result<KeyPair, String> {
    let [local, remote] = &settings.on[..] else {
        return Err("give two columns: this dataset's, then the other's".to_owned());
    };
    let (local, remote) = (from.column(local)?.clone(), to.column(remote)?.clone());
    // A double cannot hold every decimal, so comparing the two could fail on a hidden row.
    let is_exact = |ty: crate::value::Type| ty.is_number() && ty != crate::value::Type::Float;
    if local.ty != remote.ty && !(is_exact(local.ty) && is_exact(remote.ty)) {
        let (ours, theirs) = (quoted(&local.name), quoted(&remote.name));
        return Err(format!("{ours} is {} and {theirs} is {}, so they do not compare", local.ty, remote.ty));
    }
    let converted = match (&local.storage, &remote.storage) {
        (Storage::Other, _) => true,
        (Storage::Loose(..), _) | (_, Storage::Loose(..)) => local.ty.is_date(),
        (
            Storage::Integer | Storage::Unsigned | Storage::Decimal | Storage::BoundedDecimal,
            Storage::Integer | Storage::Unsigned | Storage::Decimal | Storage::BoundedDecimal,
        ) => false,
        (local, remote) => local != remote,
    };
    Ok(KeyPair { local, remote, converted })
}

fn exclude(
    draft: &Draft<'_>,
    schema: &Schema,
    published: &mut Relations,
    unpublished: &mut Relations,
    problems: &mut Problems,
) {
    let table = &schema.tables[draft.table];
    for (index, name) in draft.settings.exclude.iter().enumerate() {
        unpublished.extend(published.shift_remove_entry(name));
        let is_known = unpublished.contains_key(name)
            || draft.settings.columns.get(name).is_some_and(ColumnSettings::is_named_here)
            || table.columns.iter().any(|column| columns::is_called(column, name));
        if !is_known {
            let columns: Vec<_> = table.columns.iter().map(|column| column.name.to_lower_camel_case()).collect();
            let offer = suggestion(name, "names", columns.iter().chain(published.keys()).map(String::as_str));
            let message = format!("there is no column or relation {}. {offer}", quoted(name));
            problems.add(draft.location.key("exclude").index(index), message);
        }
    }
}
