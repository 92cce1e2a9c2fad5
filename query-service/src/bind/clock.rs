//! Moves dates between UTC and the user's clock, and makes a date that meets a time stand for its day.

use super::Binder;
use crate::calendar::{DAY, DateText, Moment};
use crate::expr::{Comparison, Expr, Node, Operation, Unit};
use crate::failure::Outcome;
use crate::settings::BareDates;
use crate::value::{Type, Value};
use crate::zone::{ShiftDirection, Zone};

/// What a zone's table of offsets counts as, each time that the statement holds it.
pub(super) const REZONING_NODES: usize = 200;

impl<'c> Binder<'c, '_> {
    pub(super) fn rezone(&mut self, date: Expr<'c>, direction: ShiftDirection) -> Outcome<Expr<'c>> {
        let (sign, ty) = match direction {
            ShiftDirection::Local => (1, Type::LocalDateTime),
            ShiftDirection::Instant => (-1, Type::Instant),
        };
        Ok(match self.zone {
            Zone::Fixed(0) => Expr { ty, ..date },
            Zone::Fixed(offset) => {
                Expr::apply(Operation::Shift, vec![date, Expr::literal(Value::Shift(sign * offset))], ty)
            }
            Zone::Historical(history) => {
                self.count_nodes(REZONING_NODES)?;
                Expr::apply(Operation::Rezone(history, direction), vec![date], ty)
            }
        })
    }

    /// The last microsecond of the day, if a time of this type is compared with a bare date that stands for all of it.
    pub(super) fn end_of_day(&self, literal: &Value, time: Type) -> Option<Value> {
        let (Value::Text(text), BareDates::WholeDay) = (literal, self.bare_dates) else { return None };
        let next_day = Moment(DateText::parse(text.as_bytes()).filter(|written| !written.has_time)?.clock.0 + DAY);
        match time {
            Type::Instant => Some(Value::Instant(Moment(self.zone.start_of_day(next_day).0 - 1))),
            Type::LocalDateTime => Some(Value::LocalDateTime(Moment(next_day.0 - 1))),
            _ => None,
        }
    }

    /// Gives the two sides of `time comparison date` one type. Anything but a time is left as it is.
    pub(super) fn time_and_date(
        &mut self,
        time: Expr<'c>,
        comparison: Comparison,
        date: Expr<'c>,
    ) -> Outcome<(Expr<'c>, Expr<'c>)> {
        let day_of = |time| Expr::apply(Operation::StartOf(Unit::Day), vec![time], Type::Date);
        let is_midnight_enough =
            self.bare_dates == BareDates::Midnight || matches!(comparison, Comparison::AtLeast | Comparison::Less);
        Ok(match time.ty {
            Type::Instant if is_midnight_enough => (time, self.rezone(date, ShiftDirection::Instant)?),
            Type::LocalDateTime if is_midnight_enough => (time, Expr { ty: Type::LocalDateTime, ..date }),
            Type::Instant if !matches!(self.zone, Zone::Fixed(0)) => {
                // East of Greenwich, the last hours of the year 9999 are on no day of the calendar.
                self.count_repeat(&time)?;
                let days = vec![day_of(self.rezone(time.clone(), ShiftDirection::Local)?), day_of(time)];
                (Expr { node: Node::Coalesce(days), ty: Type::Date }, date)
            }
            Type::Instant | Type::LocalDateTime => (day_of(time), date),
            _ => (time, date),
        })
    }
}
