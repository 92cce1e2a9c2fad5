//! Which tables a name in the operator's SQL can mean, at the point that a walk over it has reached.

use sqlparser::ast::{
    Expr, Ident, Query, Select, SelectItem, SelectItemQualifiedWildcardKind, SetExpr, TableAlias, TableFactor,
    TableWithJoins,
};

use super::Context;
use super::shape::Shape;
use super::text::{ClaimMention, SELF};
use crate::schema::Table;

/// Each name with its shape. `None` where they are not known, as for a function's rows.
pub(super) type Columns = Option<Vec<(String, Shape)>>;

pub(super) struct Scopes<'a> {
    pub(super) context: Context<'a>,
    pub(super) claims: &'a [ClaimMention],
    /// One for each `SELECT`, innermost last.
    levels: Vec<Level>,
    /// The common table expressions of each query.
    named: Vec<Vec<(String, Columns)>>,
}

#[derive(Default)]
struct Level {
    sources: Vec<Source>,
    /// Names that the `SELECT` itself gives, which some of its clauses can read.
    aliases: Vec<String>,
    /// From a subquery in its own `FROM`.
    is_hidden: bool,
}

struct Source {
    qualifier: Vec<Ident>,
    columns: Columns,
}

impl<'a> Scopes<'a> {
    pub(super) fn new(table: Option<&Table>, context: Context<'a>, claims: &'a [ClaimMention]) -> Self {
        let own = table.map(|table| Source { qualifier: vec![Ident::new(SELF)], columns: table_columns(table) });
        Self {
            context,
            claims,
            levels: vec![Level { sources: own.into_iter().collect(), ..Level::default() }],
            named: Vec::new(),
        }
    }

    pub(super) fn enter_query(&mut self, query: &Query) {
        self.named.push(Vec::new());
        for common in query.with.iter().flat_map(|with| &with.cte_tables) {
            let name = self.folded(&common.alias.name);
            // A recursive one has the columns of its first part, which is read again once they are known.
            let first_part = match &*common.query.body {
                SetExpr::SetOperation { left, .. } if query.with.as_ref().is_some_and(|with| with.recursive) => {
                    Some(left)
                }
                _ => None,
            };
            if let Some(first_part) = first_part {
                let columns = self.columns_of_body(first_part);
                self.name(&name, self.renamed(columns, Some(&common.alias)));
            }
            let columns = self.columns_of(&common.query);
            self.name(&name, self.renamed(columns, Some(&common.alias)));
        }
    }

    pub(super) fn leave_query(&mut self) {
        self.named.pop();
    }

    pub(super) fn enter_select(&mut self, select: &Select) {
        let alias = |item: &SelectItem| match item {
            SelectItem::ExprWithAlias { expr: Expr::Identifier(name), alias } if name.value == alias.value => None,
            SelectItem::ExprWithAlias { alias, .. } => Some(self.folded(alias)),
            _ => None,
        };
        let aliases = select.projection.iter().filter_map(alias).collect();
        self.levels.push(Level { aliases, ..Level::default() });
        select.from.iter().for_each(|joined| self.add_sources(joined));
    }

    /// For a query's `ORDER BY`, where a bare name may be any column or alias.
    pub(super) fn enter_unknown(&mut self) {
        self.levels.push(Level { sources: vec![Source { qualifier: Vec::new(), columns: None }], ..Level::default() });
    }

    pub(super) fn leave(&mut self) {
        self.levels.pop();
    }

    /// To be called on entering and on leaving each entry of a `FROM`.
    pub(super) fn cross(&mut self, factor: &TableFactor) {
        if let (TableFactor::Derived { lateral: false, .. }, Some(level)) = (factor, self.levels.last_mut()) {
            level.is_hidden ^= true;
        }
    }

    /// What a column's name means, and for a bare one what ties it to its table, if that is certain.
    pub(super) fn find(&self, path: &[Ident]) -> (Shape, Option<&[Ident]>) {
        let Some((name, qualifier)) = path.split_last() else { return (Shape::UNKNOWN, None) };
        let name = self.folded(name);
        for level in self.levels.iter().rev().filter(|level| !level.is_hidden) {
            let sources: Vec<_> = level.sources.iter().filter(|source| self.goes_by(source, qualifier)).collect();
            let shape_in =
                |source: &Source| Some(source.columns.as_ref()?.iter().find(|(known, _)| self.same(known, &name))?.1);
            let owners: Vec<_> = sources.iter().filter_map(|source| Some((*source, shape_in(source)?))).collect();
            let is_alias = qualifier.is_empty() && level.aliases.iter().any(|alias| self.same(alias, &name));
            match owners[..] {
                [(owner, shape)] if !is_alias => {
                    return (shape, Some(&owner.qualifier[..]).filter(|tie| !tie.is_empty()));
                }
                [] if is_alias || sources.iter().any(|source| source.columns.is_none() || !qualifier.is_empty()) => {
                    break;
                }
                [] => {}
                _ => return (Shape::merged(owners.iter().map(|(_, shape)| *shape)), None),
            }
        }
        (Shape::UNKNOWN, None)
    }

    pub(super) fn columns_of(&mut self, query: &Query) -> Columns {
        self.enter_query(query);
        let columns = self.columns_of_body(&query.body);
        self.leave_query();
        columns
    }

    fn columns_of_body(&mut self, body: &SetExpr) -> Columns {
        let unite = |left: Columns, right: Columns| {
            let both = left?.into_iter().zip(right?);
            Some(both.map(|((name, left), (_, right))| (name, Shape::merged([left, right]))).collect())
        };
        match body {
            SetExpr::Query(query) => self.columns_of(query),
            SetExpr::SetOperation { left, right, .. } => unite(self.columns_of_body(left), self.columns_of_body(right)),
            SetExpr::Values(values) => {
                let rows = values
                    .rows
                    .iter()
                    .map(|row| Some(row.iter().map(|value| (String::new(), self.shape(value))).collect()));
                rows.reduce(unite)?
            }
            SetExpr::Select(select) => {
                self.enter_select(select);
                let items: Option<Vec<_>> = select.projection.iter().map(|item| self.columns_of_item(item)).collect();
                self.leave();
                items.map(|items| items.concat())
            }
            _ => None,
        }
    }

    fn columns_of_item(&mut self, item: &SelectItem) -> Columns {
        let qualifier = match item {
            SelectItem::ExprWithAlias { expr, alias } => return Some(vec![(self.folded(alias), self.shape(expr))]),
            SelectItem::UnnamedExpr(expr) => {
                let name = match expr {
                    Expr::Identifier(name) => Some(name),
                    Expr::CompoundIdentifier(path) => path.last(),
                    _ => None,
                };
                return Some(vec![(name.map(|name| self.folded(name)).unwrap_or_default(), self.shape(expr))]);
            }
            SelectItem::Wildcard(_) => Vec::new(),
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _) => {
                name.0.iter().filter_map(|part| part.as_ident().cloned()).collect()
            }
            _ => return None,
        };
        let sources = self.levels.last()?.sources.iter().filter(|source| self.goes_by(source, &qualifier));
        sources.map(|source| source.columns.clone()).collect::<Option<Vec<_>>>().map(|all| all.concat())
    }

    fn add_sources(&mut self, joined: &TableWithJoins) {
        for factor in [&joined.relation].into_iter().chain(joined.joins.iter().map(|join| &join.relation)) {
            let (own_name, alias, columns) = match factor {
                TableFactor::NestedJoin { table_with_joins, alias: None } => {
                    self.add_sources(table_with_joins);
                    continue;
                }
                TableFactor::Table { name, alias, args, .. } => {
                    let path: Vec<_> = name.0.iter().filter_map(|part| part.as_ident().cloned()).collect();
                    let columns = if args.is_none() { self.columns_of_table(&path) } else { None };
                    (path, alias.as_ref(), columns)
                }
                TableFactor::Derived { subquery, alias, .. } => {
                    self.cross(factor);
                    let columns = self.columns_of(subquery);
                    self.cross(factor);
                    (Vec::new(), alias.as_ref(), columns)
                }
                TableFactor::Function { alias, .. }
                | TableFactor::UNNEST { alias, .. }
                | TableFactor::JsonTable { alias, .. }
                | TableFactor::NestedJoin { alias, .. } => (Vec::new(), alias.as_ref(), None),
                _ => (Vec::new(), None, None),
            };
            let source = Source {
                qualifier: alias.map_or(own_name, |alias| vec![alias.name.clone()]),
                columns: self.renamed(columns, alias),
            };
            if let Some(level) = self.levels.last_mut() {
                level.sources.push(source);
            }
        }
    }

    fn columns_of_table(&self, path: &[Ident]) -> Columns {
        let (name, schema) = path.split_last()?;
        let (name, schema) = (self.folded(name), schema.last().map(|schema| self.folded(schema)));
        let common = self.named.iter().flatten().rev().find(|(known, _)| schema.is_none() && self.same(known, &name));
        match common {
            Some((_, columns)) => columns.clone(),
            None => table_columns(&self.context.schema.tables[self.context.schema.find(schema.as_deref(), &name)?]),
        }
    }

    fn name(&mut self, name: &str, columns: Columns) {
        if let Some(named) = self.named.last_mut() {
            named.push((name.to_owned(), columns));
        }
    }

    fn renamed(&self, mut columns: Columns, alias: Option<&TableAlias>) -> Columns {
        for ((name, _), new) in columns.iter_mut().flatten().zip(alias.iter().flat_map(|alias| &alias.columns)) {
            *name = self.folded(&new.name);
        }
        columns
    }

    fn goes_by(&self, source: &Source, qualifier: &[Ident]) -> bool {
        let is_own =
            |wanted| source.qualifier.last().is_some_and(|own| self.same(&self.folded(own), &self.folded(wanted)));
        qualifier.last().is_none_or(is_own)
    }

    fn folded(&self, name: &Ident) -> String {
        let folds = self.context.dialect.syntax().folds_names && name.quote_style.is_none();
        if folds { name.value.to_ascii_lowercase() } else { name.value.clone() }
    }

    fn same(&self, one: &str, other: &str) -> bool {
        one == other || (!self.context.dialect.syntax().folds_names && one.eq_ignore_ascii_case(other))
    }
}

fn table_columns(table: &Table) -> Columns {
    Some(table.columns.iter().map(|column| (column.name.clone(), Shape::of_column(column))).collect())
}

/// The methods with which a visitor keeps its `scopes` in step with the walk.
macro_rules! follow_scopes {
    () => {
        fn pre_visit_query(&mut self, query: &mut sqlparser::ast::Query) -> ControlFlow<Self::Break> {
            self.scopes.enter_query(query);
            ControlFlow::Continue(())
        }

        fn post_visit_query(&mut self, _: &mut sqlparser::ast::Query) -> ControlFlow<Self::Break> {
            self.scopes.leave_query();
            ControlFlow::Continue(())
        }

        fn pre_visit_select(&mut self, select: &mut sqlparser::ast::Select) -> ControlFlow<Self::Break> {
            self.scopes.enter_select(select);
            ControlFlow::Continue(())
        }

        fn post_visit_select(&mut self, _: &mut sqlparser::ast::Select) -> ControlFlow<Self::Break> {
            self.scopes.leave();
            ControlFlow::Continue(())
        }

        fn pre_visit_order_by(&mut self, _: &mut sqlparser::ast::OrderBy) -> ControlFlow<Self::Break> {
            self.scopes.enter_unknown();
            ControlFlow::Continue(())
        }

        fn post_visit_order_by(&mut self, _: &mut sqlparser::ast::OrderBy) -> ControlFlow<Self::Break> {
            self.scopes.leave();
            ControlFlow::Continue(())
        }

        fn pre_visit_table_factor(&mut self, factor: &mut sqlparser::ast::TableFactor) -> ControlFlow<Self::Break> {
            self.scopes.cross(factor);
            ControlFlow::Continue(())
        }

        fn post_visit_table_factor(&mut self, factor: &mut sqlparser::ast::TableFactor) -> ControlFlow<Self::Break> {
            self.scopes.cross(factor);
            ControlFlow::Continue(())
        }
    };
}
pub(super) use follow_scopes;
