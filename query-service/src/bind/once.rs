//! Makes each aggregate count its rows once, however often the joins repeat them.
//!
//! An aggregate's *unit* is the dataset's row with its partner in each collection that the aggregate reads. Where other
//! collections are joined too, the copies of a unit in each group are numbered, and the aggregate takes the first.

use std::collections::{BTreeMap, BTreeSet};

use super::Binder;
use super::sources::JoinId;
use crate::expr::{Aggregate, Comparison, Definition, Expr, Node, Predicate, Slot, Stage, Test};
use crate::failure::{Locate, Outcome, refuse};
use crate::value::{Type, Value};

/// Each is a window, and has the same reason for a limit.
const MAX_NUMBERINGS: usize = super::MAX_WINDOWS;

pub(super) type Collections = BTreeSet<JoinId>;

impl<'c> Binder<'c, '_> {
    /// Narrows the aggregates' filters, and returns the stage that they then read. It is empty if no row is repeated.
    ///
    /// `of_rows` are the collections that the query joins apart from its aggregates.
    pub(super) fn count_once(
        &mut self,
        grouping: &mut [(Slot, Definition<'c>)],
        of_rows: &Collections,
    ) -> Outcome<Stage<'c>> {
        let (joined, mut stage) = (self.sources.collections(), Stage::default());
        let (mut keys, mut shared) = (Vec::new(), BTreeMap::new());
        for (_, definition) in grouping {
            let (of, filter) = match definition {
                Definition::GroupKey(key) => {
                    keys.push(&*key);
                    continue;
                }
                Definition::Aggregate { aggregate: Aggregate::Count | Aggregate::Sum | Aggregate::Avg, of, filter } => {
                    (of, filter)
                }
                _ => continue,
            };
            let passes = filter_flag(filter);
            let filtered_by = self.collections_read(&passes);
            let unit = of.as_ref().map_or_else(|| of_rows | &filtered_by, |of| self.collections_read(of));
            if unit == joined {
                continue;
            }
            // Where the filter can tell a unit's copies apart, the first that passes must be found.
            let number = if !filtered_by.is_subset(&unit) {
                self.number_copies(&unit, keys.iter().copied().chain([&passes]), &mut stage)?
            } else if let Some(number) = shared.get(&unit) {
                *number
            } else {
                let number = self.number_copies(&unit, keys.iter().copied(), &mut stage)?;
                *shared.entry(unit).or_insert(number)
            };
            filter.push(Predicate::Test(Expr::slot(number), Test::Compare(Comparison::Equal, Value::Integer(1))));
        }
        Ok(stage)
    }

    /// The numbers start again for each value of the `dividers`.
    fn number_copies<'e>(
        &mut self,
        unit: &Collections,
        dividers: impl Iterator<Item = &'e Expr<'c>>,
        stage: &mut Stage<'c>,
    ) -> Outcome<Slot>
    where
        'c: 'e,
    {
        if stage.definitions.len() == MAX_NUMBERINGS {
            let message =
                format!("At most {MAX_NUMBERINGS} aggregates may each filter a collection. Ask for less at once.");
            return refuse(message).at("aggregate");
        }
        let mut partition = Vec::new();
        for visit in [0].iter().chain(unit) {
            partition.extend(self.sources.row_identity(*visit)?);
        }
        for divider in dividers {
            // The unit itself decides any other.
            if !self.collections_read(divider).is_subset(unit) {
                self.count_repeat(divider)?;
                partition.push(divider.clone());
            }
        }
        let slot = self.sources.new_slot();
        stage.definitions.push((slot, Definition::RowNumber { partition }));
        Ok(slot)
    }

    fn collections_read(&self, expr: &Expr<'c>) -> Collections {
        let mut found = Collections::new();
        expr.walk(&mut |inner| {
            if let Node::Cell(cell) = inner.node {
                found.extend(self.sources.collections_towards(cell.slot));
            }
        });
        found
    }
}

/// 1 for a row that passes, and null for any other.
fn filter_flag<'c>(filter: &[Predicate<'c>]) -> Expr<'c> {
    let branch = (Predicate::All(filter.to_vec()), Expr::literal(Value::Integer(1)));
    Expr { node: Node::Cases(vec![branch], None), ty: Type::Integer }
}
