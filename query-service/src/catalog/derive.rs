//! The relations that foreign keys imply, each with the names that it would like.

use std::collections::HashMap;

use heck::{ToLowerCamelCase, ToUpperCamelCase};

use super::draft::Draft;
use super::{Column, DatasetId, JoinTable, KeyPair, Relation, RelationKind, Rows, columns};
use crate::claims::Requirement;
use crate::schema::{ForeignKey, Schema, Table};
use crate::value::Type;

pub(super) struct Derived {
    pub(super) relation: Relation,
    /// In order of preference.
    pub(super) names: Vec<String>,
    /// Whether the key columns that it shows are exposed at both ends.
    pub(super) exposed: bool,
}

pub(super) struct Deriver<'a> {
    pub(super) drafts: &'a [Draft<'a>],
    pub(super) primaries: &'a HashMap<usize, DatasetId>,
    pub(super) schema: &'a Schema,
}

/// A table at one end of a key, with the dataset that decides which of its columns show.
#[derive(Clone, Copy)]
struct KeyEnd<'a> {
    table: &'a Table,
    draft: Option<&'a Draft<'a>>,
}

/// The key columns from one end to the other.
struct Keys {
    pairs: Vec<KeyPair>,
    exposed: bool,
    require: Requirement,
    /// The last pair's names.
    on: (String, String),
    to_many: bool,
}

impl<'a> Deriver<'a> {
    /// References, then collections, then many-to-many relations: the order in which they choose names.
    pub(super) fn relations_of(&self, draft: &'a Draft<'a>) -> Vec<Derived> {
        let own = KeyEnd { table: &self.schema.tables[draft.table], draft: Some(draft) };
        let incoming: Vec<_> = (self.schema.tables.iter().enumerate())
            .flat_map(|(table, found)| found.foreign_keys.iter().map(move |key| (table, key)))
            .filter(|(_, key)| key.target == draft.table)
            .collect();
        let references = own.table.foreign_keys.iter().filter_map(|key| self.reference(own, key));
        let collections = incoming.iter().filter_map(|(table, key)| self.collection(own, *table, key));
        let many_to_many = incoming.iter().filter_map(|(table, key)| self.many_to_many(own, *table, key));
        references.chain(collections).chain(many_to_many).collect()
    }

    fn reference(&self, own: KeyEnd<'_>, key: &ForeignKey) -> Option<Derived> {
        let dataset = *self.primaries.get(&key.target)?;
        let keys = Keys::between(own, self.end(key.target), key.pairs.iter().copied())?;
        let column = &keys.on.0;
        let names = match less_id(column) {
            stem if stem == column => vec![format!("{column}Ref")],
            stem => vec![stem.to_owned(), format!("{column}Ref")],
        };
        Some(keys.into_relation(dataset, RelationKind::Reference, names))
    }

    fn collection(&self, own: KeyEnd<'_>, referring: usize, key: &ForeignKey) -> Option<Derived> {
        let dataset = *self.primaries.get(&referring)?;
        let other = self.end(referring);
        let keys = Keys::between(own, other, key.pairs.iter().map(|(from, to)| (*to, *from)))?;
        let plain = &self.drafts[dataset].dataset.name;
        let by_column = format!("{plain}By{}", less_id(&keys.on.1).to_upper_camel_case());
        let parallel = other.table.foreign_keys.iter().filter(|other| other.target == key.target).count() > 1;
        let names = if parallel || referring == key.target { vec![by_column] } else { vec![plain.clone(), by_column] };
        Some(keys.into_relation(dataset, RelationKind::Collection, names))
    }

    fn many_to_many(&self, own: KeyEnd<'_>, join_table: usize, near: &ForeignKey) -> Option<Derived> {
        let link = self.end(join_table);
        let far = other_half_of_primary_key(link.table, near)?;
        let dataset = *self.primaries.get(&far.target)?;
        // Any other column may say whose row it is, and only a dataset has a rule for that.
        let is_bare = link.table.columns.iter().enumerate().all(|(position, column)| {
            match link.table.primary_key.contains(&position) {
                true => column.granted,
                false => column.ty.as_ref().is_ok_and(|ty| ty.is_date()),
            }
        });
        if link.draft.is_none() && !is_bare {
            return None;
        }
        let mut keys = Keys::between(own, link, near.pairs.iter().map(|(from, to)| (*to, *from)))?;
        let onward = Keys::between(link, self.end(far.target), far.pairs.iter().copied())?;
        keys.exposed &= onward.exposed;
        keys.require.extend(&onward.require);
        keys.on.1 = onward.on.1;
        let plain = &self.drafts[dataset].dataset.name;
        let name = &link.table.name.name;
        let names = vec![plain.clone(), format!("{plain}Via{}", name.to_upper_camel_case())];
        let through = JoinTable {
            name: name.to_lower_camel_case(),
            dataset: self.primaries.get(&join_table).copied(),
            rows: Rows::all_of(&link.table.name),
            keys: onward.pairs,
        };
        Some(keys.into_relation(dataset, RelationKind::ManyToMany(Box::new(through)), names))
    }

    fn end(&self, table: usize) -> KeyEnd<'a> {
        KeyEnd { table: &self.schema.tables[table], draft: self.primaries.get(&table).map(|id| &self.drafts[*id]) }
    }
}

impl KeyEnd<'_> {
    /// The column, and whether it is exposed. A join table that is no dataset hides nothing.
    fn column(self, position: usize) -> (Column, bool) {
        let plain = columns::plain(&self.table.columns[position]);
        let Some(draft) = self.draft else { return (plain, true) };
        match draft.dataset.columns.values().find(|exposed| exposed.field == plain.field) {
            Some(exposed) => (exposed.clone(), true),
            None => (plain, false),
        }
    }
}

impl Keys {
    fn between(from: KeyEnd<'_>, to: KeyEnd<'_>, positions: impl Iterator<Item = (usize, usize)>) -> Option<Self> {
        let mut pairs = Vec::new();
        let mut exposed = false;
        for (local, remote) in positions {
            let ((local, local_shows), (remote, remote_shows)) = (from.column(local), to.column(remote));
            exposed = local_shows && remote_shows;
            pairs.push(KeyPair { local, remote, converted: false });
        }
        let last = pairs.last()?;
        let (require, on) = (last.require(), (last.local.name.clone(), last.remote.name.clone()));
        Some(Self { to_many: !lead_to_one_row(to.table, &pairs), pairs, exposed, require, on })
    }

    fn into_relation(self, dataset: DatasetId, kind: RelationKind, names: Vec<String>) -> Derived {
        // The referred column's collation decides, and may take several of the referring column's values for equal.
        let compares_otherwise =
            |pair: &KeyPair| pair.remote.ty == Type::Text && pair.local.storage != pair.remote.storage;
        let to_many = match kind {
            RelationKind::Reference => self.to_many,
            RelationKind::Collection => self.to_many || self.pairs.iter().any(compares_otherwise),
            RelationKind::ManyToMany(_) => true,
        };
        let relation = Relation { dataset, keys: self.pairs, kind, to_many, require: self.require, on: self.on };
        Derived { relation, names, exposed: self.exposed }
    }
}

impl KeyPair {
    pub(super) fn require(&self) -> Requirement {
        let mut require = self.local.require.clone();
        require.extend(&self.remote.require);
        require
    }
}

/// Whether the pairs' remote columns take in one of the table's unique keys.
pub(super) fn lead_to_one_row(table: &Table, pairs: &[KeyPair]) -> bool {
    let is_joined_on = |position: &usize| {
        let name = Some(table.columns[*position].name.as_str());
        pairs.iter().any(|pair| !pair.converted && pair.remote.field.table_name() == name)
    };
    table.unique_keys.iter().any(|key| key.iter().all(is_joined_on))
}

/// The other foreign key, when the table's primary key is exactly `near` and one more.
fn other_half_of_primary_key<'t>(table: &'t Table, near: &ForeignKey) -> Option<&'t ForeignKey> {
    let in_primary_key = |key: &&ForeignKey| key.pairs.iter().all(|(column, _)| table.primary_key.contains(column));
    let has = |key: &ForeignKey, column: &usize| key.pairs.iter().any(|(own, _)| own == column);
    // Two composite keys may share a column, such as the tenant's, but each must add one of its own.
    let adds_to = |key: &ForeignKey, other: &ForeignKey| key.pairs.iter().any(|(column, _)| !has(other, column));
    let completes = |far: &&ForeignKey| {
        adds_to(far, near)
            && adds_to(near, far)
            && table.primary_key.iter().all(|column| has(near, column) || has(far, column))
    };
    table.foreign_keys.iter().filter(in_primary_key).find(completes).filter(|_| in_primary_key(&near))
}

fn less_id(column: &str) -> &str {
    column.strip_suffix("Id").unwrap_or(column)
}
