//! Resolves a query's names for one user and checks its types, stage by stage.
//!
//! Everything that is wrong with a query is refused here, with its path. No I/O happens.

mod clock;
mod condition;
mod literal;
mod once;
mod operand;
mod ordinal;
mod row;
mod sources;

use cortex_host_proto::query::v1 as wire;

use self::row::Row;
use self::sources::Sources;
pub(crate) use self::sources::describe;
use crate::catalog::Catalog;
use crate::claims::Claims;
use crate::expr::{
    Aggregate, BoundQuery, Comparison, Definition, Expr, Lineage, Node, Operation, Predicate, Projection, Slot,
    SortKey, Stage, Test,
};
use crate::failure::{Failure, Locate, Outcome, each, refuse};
use crate::names::{NAME_RULE, is_name, listing, quoted};
use crate::scale::Scale;
use crate::settings::BareDates;
use crate::value::{Type, Value};
use crate::zone::Zone;

const MAX_DEPTH: usize = 32;
const MAX_NODES: usize = 50_000;

/// SQLite nests a subquery for each, and cannot be interrupted while it plans them.
const MAX_WINDOWS: usize = 100;

/// Larger counts of rows mean the same, and this leaves the database room to add the limit.
const MAX_ROW_COUNT: u64 = 1 << 62;

type Defined<'c> = (Slot, Definition<'c>);

struct Binder<'c, 'q> {
    query: &'q wire::Query,
    zone: Zone,
    bare_dates: BareDates,
    sources: Sources<'c, 'q>,
    row: Row<'c>,
    depth: usize,
    nodes: usize,
}

pub(crate) fn bind<'c>(
    catalog: &'c Catalog,
    dataset: &str,
    query: &wire::Query,
    claims: &Claims<'_>,
    zone: Zone,
    bare_dates: BareDates,
) -> Outcome<BoundQuery<'c>> {
    let sources = Sources::open(catalog, dataset, claims)?;
    Binder { query, zone, bare_dates, sources, row: Row::default(), depth: 0, nodes: 0 }.stages().at("query")
}

impl<'c> Binder<'c, '_> {
    fn stages(mut self) -> Outcome<BoundQuery<'c>> {
        let query = self.query;
        each("join", &query.join, |path| self.sources.join_path(path))?;
        let filter = self.filters("filter", &query.filter)?;

        let (numbering, grouping) = self.shape()?;
        self.row.reveal();
        if !self.is_grouped() && !query.having.is_empty() {
            return refuse("Only a query with groupBy or aggregate has it. Use filter instead.").at("having");
        }
        let grouping = Stage { definitions: grouping, filter: self.filters("having", &query.having)? };

        if query.window.len() > MAX_WINDOWS {
            return refuse(format!("A query has at most {MAX_WINDOWS} windows.")).at("window");
        }
        let windows = each("window", &query.window, |window| self.window(window))?;
        self.row.reveal();
        each("compute", &query.compute, |item| self.compute(item))?;
        self.row.reveal();
        let windows = Stage { definitions: windows, filter: self.filters("qualify", &query.qualify)? };

        let rank = match &query.rank {
            Some(rank) => self.rank(rank).at("rank")?,
            None => Stage::default(),
        };
        let order = self.order()?;
        if query.offset > 0 && query.sort.is_empty() {
            return refuse("An offset needs a sort, or the rows skipped would be any rows.").at("offset");
        }
        if query.limit == Some(0) {
            return refuse("It must be at least 1.").at("limit");
        }
        let max_rows = self.sources.root().max_rows;
        let answer = Projection {
            row: self.row.into_keys(),
            order,
            offset: query.offset.min(MAX_ROW_COUNT) as i64,
            limit: query.limit.map_or(max_rows, |limit| limit.min(max_rows.into()) as u32),
        };
        Ok(BoundQuery { sources: self.sources.finish(), filter, stages: [numbering, grouping, windows, rank], answer })
    }

    fn is_grouped(&self) -> bool {
        !self.query.group_by.is_empty() || !self.query.aggregate.is_empty()
    }

    /// Starts the row. For a grouped query, it returns the numbering of repeated rows, then the keys and the aggregates.
    fn shape(&mut self) -> Outcome<(Stage<'c>, Vec<Defined<'c>>)> {
        let query = self.query;
        if self.is_grouped() {
            let (mut definitions, spellings): (Vec<_>, Vec<_>) =
                each("groupBy", &query.group_by, |item| self.group_key(item))?.into_iter().unzip();
            let of_rows = self.sources.collections();
            definitions.extend(spellings.into_iter().flatten());
            definitions.extend(each("aggregate", &query.aggregate, |aggregate| self.aggregate(aggregate))?);
            each("select", &query.select, |item| self.repeated_group_key(item))?;
            self.row.hide_sources();
            return Ok((self.count_once(&mut definitions, &of_rows)?, definitions));
        }
        if query.select.is_empty() {
            for (name, expr) in self.sources.own_columns()? {
                self.row.add(name, expr)?;
            }
        }
        each("select", &query.select, |item| {
            let (key, expr) = self.item(item)?;
            self.row.add(key, expr)
        })?;
        Ok(Default::default())
    }

    fn item<'i>(&mut self, item: &'i wire::Item) -> Outcome<(&'i str, Expr<'c>)> {
        let expr = self.required(item.expr.as_ref()).at("expr")?;
        Ok((key_of(item)?, expr))
    }

    /// A time has several spellings, so its key is hidden, and comes with an aggregate that picks one of them.
    fn group_key(&mut self, item: &wire::Item) -> Outcome<(Defined<'c>, Option<Defined<'c>>)> {
        let (key, expr) = self.item(item)?;
        let slot = self.sources.new_slot();
        let lineage = Lineage { column: expr.column(), made_from: expr.made_from(), scale: expr.scale() };
        self.row.add(key, Expr { node: Node::Earlier(slot, lineage), ty: expr.ty })?;
        if !matches!(lineage.scale, Some(Scale::Time(_))) {
            return Ok(((slot, Definition::GroupKey(expr)), None));
        }
        self.count_repeat(&expr)?;
        let hidden = (self.sources.new_slot(), Definition::GroupKey(self.distinct_key(expr.clone())?));
        Ok((
            hidden,
            Some((slot, Definition::Aggregate { aggregate: Aggregate::Min, of: Some(expr), filter: Vec::new() })),
        ))
    }

    fn repeated_group_key(&mut self, item: &wire::Item) -> Outcome<()> {
        self.count_nodes(1)?;
        let key = key_of(item)?;
        let repeats = |group: &wire::Item| group.expr == item.expr || reference_of(item) == Some(key);
        if self.row.position(key).and_then(|position| self.query.group_by.get(position)).is_some_and(repeats) {
            return Ok(());
        }
        let keys = listing(self.query.group_by.iter().filter_map(|group| key_of(group).ok()));
        refuse(format!(
            "{} is not a group key ({}). A grouped query answers its group keys and aggregates, so leave select out, \
             or move this to groupBy.",
            quoted(key),
            if keys.is_empty() { "there are none" } else { &keys },
        ))
    }

    fn aggregate(&mut self, asked: &wire::Aggregate) -> Outcome<Defined<'c>> {
        let (aggregate, of, ty) = self.aggregate_form(asked.function(), asked.col.as_ref())?;
        let filter = self.filters("filter", &asked.filter)?;
        let (slot, of) = self.define(&asked.alias, aggregate, of, ty)?;
        Ok((slot, Definition::Aggregate { aggregate, of, filter }))
    }

    fn window(&mut self, window: &wire::Window) -> Outcome<Defined<'c>> {
        if window.function() == wire::AggregateFunction::CountDistinct {
            return refuse("A window cannot be countDistinct. Use count, sum, avg, min or max.").at("fn");
        }
        let (aggregate, of, ty) = self.aggregate_form(window.function(), window.col.as_ref())?;
        let partition = self.partition(&window.partition_by)?;
        let (slot, of) = self.define(&window.alias, aggregate, of, ty)?;
        Ok((slot, Definition::Window { aggregate, of, partition }))
    }

    fn partition(&mut self, names: &[String]) -> Outcome<Vec<Expr<'c>>> {
        each("partitionBy", names, |name| self.reference(name).and_then(|key| self.distinct_key(key)))
    }

    /// Adds an aggregate or a window to the row. Returns its slot, and what the database must reduce for it.
    fn define(
        &mut self,
        name: &str,
        aggregate: Aggregate,
        of: Option<Expr<'c>>,
        ty: Type,
    ) -> Outcome<(Slot, Option<Expr<'c>>)> {
        let slot = self.sources.new_slot();
        let scale = of.as_ref().and_then(Expr::scale).filter(|_| ty == Type::Text);
        let lineage = Lineage { column: None, made_from: of.as_ref().and_then(Expr::made_from), scale };
        let result = Expr { node: Node::Earlier(slot, lineage), ty };
        let (result, of) = match (aggregate, of) {
            (Aggregate::Min | Aggregate::Max, Some(of)) if scale.is_some() => {
                (Expr::apply(Operation::Unprefix, vec![result], ty), Some(self.prefixed(of).at("col")?))
            }
            (Aggregate::CountDistinct, Some(of)) => (result, Some(self.distinct_key(of).at("col")?)),
            (_, of) => (result, of),
        };
        self.row.add(alias(name)?, result).at("as")?;
        Ok((slot, of))
    }

    fn aggregate_form(
        &mut self,
        function: wire::AggregateFunction,
        col: Option<&wire::Operand>,
    ) -> Outcome<(Aggregate, Option<Expr<'c>>, Type)> {
        let aggregate = match function {
            wire::AggregateFunction::Unspecified => return refuse("The function is missing.").at("fn"),
            wire::AggregateFunction::Count => Aggregate::Count,
            wire::AggregateFunction::CountDistinct => Aggregate::CountDistinct,
            wire::AggregateFunction::Sum => Aggregate::Sum,
            wire::AggregateFunction::Avg => Aggregate::Avg,
            wire::AggregateFunction::Min => Aggregate::Min,
            wire::AggregateFunction::Max => Aggregate::Max,
        };
        let of = match col {
            Some(col) => self.operand(col).at("col")?,
            None if aggregate == Aggregate::Count => return Ok((aggregate, None, Type::Integer)),
            None => return refuse("It needs a col. Only count may leave that out."),
        };
        let ty = match aggregate {
            Aggregate::Count | Aggregate::CountDistinct => Type::Integer,
            Aggregate::Sum | Aggregate::Avg if !of.ty.is_number() => {
                return refuse(format!("sum and avg take a number, and this is {}.", of.ty)).at("col");
            }
            Aggregate::Sum => of.ty.max(Type::WideInteger),
            Aggregate::Avg => Type::Float,
            Aggregate::Min | Aggregate::Max if of.ty == Type::Boolean => {
                return refuse("A boolean has no min or max. Use count with a filter.").at("col");
            }
            Aggregate::Min | Aggregate::Max => of.ty,
        };
        Ok((aggregate, Some(of), ty))
    }

    fn compute(&mut self, item: &wire::Item) -> Outcome<()> {
        if item.alias.is_none() {
            return refuse("A computed value needs a name under 'as'.");
        }
        let (key, expr) = self.item(item)?;
        self.row.add(key, expr).at("as")
    }

    fn rank(&mut self, rank: &wire::Rank) -> Outcome<Stage<'c>> {
        let partition = self.partition(&rank.partition_by)?;
        let order = self.sort_keys(&rank.sort)?;
        if order.is_empty() {
            return refuse("A rank needs at least one entry here to rank by.").at("sort");
        }
        if rank.n == 0 {
            return refuse("It must be at least 1.").at("n");
        }
        let slot = self.sources.new_slot();
        let within = Test::Compare(Comparison::AtMost, Value::Integer(rank.n.min(MAX_ROW_COUNT) as i64));
        Ok(Stage {
            definitions: vec![(slot, Definition::Rank { partition, order })],
            filter: vec![Predicate::Test(Expr::slot(slot), within)],
        })
    }

    fn order(&mut self) -> Outcome<Vec<SortKey<'c>>> {
        if self.query.sort.is_empty() && !self.is_grouped() {
            let keys = self.sources.default_order().into_iter();
            return keys.map(|key| Ok(SortKey { expr: self.ordinal(key.expr)?, ..key })).collect();
        }
        self.sort_keys(&self.query.sort)
    }

    fn sort_keys(&mut self, sort: &[wire::Sort]) -> Outcome<Vec<SortKey<'c>>> {
        each("sort", sort, |key| {
            let expr = self.reference(&key.col).and_then(|expr| self.ordinal(expr)).at("col")?;
            Ok(SortKey { expr, descending: key.descending })
        })
    }

    fn count_nodes(&mut self, nodes: usize) -> Outcome<()> {
        self.nodes += nodes;
        if self.nodes > MAX_NODES {
            return refuse(format!(
                "The query has more than {MAX_NODES} nodes (operands, filters and literals, with each alias counted as \
                 what it stands for). Ask for less at once."
            ));
        }
        Ok(())
    }

    /// Counts one node and binds what is inside it.
    fn nested<T>(&mut self, bind: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        if self.depth == MAX_DEPTH {
            return refuse(format!("The query is nested more than {MAX_DEPTH} levels deep."));
        }
        self.count_nodes(1)?;
        self.depth += 1;
        let bound = bind(self);
        self.depth -= 1;
        bound
    }
}

fn reference_of(item: &wire::Item) -> Option<&str> {
    match item.expr.as_ref()?.kind.as_ref()? {
        wire::operand::Kind::Reference(name) => Some(name),
        _ => None,
    }
}

fn key_of(item: &wire::Item) -> Outcome<&str> {
    match &item.alias {
        Some(name) => alias(name),
        None => reference_of(item).ok_or_else(|| Failure::invalid("An expression needs a name under 'as'.")),
    }
}

fn alias(name: &str) -> Outcome<&str> {
    if is_name(name) { Ok(name) } else { refuse(format!("{} cannot be an alias: {NAME_RULE}.", quoted(name))).at("as") }
}
