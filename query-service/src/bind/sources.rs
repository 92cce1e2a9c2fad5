//! The tables that a query reads. Every dataset that it touches is checked against the user here, and nowhere else.
//!
//! A column or a relation that the user may not read is treated exactly as one that does not exist.

use std::collections::BTreeSet;

use cortex_host_proto::query::v1 as wire;

use crate::catalog::{Catalog, Column, Dataset, Field, KeyPair, Relation, RelationKind, Rows};
use crate::claims::{ClaimId, Claims};
use crate::expr::{Cell, Expr, JoinKey, Node, Slot, SortKey, Source};
use crate::failure::{Failure, Kind, Outcome, refuse};
use crate::names::{nearest, quoted, suggestion};

/// MySQL's limit, kept on every engine.
const MAX_TABLES: usize = 61;

pub(super) struct Sources<'c, 'u> {
    catalog: &'c Catalog,
    claims: &'u Claims<'u>,
    sources: Vec<Source<'c>>,
    /// The first is the query's own dataset.
    visits: Vec<JoinedDataset<'c>>,
    slots: usize,
}

/// A position among the visits.
pub(super) type JoinId = usize;

/// A dataset at the end of a path of relations.
struct JoinedDataset<'c> {
    dataset: &'c Dataset,
    source: usize,
    /// The visit that it was reached from, and by which relation.
    reached_by: Option<(JoinId, &'c str)>,
    to_many: bool,
}

/// What this user may read of one dataset, or of each that they may read at all.
pub(crate) fn describe(catalog: &Catalog, name: Option<&str>, claims: &Claims<'_>) -> Outcome<Vec<wire::Dataset>> {
    let sources = Sources::none(catalog, claims);
    let describe = |dataset| {
        let columns = sources.columns_of(dataset).filter(|column| sources.need_for(column).is_ok());
        catalog.describe(dataset, columns, sources.relations_of(dataset))
    };
    match name {
        Some(name) => Ok(vec![describe(Sources::open(catalog, name, claims)?.root())]),
        None => Ok(sources.readable().map(describe).collect()),
    }
}

impl<'c, 'u> Sources<'c, 'u> {
    fn none(catalog: &'c Catalog, claims: &'u Claims<'u>) -> Self {
        Self { catalog, claims, sources: Vec::new(), visits: Vec::new(), slots: 0 }
    }

    pub(super) fn open(catalog: &'c Catalog, name: &str, claims: &'u Claims<'u>) -> Outcome<Self> {
        let mut sources = Self::none(catalog, claims);
        let Some(dataset) = catalog.datasets.get(name) else {
            sources.check_in_service(name, name)?;
            let offer = suggestion(name, "datasets", sources.readable().map(|dataset| dataset.name.as_str()));
            return refuse(format!("There is no dataset {}. {offer}", quoted(name)));
        };
        sources.admit(dataset, name)?;
        let source = sources.add_source(&dataset.rows)?;
        sources.visits.push(JoinedDataset { dataset, source, reached_by: None, to_many: false });
        Ok(sources)
    }

    pub(super) fn root(&self) -> &'c Dataset {
        self.visits[0].dataset
    }

    /// The visits so far that can repeat a row.
    pub(super) fn collections(&self) -> BTreeSet<JoinId> {
        (0..self.visits.len()).filter(|visit| self.visits[*visit].to_many).collect()
    }

    /// The joined collections that are on the path to a cell.
    pub(super) fn collections_towards(&self, cell: Slot) -> impl Iterator<Item = JoinId> {
        let holds_it =
            |visit: &JoinedDataset<'_>| self.sources[visit.source].fields.iter().any(|(slot, _)| *slot == cell);
        let parent = |visit: &JoinId| self.visits[*visit].reached_by.map(|(parent, _)| parent);
        std::iter::successors(self.visits.iter().position(holds_it), parent).filter(|visit| self.visits[*visit].to_many)
    }

    /// Values that tell a visit's rows apart. They never reach the answer, so they may be hidden columns.
    pub(super) fn row_identity(&mut self, visit: JoinId) -> Outcome<Vec<Expr<'c>>> {
        let JoinedDataset { dataset, source, .. } = self.visits[visit];
        if dataset.row_key.is_empty() {
            let slot = self.sources[source].row_number.unwrap_or_else(|| self.new_slot());
            self.sources[source].row_number = Some(slot);
            return Ok(vec![Expr::slot(slot)]);
        }
        dataset.row_key.iter().map(|column| Ok(Expr::slot(self.cell(source, column)?.slot))).collect()
    }

    pub(super) fn new_slot(&mut self) -> Slot {
        self.slots += 1;
        Slot(self.slots)
    }

    pub(super) fn finish(self) -> Vec<Source<'c>> {
        self.sources
    }

    pub(super) fn has_own_column(&self, name: &str) -> bool {
        self.find_column(self.root(), name).is_some()
    }

    pub(super) fn own_columns(&mut self) -> Outcome<Vec<(&'c str, Expr<'c>)>> {
        let columns: Vec<_> = self.columns_of(self.root()).collect();
        columns.into_iter().map(|column| Ok((column.name.as_str(), self.read(0, column)?))).collect()
    }

    /// The dataset's `order_by`, less any column that the user may not read: its order would give it away.
    pub(super) fn default_order(&mut self) -> Vec<SortKey<'c>> {
        let root = self.root();
        let key = |(name, descending): &(String, bool)| {
            let column = self.find_column(root, name)?;
            Some(SortKey { expr: self.read(0, column).ok()?, descending: *descending })
        };
        root.order_by.iter().filter_map(key).collect()
    }

    /// Joins each relation of a dotted path, unless it is joined already. Returns the last one's visit.
    pub(super) fn join_path(&mut self, path: &str) -> Outcome<usize> {
        path.split('.').try_fold(0, |visit, name| self.follow(visit, name))
    }

    /// `aliases` are the other names that would have done, for the hint.
    pub(super) fn column<'a>(&mut self, path: &str, aliases: impl Iterator<Item = &'a str>) -> Outcome<Expr<'c>>
    where
        'c: 'a,
    {
        let (visit, name) = match path.rsplit_once('.') {
            Some((relations, name)) => (self.join_path(relations)?, name),
            None => (0, path),
        };
        let dataset = self.visits[visit].dataset;
        if let Some(column) = self.find_column(dataset, name) {
            return self.read(visit, column);
        }
        if let Some((_, relation)) = self.relations_of(dataset).find(|(known, _)| *known == name)
            && let Some(column) = self.columns_of(&self.catalog.datasets[relation.dataset]).next()
        {
            let example = quoted(&format!("{path}.{}", column.name));
            return refuse(format!("{} is a relation. Name one of its columns, such as {example}.", quoted(name)));
        }
        let aliases = aliases.filter(|alias| visit == 0 && !self.has_own_column(alias));
        let names: Vec<_> = self.columns_of(dataset).map(|column| column.name.as_str()).chain(aliases).collect();
        let offer = match self.one_step_away(dataset, name).filter(|_| nearest(name, names.iter().copied()).is_empty())
        {
            Some(relation) => {
                format!("Did you mean {}?", quoted(&format!("{}{relation}.{name}", &path[..path.len() - name.len()])))
            }
            None => suggestion(name, "columns", names),
        };
        refuse(format!("{} has no column {}. {offer}", dataset.name, quoted(name)))
    }

    /// A reference from `dataset` whose target has a column of this name.
    fn one_step_away(&self, dataset: &'c Dataset, name: &str) -> Option<&'c str> {
        let has_it = |relation: &Relation| {
            matches!(relation.kind, RelationKind::Reference)
                && self.find_column(&self.catalog.datasets[relation.dataset], name).is_some()
        };
        self.relations_of(dataset).find(|(_, relation)| has_it(relation)).map(|(name, _)| name)
    }

    fn follow(&mut self, from: usize, name: &str) -> Outcome<usize> {
        if let Some(visit) = self.visits.iter().position(|visit| visit.reached_by == Some((from, name))) {
            return Ok(visit);
        }
        let JoinedDataset { dataset, source: parent, .. } = self.visits[from];
        let found = dataset.relations.get_key_value(name).filter(|(_, relation)| self.claims.meet(&relation.require));
        let Some((name, relation)) = found else {
            let offer = suggestion(name, "relations", self.relations_of(dataset).map(|(name, _)| name));
            return refuse(format!("{} has no relation {}. {offer}", dataset.name, quoted(name)));
        };
        self.admit_through(relation, name)?;
        let target = &self.catalog.datasets[relation.dataset];
        let source = match &relation.kind {
            RelationKind::Reference => self.join(parent, &relation.keys, &target.rows, true)?,
            RelationKind::Collection => self.join(parent, &relation.keys, &target.rows, false)?,
            RelationKind::ManyToMany(through) => {
                let rows = through.dataset.map_or(&through.rows, |id| &self.catalog.datasets[id].rows);
                let link = self.join(parent, &relation.keys, rows, false)?;
                // A link to a hidden row would otherwise show as a row of nulls.
                self.sources[link].leads_to = Some((&through.keys, &target.rows));
                self.join(link, &through.keys, &target.rows, true)?
            }
        };
        self.visits.push(JoinedDataset {
            dataset: target,
            source,
            reached_by: Some((from, name)),
            to_many: relation.to_many,
        });
        Ok(self.visits.len() - 1)
    }

    fn join(&mut self, parent: usize, keys: &'c [KeyPair], rows: &'c Rows, parent_refers: bool) -> Outcome<usize> {
        let source = self.add_source(rows)?;
        for pair in keys {
            let (local, remote) = (self.cell(parent, &pair.local)?, self.cell(source, &pair.remote)?);
            let (referring, referred) = if parent_refers { (local, remote) } else { (remote, local) };
            self.sources[source].on.push(JoinKey { referred, referring, converted: pair.converted });
        }
        Ok(source)
    }

    fn add_source(&mut self, rows: &'c Rows) -> Outcome<usize> {
        if self.sources.len() == MAX_TABLES {
            return refuse(format!("The query joins more than {MAX_TABLES} tables."));
        }
        self.sources.push(Source {
            rows,
            leads_to: None,
            fields: Vec::new(),
            row_number: None,
            on: Vec::new(),
            fenced: false,
        });
        Ok(self.sources.len() - 1)
    }

    fn read(&mut self, visit: usize, column: &'c Column) -> Outcome<Expr<'c>> {
        Ok(Expr { node: Node::Cell(self.cell(self.visits[visit].source, column)?), ty: column.ty })
    }

    fn cell(&mut self, source: usize, column: &'c Column) -> Outcome<Cell<'c>> {
        let slot = match self.sources[source]
            .fields
            .iter()
            .find(|(_, known)| known.field == column.field && known.ty == column.ty)
        {
            Some((slot, _)) => *slot,
            None => {
                self.need_for(column)?;
                let slot = self.new_slot();
                self.sources[source].fields.push((slot, column));
                slot
            }
        };
        Ok(Cell { slot, column, nullable: column.nullable || source > 0 })
    }

    /// `written` is what the caller called it, since the dataset's own name may not be theirs to learn.
    fn admit(&self, dataset: &Dataset, written: &str) -> Outcome<()> {
        if !self.claims.meet(&dataset.require) {
            return Err(Failure::forbidden(format!("This user may not read {}.", quoted(written))));
        }
        self.need(dataset.rows.claims(), written)?;
        self.check_in_service(&dataset.name, written)
    }

    fn check_in_service(&self, name: &str, written: &str) -> Outcome<()> {
        if self.catalog.disabled.contains(name) {
            let message = format!("{} is out of service, because the database has changed under it.", quoted(written));
            return Err(Failure::new(Kind::Unsupported, message));
        }
        Ok(())
    }

    fn admit_through(&self, relation: &Relation, written: &str) -> Outcome<()> {
        relation.datasets().try_for_each(|id| self.admit(&self.catalog.datasets[id], written))
    }

    fn need(&self, claims: impl Iterator<Item = ClaimId>, written: &str) -> Outcome<()> {
        self.claims.first_missing(claims).map_or(Ok(()), |claim| {
            let (written, claim) = (quoted(written), quoted(claim));
            Err(Failure::forbidden(format!("Reading {written} takes the claim {claim}, which this user lacks.")))
        })
    }

    fn need_for(&self, column: &Column) -> Outcome<()> {
        if let Field::Computed(template) = &column.field { self.need(template.claims(), &column.name) } else { Ok(()) }
    }

    fn readable(&self) -> impl Iterator<Item = &'c Dataset> {
        self.catalog.datasets.values().filter(|dataset| self.admit(dataset, &dataset.name).is_ok())
    }

    fn find_column(&self, dataset: &'c Dataset, name: &str) -> Option<&'c Column> {
        dataset.columns.get(name).filter(|column| self.claims.meet(&column.require))
    }

    fn columns_of(&self, dataset: &'c Dataset) -> impl Iterator<Item = &'c Column> {
        dataset.columns.values().filter(|column| self.claims.meet(&column.require))
    }

    /// The relations that this user may follow.
    fn relations_of(&self, dataset: &'c Dataset) -> impl Iterator<Item = (&'c str, &'c Relation)> {
        (dataset.relations.iter().map(|(name, relation)| (name.as_str(), relation))).filter(|(name, relation)| {
            self.claims.meet(&relation.require) && self.admit_through(relation, name).is_ok()
        })
    }
}
