//! Guesses who sees each table's rows, from the names of its columns and from its keys.

use std::hash::Hash;

use cortex_host_config::Problems;
use heck::ToSnakeCase;
use indexmap::IndexMap;

use super::exposure::Candidate;
use crate::catalog::{Catalog, RelationKind};
use crate::claims::DeclaredClaims;
use crate::schema::{Schema, Storage, Table, TableColumn};
use crate::settings::DatasetSettings;
use crate::syntax::Grammar;
use crate::value::Type;

/// A database has one kind of tenant: the first of these that it has a column for.
const TENANTS: [&[&str]; 5] =
    [&["tenant"], &["organization", "organisation", "org"], &["workspace"], &["company"], &["account"]];
const OWNERS: &[&str] = &["owner", "user"];

/// A table that an owner column refers to has one of these in its name, or else a team or the like is the owner.
const PEOPLE: &[&str] = &["user", "account", "person", "people", "profile", "member", "employee", "customer", "owner"];

/// Any other of those words, with no ending, is more likely a name than a key.
const KEYS_AS_THEY_STAND: &[&str] = &["tenant", "org", "owner"];

#[derive(Clone)]
pub(super) enum Rule {
    Undecided,
    Public,
    Policies,
    Scope { column: String, claim: String },
    Via { relation: String, is_optional: bool },
}

#[derive(Default)]
pub(super) struct Access {
    /// One for each candidate.
    pub(super) rules: Vec<Rule>,
    /// Each claim's type.
    pub(super) claims: IndexMap<String, &'static str>,
    /// Each setting that a policy reads, with the claim for it.
    pub(super) settings: IndexMap<String, String>,
}

/// The claim that one kind of column is compared with.
struct ClaimColumn {
    words: &'static [&'static str],
    claim: String,
    ty: &'static str,
    /// The table that most such columns refer to. One that refers to another holds other keys.
    table: Option<usize>,
}

pub(super) fn all_public(candidates: &[Candidate<'_>]) -> Access {
    Access { rules: vec![Rule::Public; candidates.len()], ..Access::default() }
}

pub(super) fn propose(candidates: &[Candidate<'_>], schema: &Schema, dialect: &dyn Grammar) -> Access {
    let tenant = TENANTS.iter().find_map(|words| ClaimColumn::find(words, candidates, |_| true));
    let holds_people =
        |table: usize| PEOPLE.iter().any(|word| schema.tables[table].name.name.to_lowercase().contains(word));
    let owner = ClaimColumn::find(OWNERS, candidates, holds_people)
        .map(|owner| ClaimColumn { claim: "sub".to_owned(), ..owner });
    let column_kinds: Vec<_> = tenant.into_iter().chain(owner).collect();
    let mut access = Access::default();
    for candidate in candidates {
        let scope =
            column_kinds.iter().find_map(|column_kind| Some((column_kind, column_kind.key_of(candidate, candidates)?)));
        let rule = match scope {
            // Its policies leave some of its rows open, and a scope alone would not give them their settings.
            _ if candidate.table.row_security.guards.is_ok() && !candidate.table.row_security.unguarded.is_empty() => {
                Rule::Undecided
            }
            _ if candidate.table.row_security.guards.is_ok() => {
                candidate.table.row_security.settings.iter().for_each(|name| access.add_setting(name, &column_kinds));
                Rule::Policies
            }
            Some((column_kind, column)) => {
                access.claims.insert(column_kind.claim.clone(), column_kind.ty);
                Rule::Scope { column: column.name.clone(), claim: column_kind.claim.clone() }
            }
            None => Rule::Undecided,
        };
        access.rules.push(rule);
    }
    access.follow_references(candidates, schema, dialect);
    access
}

impl Access {
    fn add_setting(&mut self, name: &str, column_kinds: &[ClaimColumn]) {
        let last = name.rsplit('.').next().unwrap_or(name).to_snake_case();
        let column_kind =
            column_kinds.iter().find(|column_kind| last.split('_').any(|word| column_kind.words.contains(&word)));
        let (claim, ty) =
            column_kind.map_or((last.clone(), "string"), |column_kind| (column_kind.claim.clone(), column_kind.ty));
        self.claims.entry(claim.clone()).or_insert(ty);
        self.settings.insert(name.to_owned(), claim);
    }

    /// Gives each table that is left the rule of one that it refers to: the nearest, by required keys if it can.
    fn follow_references(&mut self, candidates: &[Candidate<'_>], schema: &Schema, dialect: &dyn Grammar) {
        let public = |candidate: &Candidate<'_>| {
            (candidate.name.clone(), DatasetSettings { public: true, ..candidate.settings.clone() })
        };
        let (datasets, problems) = (candidates.iter().map(public).collect(), &mut Problems::default());
        let claims = DeclaredClaims::new(IndexMap::new(), problems);
        // Every candidate's table exists, so the datasets come in the candidates' order.
        let catalog = Catalog::build(&datasets, claims, &IndexMap::new(), schema, dialect, problems);
        let next_steps = |rules: &[Rule], is_optional: bool| -> Vec<_> {
            let undecided =
                catalog.datasets.values().enumerate().filter(|(id, _)| matches!(rules[*id], Rule::Undecided));
            let steps = undecided.filter_map(|(id, dataset)| {
                let (name, _) = dataset.relations.iter().find(|(_, relation)| {
                    matches!(relation.kind, RelationKind::Reference)
                        && !matches!(rules[relation.dataset], Rule::Undecided)
                        && relation.keys.iter().any(|pair| pair.local.nullable) == is_optional
                })?;
                Some((id, Rule::Via { relation: name.clone(), is_optional }))
            });
            steps.collect()
        };
        while let Some(steps) = [false, true]
            .into_iter()
            .map(|is_optional| next_steps(&self.rules, is_optional))
            .find(|steps| !steps.is_empty())
        {
            steps.into_iter().for_each(|(id, rule)| self.rules[id] = rule);
        }
    }
}

impl ClaimColumn {
    /// It takes its name and its type from the commonest such column, of those that refer to no table or one that fits.
    fn find(
        words: &'static [&'static str],
        candidates: &[Candidate<'_>],
        fits: impl Fn(usize) -> bool,
    ) -> Option<Self> {
        let keys = || {
            let all = candidates.iter().flat_map(|candidate| keys_for(words, candidate.table));
            all.filter(|(_, referred)| referred.is_none_or(|(table, _)| fits(table)))
        };
        let (claim, ty) =
            commonest(keys().filter_map(|(column, _)| Some((column.name.to_snake_case(), claim_type(column)?))))?;
        Some(Self { words, claim, ty, table: commonest(keys().filter_map(|(_, referred)| Some(referred?.0))) })
    }

    /// The table's own column for the holder, or else the key that other tables' columns refer to.
    fn key_of<'s>(&self, candidate: &Candidate<'s>, all: &[Candidate<'s>]) -> Option<&'s TableColumn> {
        let own = keys_for(self.words, candidate.table)
            .filter(|(_, referred)| referred.is_none_or(|(table, _)| Some(table) == self.table));
        let referring = all
            .iter()
            .filter(|_| self.table == Some(candidate.position))
            .flat_map(|other| keys_for(self.words, other.table));
        let referred = referring.filter_map(|(_, referred)| referred.filter(|(table, _)| *table == candidate.position));
        let referred = referred.map(|(_, column)| &candidate.table.columns[column]);
        own.map(|(column, _)| column).chain(referred).find(|column| claim_type(column) == Some(self.ty))
    }
}

/// The columns that are named for one of the words, each with the table and the column that it alone refers to.
fn keys_for<'t>(
    words: &'static [&'static str],
    table: &'t Table,
) -> impl Iterator<Item = (&'t TableColumn, Option<(usize, usize)>)> {
    let named =
        words.iter().flat_map(|word| table.columns.iter().enumerate().filter(|(_, column)| is_key_for(column, word)));
    named.map(|(position, column)| {
        let key = table.foreign_keys.iter().find(|key| matches!(key.pairs[..], [(from, _)] if from == position));
        (column, key.map(|key| (key.target, key.pairs[0].1)))
    })
}

/// The first, of those that are equally common.
fn commonest<T: Hash + Eq>(all: impl Iterator<Item = T>) -> Option<T> {
    let mut counts = IndexMap::<T, usize>::new();
    all.for_each(|one| *counts.entry(one).or_default() += 1);
    counts.into_iter().rev().max_by_key(|(_, count)| *count).map(|(one, _)| one)
}

fn is_key_for(column: &TableColumn, word: &str) -> bool {
    match column.name.to_snake_case().strip_prefix(word) {
        Some("") => KEYS_AS_THEY_STAND.contains(&word),
        ending => matches!(ending, Some("_id" | "id" | "_uuid" | "_key")),
    }
}

fn claim_type(column: &TableColumn) -> Option<&'static str> {
    use Storage::*;
    match (&column.storage, &column.ty) {
        _ if !column.granted => None,
        (_, Ok(Type::Integer | Type::WideInteger)) => Some("integer"),
        (Uuid | PackedUuid, _) => Some("uuid"),
        (Text | PaddedText | CaselessText(_) | Encoded(_) | Loose(..), Ok(Type::Text)) => Some("string"),
        _ => None,
    }
}
