//! The words of the dataset protocol. `query.rs` and `request.rs` beside this file have its keys and shapes.

use std::sync::LazyLock;

use cortex_host_proto::query::v1::{AggregateFunction, ArithmeticOperator, ColumnType, Comparator, DateUnit, Function};

use super::fields::Keywords;

pub(super) const COMPARATORS: Keywords<Comparator> = Keywords {
    published: &[
        ("eq", Comparator::Eq),
        ("ne", Comparator::Ne),
        ("gt", Comparator::Gt),
        ("gte", Comparator::Gte),
        ("lt", Comparator::Lt),
        ("lte", Comparator::Lte),
        ("in", Comparator::In),
        ("notIn", Comparator::NotIn),
        ("between", Comparator::Between),
        ("contains", Comparator::Contains),
        ("startsWith", Comparator::StartsWith),
        ("endsWith", Comparator::EndsWith),
        ("isNull", Comparator::IsNull),
        ("isNotNull", Comparator::IsNotNull),
    ],
    also_read: &[("neq", Comparator::Ne)],
};

pub(super) const ARITHMETIC: Keywords<ArithmeticOperator> = Keywords {
    published: &[
        ("+", ArithmeticOperator::Add),
        ("-", ArithmeticOperator::Subtract),
        ("*", ArithmeticOperator::Multiply),
        ("/", ArithmeticOperator::Divide),
    ],
    also_read: &[
        ("add", ArithmeticOperator::Add),
        ("sub", ArithmeticOperator::Subtract),
        ("mul", ArithmeticOperator::Multiply),
        ("div", ArithmeticOperator::Divide),
    ],
};

#[derive(Clone, Copy)]
pub(super) enum Callee {
    DateTrunc,
    DatePart,
    Plain(Function),
}

/// The scalar functions have the names that `query.proto` gives them.
pub(super) static FUNCTIONS: LazyLock<Keywords<Callee>> = LazyLock::new(|| {
    let dated = [("dateTrunc", Callee::DateTrunc), ("datePart", Callee::DatePart)];
    let plain = Function::all().map(|function| (&*function.json_name().leak(), Callee::Plain(function)));
    Keywords { published: dated.into_iter().chain(plain).collect::<Vec<_>>().leak(), also_read: &[] }
});

pub(super) const PARTS: Keywords<DateUnit> = Keywords {
    published: &[
        ("year", DateUnit::Year),
        ("quarter", DateUnit::Quarter),
        ("month", DateUnit::Month),
        ("week", DateUnit::Week),
        ("day", DateUnit::Day),
        ("dayOfWeek", DateUnit::DayOfWeek),
        ("hour", DateUnit::Hour),
        ("minute", DateUnit::Minute),
    ],
    also_read: &[],
};

/// The parts from `year` to `day`.
pub(super) const PERIODS: Keywords<DateUnit> = Keywords { published: PARTS.published.split_at(5).0, also_read: &[] };

pub(super) const AGGREGATES: Keywords<AggregateFunction> = Keywords {
    published: &[
        ("count", AggregateFunction::Count),
        ("sum", AggregateFunction::Sum),
        ("avg", AggregateFunction::Avg),
        ("min", AggregateFunction::Min),
        ("max", AggregateFunction::Max),
        ("countDistinct", AggregateFunction::CountDistinct),
    ],
    also_read: &[],
};

/// The aggregates but `countDistinct`.
pub(super) const WINDOWS: Keywords<AggregateFunction> =
    Keywords { published: AGGREGATES.published.split_at(5).0, also_read: &[] };

/// Whether a sort descends.
pub(super) const DIRECTIONS: Keywords<bool> = Keywords { published: &[("asc", false), ("desc", true)], also_read: &[] };

/// A column's type as the manifest spells it.
pub fn column_type(ty: ColumnType) -> &'static str {
    match ty {
        ColumnType::String | ColumnType::Unspecified => "string",
        ColumnType::Number => "number",
        ColumnType::Boolean => "boolean",
        ColumnType::Date => "date",
    }
}
