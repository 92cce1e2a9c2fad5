//! Moves dates between UTC and the user's clock.

use super::Binder;
use crate::expr::{Expr, Operation};
use crate::failure::Outcome;
use crate::value::{Type, Value};
use crate::zone::{Towards, Zone};

/// What a zone's table of offsets counts as, each time that the statement holds it.
pub(super) const REZONING_NODES: usize = 200;

impl<'c> Binder<'c, '_> {
    pub(super) fn rezone(&mut self, date: Expr<'c>, towards: Towards) -> Outcome<Expr<'c>> {
        let (sign, ty) = match towards {
            Towards::Local => (1, Type::LocalDateTime),
            Towards::Instant => (-1, Type::Instant),
        };
        Ok(match self.zone {
            Zone::Fixed(0) => Expr { ty, ..date },
            Zone::Fixed(offset) => {
                Expr::apply(Operation::Shift, vec![date, Expr::literal(Value::Shift(sign * offset))], ty)
            }
            Zone::Historical(history) => {
                self.count_nodes(REZONING_NODES)?;
                Expr::apply(Operation::Rezone(history, towards), vec![date], ty)
            }
        })
    }

    /// A date that meets a time stands for its midnight, on the user's clock if the time is an instant.
    pub(super) fn midnight_for(&mut self, expr: Expr<'c>, other: Type) -> Outcome<Expr<'c>> {
        match (expr.ty, other) {
            (Type::Date, Type::Instant) => self.rezone(expr, Towards::Instant),
            (Type::Date, Type::LocalDateTime) => Ok(Expr { ty: other, ..expr }),
            _ => Ok(expr),
        }
    }
}
