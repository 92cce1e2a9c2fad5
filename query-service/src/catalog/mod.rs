//! The datasets that queries may name: the database's schema seen through the configuration.
//!
//! Building a catalog does no I/O. One that came with problems must not serve queries.

mod build;
mod columns;
mod derive;
mod manifest;
mod relations;
mod rules;
mod template;
mod tokens;

use indexmap::IndexMap;

pub(crate) use self::template::{ClaimUse, Piece, Template};
use crate::claims::{ClaimId, DeclaredClaims, Requirement};
use crate::schema::{Storage, TableName};
use crate::value::Type;

pub(crate) struct Catalog {
    pub(crate) datasets: IndexMap<String, Dataset>,
    pub(crate) claims: DeclaredClaims,
}

/// A position in `Catalog::datasets`.
pub(crate) type DatasetId = usize;

pub(crate) struct Dataset {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) rows: Rows,
    /// Its own `require`, and that of every dataset that its `scope_via` leads through.
    pub(crate) require: Requirement,
    pub(crate) columns: IndexMap<String, Column>,
    pub(crate) relations: IndexMap<String, Relation>,
    /// Each column's name, and whether it descends.
    pub(crate) order_by: Vec<(String, bool)>,
    pub(crate) max_rows: u32,
}

/// The rows of a table that a user may see: those that pass both `scope` and `via`.
#[derive(Clone, Debug)]
pub(crate) struct Rows {
    pub(crate) table: TableName,
    pub(crate) scope: Option<Template>,
    pub(crate) via: Option<Box<Reach>>,
}

/// Holds for a row when its keys lead to a visible row of another table.
#[derive(Clone, Debug)]
pub(crate) struct Reach {
    pub(crate) keys: Vec<KeyPair>,
    pub(crate) target: Rows,
}

#[derive(Clone, Debug)]
pub(crate) struct Column {
    pub(crate) name: String,
    pub(crate) ty: Type,
    pub(crate) field: Field,
    pub(crate) storage: Storage,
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

impl Rows {
    fn all_of(table: &TableName) -> Self {
        Self { table: table.clone(), scope: None, via: None }
    }

    pub(crate) fn are_restricted(&self) -> bool {
        self.scope.is_some() || self.via.is_some()
    }

    /// The claims that decide which rows are visible.
    pub(crate) fn claims(&self) -> impl Iterator<Item = ClaimId> {
        std::iter::successors(Some(self), |rows| rows.via.as_ref().map(|reach| &reach.target))
            .flat_map(|rows| &rows.scope)
            .flat_map(Template::claims)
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
