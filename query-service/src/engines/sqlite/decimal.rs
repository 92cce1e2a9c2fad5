//! Decimal arithmetic for SQLite, which stores a `DECIMAL` as a double.
//!
//! A double that is the nearest one to a decimal of at most 15 digits is taken to be that decimal, so 0.1 + 0.2 is
//! 0.3. Any other double is only an approximation already, and keeps a double's arithmetic.

use super::cell::Cell;

const MAX_UNITS: f64 = 1e15;

/// The highest power of ten that a double holds exactly.
const MAX_SCALE: u32 = 22;

/// `units` divided by ten to the power of `scale`.
#[derive(Clone, Copy, Default)]
pub(super) struct FixedPoint {
    units: i128,
    scale: u32,
}

impl FixedPoint {
    pub(super) fn of(cell: &Cell<'_>) -> Option<Self> {
        let number = match *cell {
            Cell::Integer(number) => return Some(Self { units: number.into(), scale: 0 }),
            Cell::Real(number) => number,
            _ => return None,
        };
        let mut power = 1.0;
        for scale in 0..=MAX_SCALE {
            let units = (number * power).round();
            if units.abs() >= MAX_UNITS {
                break;
            }
            if units / power == number {
                return Some(Self { units: (units as i64).into(), scale });
            }
            power *= 10.0;
        }
        None
    }

    /// Both as units of the same scale, and that scale.
    fn aligned(self, other: Self) -> Option<(i128, i128, u32)> {
        let scale = self.scale.max(other.scale);
        let units = |of: Self| of.units.checked_mul(10_i128.checked_pow(scale - of.scale)?);
        Some((units(self)?, units(other)?, scale))
    }

    pub(super) fn plus(self, other: Self) -> Option<Self> {
        let (left, right, scale) = self.aligned(other)?;
        Some(Self { units: left.checked_add(right)?, scale })
    }

    pub(super) fn minus(self, other: Self) -> Option<Self> {
        self.plus(Self { units: other.units.checked_neg()?, ..other })
    }

    pub(super) fn times(self, other: Self) -> Option<Self> {
        Some(Self { units: self.units.checked_mul(other.units)?, scale: self.scale + other.scale })
    }

    pub(super) fn over(self, divisor: Self) -> Option<Cell<'static>> {
        let (dividend, divisor, _) = self.aligned(divisor)?;
        Some(match dividend.checked_rem(divisor)? {
            0 => Self { units: dividend / divisor, scale: 0 }.into_cell(),
            _ => Cell::Real(dividend as f64 / divisor as f64),
        })
    }

    /// An integer if it is one that fits, and otherwise the nearest double.
    pub(super) fn into_cell(self) -> Cell<'static> {
        let power = 10_i128.checked_pow(self.scale);
        let whole =
            power.filter(|power| self.units % power == 0).and_then(|power| i64::try_from(self.units / power).ok());
        match (whole, power) {
            (Some(whole), _) => Cell::Integer(whole),
            (None, Some(power)) if (self.units as f64).abs() < MAX_UNITS && self.scale <= MAX_SCALE => {
                Cell::Real(self.units as f64 / power as f64)
            }
            _ => format!("{}e-{}", self.units, self.scale).parse().map_or(Cell::Null, Cell::Real),
        }
    }
}

/// A running sum. All zero bytes are its empty state, which is how SQLite hands it over.
#[derive(Clone, Copy, Default)]
pub(super) struct RunningSum {
    exact: FixedPoint,
    /// The sum of the values that are not exact.
    rest: f64,
    count: i64,
}

impl RunningSum {
    pub(super) fn add(&mut self, cell: &Cell<'_>) {
        let Some(number) = cell.double() else { return };
        self.count += 1;
        match FixedPoint::of(cell).and_then(|exact| self.exact.plus(exact)) {
            Some(sum) => self.exact = sum,
            None => self.rest += number,
        }
    }

    pub(super) fn sum(self) -> Cell<'static> {
        match self.exact.into_cell() {
            _ if self.count == 0 => Cell::Null,
            exact if self.rest == 0.0 => exact,
            exact => exact.double().map_or(Cell::Null, |exact| Cell::Real(exact + self.rest)),
        }
    }

    pub(super) fn mean(self) -> Cell<'static> {
        let exact = self.exact.over(FixedPoint { units: self.count.into(), scale: 0 }).filter(|_| self.rest == 0.0);
        let mean = exact.and_then(|mean| mean.double()).or_else(|| Some(self.sum().double()? / self.count as f64));
        mean.map_or(Cell::Null, Cell::Real)
    }
}
