//! Guesses who sees each table's rows, from the names of its columns and from its keys.

use cortex_host_config::Problems;
use heck::ToSnakeCase;
use indexmap::IndexMap;

use super::exposure::Candidate;
use crate::catalog::{Catalog, RelationKind};
use crate::claims::DeclaredClaims;
use crate::schema::{Schema, Storage, TableColumn};
use crate::settings::DatasetSettings;
use crate::sql::Dialect;
use crate::value::Type;

/// A database has one kind of tenant: the first of these that it has a column for.
const TENANTS: [&[&str]; 5] =
    [&["tenant"], &["organization", "organisation", "org"], &["workspace"], &["company"], &["account"]];
const OWNERS: &[&str] = &["owner", "user"];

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
struct Holder {
    words: &'static [&'static str],
    claim: String,
    ty: &'static str,
}

pub(super) fn all_public(candidates: &[Candidate<'_>]) -> Access {
    Access { rules: vec![Rule::Public; candidates.len()], ..Access::default() }
}

pub(super) fn propose(candidates: &[Candidate<'_>], schema: &Schema, dialect: &dyn Dialect) -> Access {
    let tenant = TENANTS.iter().find_map(|words| Holder::find(words, candidates));
    let owner = Holder::find(OWNERS, candidates).map(|owner| Holder { claim: "sub".to_owned(), ..owner });
    let holders: Vec<_> = tenant.into_iter().chain(owner).collect();
    let mut access = Access::default();
    for candidate in candidates {
        let scope = holders.iter().find_map(|holder| Some((holder, holder.key_of(candidate, candidates)?)));
        let rule = match scope {
            _ if candidate.table.row_security.guards.is_ok() => {
                candidate.table.row_security.settings.iter().for_each(|name| access.add_setting(name, &holders));
                Rule::Policies
            }
            Some((holder, column)) => {
                access.claims.insert(holder.claim.clone(), holder.ty);
                Rule::Scope { column: column.name.clone(), claim: holder.claim.clone() }
            }
            None => Rule::Undecided,
        };
        access.rules.push(rule);
    }
    access.follow_references(candidates, schema, dialect);
    access
}

impl Access {
    fn add_setting(&mut self, name: &str, holders: &[Holder]) {
        let last = name.rsplit('.').next().unwrap_or(name).to_snake_case();
        let holder = holders.iter().find(|holder| last.split('_').any(|word| holder.words.contains(&word)));
        let (claim, ty) = holder.map_or((last.clone(), "string"), |holder| (holder.claim.clone(), holder.ty));
        self.claims.entry(claim.clone()).or_insert(ty);
        self.settings.insert(name.to_owned(), claim);
    }

    /// Gives each table that is left the rule of one that it refers to: the nearest, by required keys if it can.
    fn follow_references(&mut self, candidates: &[Candidate<'_>], schema: &Schema, dialect: &dyn Dialect) {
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

impl Holder {
    /// It takes its name and its type from the commonest such column.
    fn find(words: &'static [&'static str], candidates: &[Candidate<'_>]) -> Option<Self> {
        let mut counts = IndexMap::<_, usize>::new();
        for column in candidates.iter().flat_map(|candidate| &candidate.table.columns) {
            if let Some(ty) = claim_type(column).filter(|_| words.iter().any(|word| is_key_for(column, word))) {
                *counts.entry((column.name.to_snake_case(), ty)).or_default() += 1;
            }
        }
        let ((claim, ty), _) = counts.into_iter().rev().max_by_key(|(_, count)| *count)?;
        Some(Self { words, claim, ty })
    }

    /// The table's own column for the holder, or else the key that other tables' columns refer to.
    fn key_of<'s>(&self, candidate: &Candidate<'s>, all: &[Candidate<'s>]) -> Option<&'s TableColumn> {
        let columns = &candidate.table.columns;
        let own = self.words.iter().flat_map(|word| columns.iter().filter(|column| is_key_for(column, word)));
        let referred = all.iter().flat_map(|other| {
            let keys = other.table.foreign_keys.iter().filter(|key| key.target == candidate.position);
            let holds = |from: usize| self.words.iter().any(|word| is_key_for(&other.table.columns[from], word));
            let keys = keys.filter(move |key| matches!(key.pairs[..], [(from, _)] if holds(from)));
            keys.map(|key| &columns[key.pairs[0].1])
        });
        own.chain(referred).find(|column| claim_type(column) == Some(self.ty))
    }
}

fn is_key_for(column: &TableColumn, word: &str) -> bool {
    match column.name.to_snake_case().strip_prefix(word) {
        Some("") => KEYS_AS_THEY_STAND.contains(&word),
        ending => matches!(ending, Some("_id" | "id" | "_uuid" | "_key")),
    }
}

fn claim_type(column: &TableColumn) -> Option<&'static str> {
    use Storage::*;
    match (&column.storage, column.ty.as_ref().ok().filter(|_| column.granted)?) {
        (_, Type::Integer | Type::WideInteger) => Some("integer"),
        (Uuid, _) => Some("uuid"),
        (Text | PaddedText | CaselessText(_) | Encoded(_) | Loose(..), Type::Text) => Some("string"),
        _ => None,
    }
}
