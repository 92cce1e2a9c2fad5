//! Finds the aggregates that a join makes count a row more than once. The answer stays what SQL gives.

use super::sources::{Sources, Visit};
use crate::expr::{Definition, Expr, Node, Operation, Reducer, Slot};
use crate::names::quoted;

const MAX_WARNINGS: usize = 10;

/// `definitions` are aggregates or windows over the sources' own rows, each with its alias.
pub(super) fn warnings<'d, 'c: 'd>(
    sources: &Sources<'c, '_>,
    definitions: impl Iterator<Item = (&'d String, &'d (Slot, Definition<'c>))>,
) -> Vec<String> {
    let visits = sources.visits();
    let warning = |(alias, (_, definition)): (&String, &(Slot, Definition<'c>))| {
        let (Definition::Aggregate { reducer, of, .. } | Definition::Window { reducer, of, .. }) = definition else {
            return None;
        };
        let remedy = match reducer {
            Reducer::Count => ", or use countDistinct on the id of what you count",
            Reducer::Sum | Reducer::Avg => "",
            Reducer::CountDistinct | Reducer::Min | Reducer::Max => return None,
        };
        let repeating = |of| repeating_join(visits, &visits_read(sources, of));
        // A line's price less its product's cost is meant once for each line, so only a join to many counts for a term.
        let by_term = || {
            let terms = of.iter().flat_map(terms).filter(|term| term.made_from().is_some());
            terms.filter_map(|term| repeating(Some(term))).find(|(join, _)| visits[*join].cardinality.to_many)
        };
        let (join, repeated) = repeating(of.as_ref()).or_else(by_term)?;
        let (join, repeated) = (quoted(&path(visits, join)), &visits[repeated].dataset.name);
        Some(format!(
            "{} may be inflated: the join {join} can repeat a row of {repeated}, and each copy counts. Work it out in a \
             query of its own on {repeated}, without that join{remedy}.",
            quoted(alias),
        ))
    };
    if visits.len() == 1 { Vec::new() } else { definitions.filter_map(warning).take(MAX_WARNINGS).collect() }
}

/// The visits whose rows it reduces: those that give it its value, or else those that it tests, or else the first.
fn visits_read(sources: &Sources<'_, '_>, of: Option<&Expr<'_>>) -> Vec<usize> {
    let mut read = Vec::new();
    let mut note = |expr: &Expr<'_>| {
        if let Node::Cell(cell) = expr.node {
            read.extend(sources.visit_of(cell.slot));
        }
    };
    match of {
        Some(of) if of.made_from().is_some() => walk_values(of, &mut note),
        Some(of) => of.walk(&mut note),
        None => {}
    }
    read.sort_unstable();
    read.dedup();
    if read.is_empty() { vec![0] } else { read }
}

/// What it adds and subtracts.
fn terms<'e, 'c>(expr: &'e Expr<'c>) -> Vec<&'e Expr<'c>> {
    match &expr.node {
        Node::Apply(Operation::Add | Operation::Subtract, sides) => sides.iter().flat_map(terms).collect(),
        _ => vec![expr],
    }
}

fn walk_values(expr: &Expr<'_>, visit: &mut dyn FnMut(&Expr<'_>)) {
    match &expr.node {
        Node::Apply(_, arguments) | Node::Coalesce(arguments) => {
            arguments.iter().for_each(|argument| walk_values(argument, visit));
        }
        Node::Cases(branches, otherwise) => {
            branches.iter().map(|(_, then)| then).chain(otherwise.as_deref()).for_each(|then| walk_values(then, visit));
        }
        Node::Cell(_) | Node::Earlier(..) | Node::Literal(_) => visit(expr),
    }
}

/// A join that leads away from all of `read` and can find several rows there, and a visit whose rows it repeats.
fn repeating_join(visits: &[Visit<'_>], read: &[usize]) -> Option<(usize, usize)> {
    visits.iter().enumerate().find_map(|(join, visit)| {
        let beyond = read.iter().filter(|start| way_back(visits, **start).any(|passed| passed == join)).count();
        let is_repeating = match beyond {
            0 => visit.cardinality.to_many,
            _ => beyond == read.len() && visit.cardinality.from_many,
        };
        is_repeating.then_some((join, read[0]))
    })
}

/// A visit, and each one before it on its path.
fn way_back(visits: &[Visit<'_>], start: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(start), |visit| visits[*visit].reached_by.map(|(from, _)| from))
}

fn path(visits: &[Visit<'_>], end: usize) -> String {
    let mut names: Vec<_> = way_back(visits, end).filter_map(|visit| Some(visits[visit].reached_by?.1)).collect();
    names.reverse();
    names.join(".")
}
