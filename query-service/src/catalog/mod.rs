//! The datasets that queries may name: the database's schema seen through the configuration.
//!
//! Building a catalog does no I/O. One that came with problems must not serve queries.

mod build;
mod columns;
mod derive;
mod draft;
mod manifest;
mod outage;
mod relations;
mod rules;
mod secrets;
mod session;
mod template;

use std::collections::HashSet;

use indexmap::IndexMap;

pub(crate) use self::columns::MAX_COLUMNS;
pub(crate) use self::secrets::holds_a_secret;
use self::session::SessionSettings;
pub(crate) use self::template::{ClaimUse, Context, Kind, Piece, Role, Template};
use crate::claims::{ClaimId, Claims, DeclaredClaims, Requirement};
use crate::scale::Scale;
use crate::schema::{Guard, Storage, TableName};
use crate::value::Type;

pub(crate) struct Catalog {
    pub(crate) datasets: IndexMap<String, Dataset>,
    pub(crate) claims: DeclaredClaims,
    session: SessionSettings,
    /// The datasets that a change to the schema has taken out of service. Some may be missing from `datasets`.
    pub(crate) disabled: HashSet<String>,
}

/// A position in `Catalog::datasets`.
pub(crate) type DatasetId = usize;

pub(crate) struct Dataset {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) rows: Rows,
    scoped_via: Option<DatasetId>,
    /// Its own `require`, and that of every dataset that its `scope_via` leads through.
    pub(crate) require: Requirement,
    pub(crate) columns: IndexMap<String, Column>,
    pub(crate) relations: IndexMap<String, Relation>,
    /// Columns, exposed or not, that tell its rows apart. Empty if none are known to.
    pub(crate) row_key: Vec<Column>,
    /// Each column's name, and whether it descends.
    pub(crate) order_by: Vec<(String, bool)>,
    pub(crate) max_rows: u32,
}

/// The rows of a table that a user may see: those that pass `scope`, `via` and the policies.
#[derive(Clone, Debug)]
pub(crate) struct Rows {
    pub(crate) table: TableName,
    pub(crate) scope: Option<Template>,
    pub(crate) via: Option<Box<VisibleThrough>>,
    row_security: Option<RowSecurityRule>,
}

/// What `rls = true` relies on.
#[derive(Clone, Debug)]
struct RowSecurityRule {
    guards: Vec<Guard>,
    /// The claims that the settings read.
    claims: Vec<ClaimId>,
}

/// Holds for a row when its keys lead to a visible row of another table.
#[derive(Clone, Debug)]
pub(crate) struct VisibleThrough {
    pub(crate) keys: Vec<KeyPair>,
    pub(crate) target: Rows,
}

#[derive(Clone, Debug)]
pub(crate) struct Column {
    pub(crate) name: String,
    pub(crate) ty: Type,
    pub(crate) field: Field,
    pub(crate) storage: Storage,
    /// It counts only while the column is read as a string.
    pub(crate) scale: Option<Scale>,
    /// Its declared length is short, so its cells need not be measured.
    pub(crate) is_short: bool,
    pub(crate) nullable: bool,
    pub(crate) description: Option<String>,
    pub(crate) values: Vec<String>,
    pub(crate) require: Requirement,
}

/// Where a column's raw value comes from.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Field {
    Stored(String),
    /// A column that the database works out on each read.
    Derived(String),
    Computed(Template),
}

#[derive(Clone, Debug)]
pub(crate) struct Relation {
    pub(crate) dataset: DatasetId,
    /// From this dataset to the other one, or to the join table.
    pub(crate) keys: Vec<KeyPair>,
    pub(crate) kind: RelationKind,
    /// Whether a row may have several partners. It may unless a unique key says otherwise.
    pub(crate) to_many: bool,
    /// The `require` rules of its key columns, whose values a join would give away.
    pub(crate) require: Requirement,
    /// The columns that the manifest shows for it.
    pub(crate) on: (String, String),
}

#[derive(Clone, Debug)]
pub(crate) enum RelationKind {
    Reference,
    Collection,
    ManyToMany(Box<JoinTable>),
}

#[derive(Clone, Debug)]
pub(crate) struct JoinTable {
    pub(crate) name: String,
    /// The dataset whose rules it is read under. Without one, `rows` are all of its rows.
    pub(crate) dataset: Option<DatasetId>,
    pub(crate) rows: Rows,
    /// From the join table to the far dataset.
    pub(crate) keys: Vec<KeyPair>,
}

#[derive(Clone, Debug)]
pub(crate) struct KeyPair {
    pub(crate) local: Column,
    pub(crate) remote: Column,
    /// The two are held in ways that do not compare, so each is first read as its type.
    pub(crate) converted: bool,
}

/// What a statement that relies on row-level security needs of its transaction.
#[derive(Debug)]
pub(crate) struct Policies {
    pub(crate) settings: Vec<(String, String)>,
    /// The tables and views that must still be as they were, each once.
    pub(crate) guards: Vec<Guard>,
}

impl Catalog {
    /// The settings for a statement that relies on no policy, but may meet some.
    pub(crate) fn settings_alone(&self, claims: &Claims<'_>) -> Option<Policies> {
        Some(Policies { settings: self.session.filled(claims), guards: Vec::new() })
            .filter(|own| !own.settings.is_empty())
    }

    /// The claims that a scope or the settings read.
    pub(crate) fn claims_of_row_rules(&self) -> HashSet<ClaimId> {
        let scopes = self.datasets.values().filter_map(|dataset| dataset.rows.scope.as_ref());
        scopes.flat_map(Template::claims).chain(self.session.claims()).collect()
    }

    /// What a statement that reads these rows needs, if any of them rely on row-level security.
    pub(crate) fn policies<'r>(
        &self,
        all: impl IntoIterator<Item = &'r Rows>,
        claims: &Claims<'_>,
    ) -> Option<Policies> {
        let mut guards = Vec::new();
        for guard in
            all.into_iter().flat_map(Rows::chain).flat_map(|rows| &rows.row_security).flat_map(|own| &own.guards)
        {
            if !guards.contains(guard) {
                guards.push(guard.clone());
            }
        }
        (!guards.is_empty()).then(|| Policies { settings: self.session.filled(claims), guards })
    }
}

impl Rows {
    fn all_of(table: &TableName) -> Self {
        Self { table: table.clone(), scope: None, via: None, row_security: None }
    }

    /// Whether our own SQL restricts them. PostgreSQL itself keeps what may fail away from rows that a policy hides.
    pub(crate) fn are_restricted(&self) -> bool {
        self.scope.is_some() || self.via.is_some()
    }

    /// The claims that decide which rows are visible.
    pub(crate) fn claims(&self) -> impl Iterator<Item = ClaimId> {
        self.chain().flat_map(|rows| {
            let in_settings = rows.row_security.iter().flat_map(|own| &own.claims).copied();
            rows.scope.iter().flat_map(Template::claims).chain(in_settings)
        })
    }

    fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |rows| rows.via.as_ref().map(|reach| &reach.target))
    }
}

impl Relation {
    /// The datasets that following it reads.
    pub(crate) fn datasets(&self) -> impl Iterator<Item = DatasetId> {
        let join_table = if let RelationKind::ManyToMany(through) = &self.kind { through.dataset } else { None };
        join_table.into_iter().chain([self.dataset])
    }
}

impl Field {
    /// Whether reading it runs SQL that someone else wrote.
    pub(crate) fn can_fail(&self) -> bool {
        !matches!(self, Self::Stored(_))
    }

    /// The name in the table, which a computed column lacks.
    fn table_name(&self) -> Option<&str> {
        match self {
            Self::Stored(name) | Self::Derived(name) => Some(name),
            Self::Computed(_) => None,
        }
    }
}
