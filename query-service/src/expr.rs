//! A query after binding: names resolved, types checked, literals converted. Nothing in it can be wrong any more.

use crate::catalog::{Column, KeyPair, Rows};
use crate::functions::Function;
use crate::scale::{Scale, TimeKind};
use crate::value::{Type, Value};
use crate::zone::{History, ShiftDirection};

/// Numbers a value that one level of the statement hands to the next: a table's field, a group key, an aggregate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Slot(pub(crate) usize);

#[derive(Clone, Debug)]
pub(crate) struct Expr<'c> {
    pub(crate) node: Node<'c>,
    pub(crate) ty: Type,
}

#[derive(Clone, Debug)]
pub(crate) enum Node<'c> {
    Cell(Cell<'c>),
    /// A value that an earlier stage worked out.
    Earlier(Slot, Lineage<'c>),
    Literal(Value),
    Apply(Operation, Vec<Expr<'c>>),
    Coalesce(Vec<Expr<'c>>),
    Cases(Vec<(Predicate<'c>, Expr<'c>)>, Option<Box<Expr<'c>>>),
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Lineage<'c> {
    /// The column that a group key is.
    pub(crate) column: Option<&'c Column>,
    pub(crate) made_from: Option<&'c Column>,
    pub(crate) scale: Option<&'c Scale>,
}

/// A column of one of the sources. The slot holds its raw value, which is read as the column's type where it is used.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cell<'c> {
    pub(crate) slot: Slot,
    pub(crate) column: &'c Column,
    pub(crate) nullable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
    Call(Function),
    /// A date and a `Value::Shift`.
    Shift,
    /// Moves a date's clock by the zone's offset at that time.
    Rezone(&'static History, ShiftDirection),
    StartOf(Unit),
    PartOf(Unit),
    /// The ordinal of a time that is written as text.
    Microseconds(TimeKind),
    /// The ordinal of the first argument among the others, which are an enum's labels.
    Position,
    /// An ordinal and a text, as one text that sorts by the ordinal.
    Prefix,
    /// The text that was given a prefix.
    Unprefix,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Unit {
    Year,
    Quarter,
    Month,
    Week,
    Day,
    DayOfWeek,
    Hour,
    Minute,
}

/// A condition with its negations pushed down to the tests.
///
/// With no `NOT` above it, unknown and false have the same effect, so a test may be written as either.
#[derive(Clone, Debug)]
pub(crate) enum Predicate<'c> {
    All(Vec<Predicate<'c>>),
    Any(Vec<Predicate<'c>>),
    Test(Expr<'c>, Test),
    Compare(Expr<'c>, Comparison, Expr<'c>),
}

/// A test of one operand against literals of its own type.
#[derive(Clone, Debug)]
pub(crate) enum Test {
    Compare(Comparison, Value),
    In { values: Vec<Value>, negated: bool },
    Match { position: Position, text: String, negated: bool },
    Null { negated: bool },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Comparison {
    Equal,
    NotEqual,
    Greater,
    AtLeast,
    Less,
    AtMost,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Position {
    Anywhere,
    Start,
    KeyEnd,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Aggregate {
    Count,
    CountDistinct,
    Sum,
    Avg,
    Min,
    Max,
}

/// How a stage works out a slot.
pub(crate) enum Definition<'c> {
    GroupKey(Expr<'c>),
    Aggregate { aggregate: Aggregate, of: Option<Expr<'c>>, filter: Vec<Predicate<'c>> },
    Window { aggregate: Aggregate, of: Option<Expr<'c>>, partition: Vec<Expr<'c>> },
    Rank { partition: Vec<Expr<'c>>, order: Vec<SortKey<'c>> },
    RowNumber { partition: Vec<Expr<'c>> },
}

pub(crate) struct SortKey<'c> {
    pub(crate) expr: Expr<'c>,
    pub(crate) descending: bool,
}

/// The visible rows of one table. Every source but the first is left-joined.
pub(crate) struct Source<'c> {
    pub(crate) rows: &'c Rows,
    /// For a join table: only rows that lead to a visible row of the far dataset.
    pub(crate) leads_to: Option<(&'c [KeyPair], &'c Rows)>,
    pub(crate) fields: Vec<(Slot, &'c Column)>,
    /// Numbers its rows, where no key tells them apart.
    pub(crate) row_number: Option<Slot>,
    pub(crate) on: Vec<JoinKey<'c>>,
    /// For the planner to set.
    pub(crate) fenced: bool,
}

pub(crate) struct JoinKey<'c> {
    /// First, because SQLite compares by the left side's collation and checks a foreign key by this side's.
    pub(crate) referred: Cell<'c>,
    pub(crate) referring: Cell<'c>,
    pub(crate) converted: bool,
}

/// Some values worked out over the rows so far, and the conditions that then apply.
#[derive(Default)]
pub(crate) struct Stage<'c> {
    pub(crate) definitions: Vec<(Slot, Definition<'c>)>,
    pub(crate) filter: Vec<Predicate<'c>>,
}

pub(crate) struct BoundQuery<'c> {
    pub(crate) sources: Vec<Source<'c>>,
    pub(crate) filter: Vec<Predicate<'c>>,
    /// Numbering the rows that joins repeat, grouping with `having`, windows with `qualify`, then the rank. Any of them
    /// may be empty.
    pub(crate) stages: [Stage<'c>; 4],
    pub(crate) answer: Projection<'c>,
}

pub(crate) struct Projection<'c> {
    pub(crate) row: Vec<(String, Expr<'c>)>,
    pub(crate) order: Vec<SortKey<'c>>,
    pub(crate) offset: i64,
    pub(crate) limit: u32,
}

impl<'c> Expr<'c> {
    pub(crate) fn literal(value: Value) -> Self {
        Self { ty: value.ty(), node: Node::Literal(value) }
    }

    pub(crate) fn apply(operation: Operation, arguments: Vec<Self>, ty: Type) -> Self {
        Self { node: Node::Apply(operation, arguments), ty }
    }

    /// A slot that is no column of the language's, such as a row's number.
    pub(crate) fn slot(slot: Slot) -> Self {
        Self { node: Node::Earlier(slot, Lineage::default()), ty: Type::Integer }
    }

    /// The order that it has of its own. Alternatives have one if they share it.
    pub(crate) fn scale(&self) -> Option<&'c Scale> {
        match &self.node {
            Node::Cell(cell) => cell.column.scale.as_ref().filter(|_| self.ty == Type::Text),
            Node::Earlier(_, lineage) => lineage.scale,
            Node::Apply(Operation::Unprefix, arguments) => arguments.first()?.scale(),
            Node::Literal(_) | Node::Apply(..) => None,
            Node::Coalesce(_) | Node::Cases(..) => {
                let (mut shared, mut literals) = (None, Vec::new());
                for alternative in self.operands() {
                    match &alternative.node {
                        Node::Literal(Value::Text(text)) => literals.push(text),
                        _ => {
                            let own = alternative.scale()?;
                            if *shared.get_or_insert(own) != own {
                                return None;
                            }
                        }
                    }
                }
                shared.filter(|scale| literals.iter().all(|text| scale.spells(text)))
            }
        }
    }

    /// The operands that give it its value, which those of a `when` do not.
    pub(crate) fn operands(&self) -> Vec<&Self> {
        match &self.node {
            Node::Cell(_) | Node::Earlier(..) | Node::Literal(_) => Vec::new(),
            Node::Apply(_, arguments) | Node::Coalesce(arguments) => arguments.iter().collect(),
            Node::Cases(branches, otherwise) => {
                branches.iter().map(|(_, then)| then).chain(otherwise.as_deref()).collect()
            }
        }
    }

    /// The column that this is, perhaps under another name.
    pub(crate) fn column(&self) -> Option<&'c Column> {
        match self.node {
            Node::Cell(cell) => Some(cell.column),
            Node::Earlier(_, lineage) => lineage.column,
            _ => None,
        }
    }

    /// The first column that gives this its value, for an engine in which text must be told its collation.
    pub(crate) fn made_from(&self) -> Option<&'c Column> {
        match &self.node {
            Node::Cell(cell) => Some(cell.column),
            Node::Earlier(_, lineage) => lineage.made_from,
            _ => self.operands().into_iter().find_map(Self::made_from),
        }
    }

    /// Visits this expression and each one inside it.
    pub(crate) fn walk(&self, visit: &mut dyn FnMut(&Self)) {
        visit(self);
        match &self.node {
            Node::Cell(_) | Node::Earlier(..) | Node::Literal(_) => {}
            Node::Apply(_, arguments) | Node::Coalesce(arguments) => arguments.iter().for_each(|expr| expr.walk(visit)),
            Node::Cases(branches, otherwise) => {
                for (when, then) in branches {
                    when.walk(visit);
                    then.walk(visit);
                }
                otherwise.iter().for_each(|expr| expr.walk(visit));
            }
        }
    }
}

impl<'c> Predicate<'c> {
    /// De Morgan's laws hold in three-valued logic too.
    pub(crate) fn negated(self) -> Self {
        let each = |parts: Vec<Self>| parts.into_iter().map(Self::negated).collect();
        match self {
            Self::All(parts) => Self::Any(each(parts)),
            Self::Any(parts) => Self::All(each(parts)),
            Self::Compare(left, comparison, right) => Self::Compare(left, comparison.negated(), right),
            Self::Test(subject, mut test) => {
                match &mut test {
                    Test::Compare(comparison, _) => *comparison = comparison.negated(),
                    Test::In { negated, .. } | Test::Match { negated, .. } | Test::Null { negated } => *negated ^= true,
                }
                Self::Test(subject, test)
            }
        }
    }

    pub(crate) fn walk(&self, visit: &mut dyn FnMut(&Expr<'c>)) {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().for_each(|part| part.walk(visit)),
            Self::Test(subject, _) => subject.walk(visit),
            Self::Compare(left, _, right) => [left, right].into_iter().for_each(|expr| expr.walk(visit)),
        }
    }
}

impl<'c> Definition<'c> {
    /// The operands and the conditions that it reads.
    pub(crate) fn inputs(&self) -> (Vec<&Expr<'c>>, &[Predicate<'c>]) {
        match self {
            Self::GroupKey(expr) => (vec![expr], &[]),
            Self::Aggregate { of, filter, .. } => (of.iter().collect(), filter),
            Self::Window { of, partition, .. } => (of.iter().chain(partition).collect(), &[]),
            Self::RowNumber { partition } => (partition.iter().collect(), &[]),
            Self::Rank { partition, order } => {
                (partition.iter().chain(order.iter().map(|key| &key.expr)).collect(), &[])
            }
        }
    }
}

impl Operation {
    /// Its name in the message that an engine does not support it.
    pub(crate) fn described(self) -> String {
        match self {
            Self::Call(function) => return format!("the function {}", function.name()),
            Self::Add | Self::Subtract | Self::Multiply | Self::Divide => "this arithmetic",
            Self::Shift | Self::Rezone(..) => "time zones",
            Self::StartOf(_) => "this unit of dateTrunc",
            Self::PartOf(_) => "this unit of datePart",
            Self::Microseconds(_) | Self::Position | Self::Prefix | Self::Unprefix => "ordering by this column",
        }
        .to_owned()
    }
}

impl Comparison {
    pub(crate) fn is_equality(self) -> bool {
        matches!(self, Self::Equal | Self::NotEqual)
    }

    pub(crate) fn negated(self) -> Self {
        match self {
            Self::Equal => Self::NotEqual,
            Self::NotEqual => Self::Equal,
            Self::Greater => Self::AtMost,
            Self::AtLeast => Self::Less,
            Self::Less => Self::AtLeast,
            Self::AtMost => Self::Greater,
        }
    }

    /// The same comparison with its sides exchanged.
    pub(crate) fn mirrored(self) -> Self {
        match self {
            Self::Equal | Self::NotEqual => self,
            Self::Greater => Self::Less,
            Self::AtLeast => Self::AtMost,
            Self::Less => Self::Greater,
            Self::AtMost => Self::AtLeast,
        }
    }
}

impl Test {
    pub(crate) fn values(&self) -> &[Value] {
        match self {
            Self::Compare(_, value) => std::slice::from_ref(value),
            Self::In { values, .. } => values,
            Self::Match { .. } | Self::Null { .. } => &[],
        }
    }

    /// Whether it passes only what equals one of its values.
    pub(crate) fn is_lookup(&self) -> bool {
        matches!(self, Self::Compare(Comparison::Equal, _) | Self::In { negated: false, .. })
    }
}

impl Unit {
    pub(crate) const ALL: [Self; 8] =
        [Self::Year, Self::Quarter, Self::Month, Self::Week, Self::Day, Self::DayOfWeek, Self::Hour, Self::Minute];

    /// PostgreSQL's name for it. SQLite's added functions take the same, and so does MySQL but for the day of the week.
    pub(crate) fn sql_name(self) -> &'static str {
        match self {
            Self::Year => "year",
            Self::Quarter => "quarter",
            Self::Month => "month",
            Self::Week => "week",
            Self::Day => "day",
            Self::DayOfWeek => "isodow",
            Self::Hour => "hour",
            Self::Minute => "minute",
        }
    }
}
