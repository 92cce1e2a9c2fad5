//! Lays a bound query out as nested `SELECT`s, and keeps hidden rows away from anything that can fail.
//!
//! A database may evaluate an expression before the scope that would have removed the row. If that overflows, the
//! caller learns something of a row they cannot see. So the innermost level holds the tables, their scopes and the
//! conditions that cannot fail, where the database is free to use its indexes. If anything else could fail, that level
//! is fenced: the database may move no work into it.

use std::collections::BTreeSet;

use crate::calendar::Moment;
use crate::expr::{BoundQuery, Cell, Comparison, Definition, Expr, Node, Predicate, Projection, Slot, Source, Test};
use crate::value::Type;

pub(crate) struct Plan<'c> {
    pub(crate) sources: Vec<Source<'c>>,
    pub(crate) date_ranges: Vec<DateRange<'c>>,
    /// Each reads the one before it, and the first reads the sources.
    pub(crate) inner: Vec<Level<'c>>,
    /// The conditions of the outermost `SELECT`.
    pub(crate) filter: Vec<Predicate<'c>>,
    /// If there are any, these slots are sorted and limited first, so that the answer is worked out for its own rows alone.
    pub(crate) paged: Vec<Slot>,
    pub(crate) answer: Projection<'c>,
}

#[derive(Default)]
pub(crate) struct Level<'c> {
    pub(crate) filter: Vec<Predicate<'c>>,
    /// Group keys come first.
    pub(crate) definitions: Vec<(Slot, Definition<'c>)>,
    /// The slots from below that a level above reads.
    pub(crate) passed_on: Vec<Slot>,
    pub(crate) fenced: bool,
}

/// The bounds that the query's filter puts on a date column, both included.
pub(crate) struct DateRange<'c> {
    pub(crate) cell: Cell<'c>,
    pub(crate) from: Option<Moment>,
    pub(crate) to: Option<Moment>,
}

pub(crate) fn plan(mut query: BoundQuery<'_>) -> Plan<'_> {
    fence_risky_keys(&mut query.sources);
    let fenced = needs_fence(&query);
    let date_ranges = date_ranges(&query.filter);
    let mut inner = Vec::new();
    let mut filter = query.filter;
    if fenced {
        let (inside, outside) = filter.into_iter().partition(is_harmless);
        inner.push(Level { filter: inside, fenced, ..Level::default() });
        filter = outside;
    }
    for stage in query.stages {
        if !stage.definitions.is_empty() {
            inner.push(Level {
                filter: std::mem::take(&mut filter),
                definitions: stage.definitions,
                ..Level::default()
            });
        }
        filter.extend(stage.filter);
    }
    let mut plan =
        Plan { sources: query.sources, date_ranges, inner, filter, paged: paged(&query.answer), answer: query.answer };
    plan.pass_slots_on();
    plan
}

/// The answer's own values are not counted: they are worked out last, only for rows that have passed every condition.
fn needs_fence(query: &BoundQuery<'_>) -> bool {
    let definitions =
        query.stages.iter().flat_map(|stage| &stage.definitions).map(|(_, definition)| definition.inputs());
    let mut operands: Vec<_> = query.answer.order.iter().map(|key| &key.expr).collect();
    let mut conditions: Vec<_> =
        query.filter.iter().chain(query.stages.iter().flat_map(|stage| &stage.filter)).collect();
    for (their_operands, their_conditions) in definitions {
        operands.extend(their_operands);
        conditions.extend(their_conditions);
    }
    query.sources.iter().any(|source| source.rows.are_restricted())
        && !(operands.into_iter().all(is_plain) && conditions.into_iter().all(is_harmless))
}

/// A database works a row's values out before it sorts, so for all the rows that the limit then drops.
fn paged(answer: &Projection<'_>) -> Vec<Slot> {
    let is_worked_out = |expr: &Expr<'_>| matches!(expr.node, Node::Apply(..) | Node::Coalesce(_) | Node::Cases(..));
    let (values, keys) = (answer.row.iter().map(|(_, expr)| expr), answer.order.iter().map(|key| &key.expr));
    let mut slots = BTreeSet::new();
    if !answer.order.is_empty() && values.clone().any(is_worked_out) && !keys.clone().any(is_worked_out) {
        note_slots(&mut slots, values.chain(keys), &[]);
    }
    slots.into_iter().collect()
}

fn is_plain(expr: &Expr<'_>) -> bool {
    match expr.node {
        Node::Cell(cell) => !cell.column.field.can_fail(),
        Node::Earlier(..) | Node::Literal(_) => true,
        Node::Apply(..) | Node::Coalesce(_) | Node::Cases(..) => false,
    }
}

/// A join's condition cannot be moved outside the fence, so a table whose key can fail gets a fence of its own.
fn fence_risky_keys(sources: &mut [Source<'_>]) {
    let keys = sources.iter().flat_map(|source| &source.on).flat_map(|key| [key.referred, key.referring]);
    let risky: Vec<_> = keys.filter(|cell| cell.column.field.can_fail()).map(|cell| cell.slot).collect();
    for source in sources {
        source.fenced = source.rows.are_restricted() && source.fields.iter().any(|(slot, _)| risky.contains(slot));
    }
}

fn is_harmless(predicate: &Predicate<'_>) -> bool {
    match predicate {
        Predicate::All(parts) | Predicate::Any(parts) => parts.iter().all(is_harmless),
        Predicate::Test(subject, _) => is_plain(subject),
        // Two kinds of number may need a conversion that overflows, and two strings may have clashing collations.
        Predicate::Compare(left, _, right) => {
            is_plain(left) && is_plain(right) && left.ty == right.ty && left.ty != Type::Text
        }
    }
}

fn date_ranges<'c>(filter: &[Predicate<'c>]) -> Vec<DateRange<'c>> {
    let mut ranges: Vec<DateRange<'c>> = Vec::new();
    for predicate in filter {
        let Predicate::Test(Expr { node: Node::Cell(cell), .. }, test) = predicate else { continue };
        let moments = || test.values().iter().filter_map(|value| value.moment());
        let (from, to) = match test {
            Test::Compare(Comparison::Greater | Comparison::AtLeast, _) => (moments().min(), None),
            Test::Compare(Comparison::Less | Comparison::AtMost, _) => (None, moments().max()),
            _ if test.is_lookup() => (moments().min(), moments().max()),
            _ => continue,
        };
        match ranges.iter_mut().find(|range| range.cell.slot == cell.slot) {
            Some(range) => {
                range.from = range.from.max(from);
                range.to = range.to.into_iter().chain(to).min();
            }
            None if from.or(to).is_some() => ranges.push(DateRange { cell: *cell, from, to }),
            None => {}
        }
    }
    ranges
}

impl Plan<'_> {
    /// Works from the outside in, so that each level hands up only what is read above it.
    fn pass_slots_on(&mut self) {
        let mut wanted = BTreeSet::new();
        let operands =
            self.answer.row.iter().map(|(_, expr)| expr).chain(self.answer.order.iter().map(|key| &key.expr));
        note_slots(&mut wanted, operands, &self.filter);
        for level in self.inner.iter_mut().rev() {
            for (slot, _) in &level.definitions {
                wanted.remove(slot);
            }
            level.passed_on = wanted.iter().copied().collect();
            note_slots(&mut wanted, [], &level.filter);
            for (_, definition) in &level.definitions {
                let (operands, conditions) = definition.inputs();
                note_slots(&mut wanted, operands, conditions);
            }
        }
    }
}

fn note_slots<'e, 'c: 'e>(
    slots: &mut BTreeSet<Slot>,
    operands: impl IntoIterator<Item = &'e Expr<'c>>,
    conditions: &[Predicate<'c>],
) {
    let mut note = |expr: &Expr<'c>| {
        if let Node::Cell(Cell { slot, .. }) | Node::Earlier(slot, _) = expr.node {
            slots.insert(slot);
        }
    };
    operands.into_iter().for_each(|operand| operand.walk(&mut note));
    conditions.iter().for_each(|condition| condition.walk(&mut note));
}
