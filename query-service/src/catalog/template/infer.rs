//! Works out the [`Shape`] of an expression in the operator's SQL.

use sqlparser::ast::{BinaryOperator, DataType, Expr, UnaryOperator, Value};

use super::scopes::Scopes;
use super::shape::Shape;
use super::text::as_claim;
use super::{Kind, functions};
use crate::claims::ClaimType;

impl Scopes<'_> {
    pub(super) fn shape(&mut self, expr: &Expr) -> Shape {
        use BinaryOperator::*;
        if let Some(mention) = as_claim(expr) {
            let is_text = matches!(self.claims[mention].ty, ClaimType::String | ClaimType::Uuid);
            return Shape {
                kind: Some(if is_text { Kind::Text } else { Kind::Number }),
                claim: Some((mention, is_text)),
            };
        }
        match expr {
            Expr::Identifier(name) => self.find(std::slice::from_ref(name)).0,
            Expr::CompoundIdentifier(path) => self.find(path).0,
            Expr::Value(literal) => match literal.value {
                Value::Null => Shape { kind: None, claim: None },
                Value::Number(..) | Value::Boolean(_) => Shape::of(Kind::Number),
                _ => Shape::of(Kind::Text),
            },
            Expr::Nested(inner) | Expr::Prefixed { value: inner, .. } | Expr::Collate { expr: inner, .. } => {
                self.shape(inner)
            }
            Expr::Tuple(parts) => self.made_of(parts, Kind::Unknown),
            Expr::Array(array) => self.made_of(&array.elem, Kind::Other),
            Expr::Cast { expr, data_type, .. } | Expr::Convert { expr, data_type: Some(data_type), .. } => {
                self.made_of([&**expr], kind_of_type(data_type))
            }
            Expr::Convert { expr, .. } | Expr::Trim { expr, .. } | Expr::Substring { expr, .. } => {
                self.made_of([&**expr], Kind::Text)
            }
            Expr::Ceil { expr, .. } | Expr::Floor { expr, .. } | Expr::UnaryOp { op: UnaryOperator::Minus, expr } => {
                self.made_of([&**expr], Kind::Number)
            }
            Expr::UnaryOp { op: UnaryOperator::Plus, expr } => self.shape(expr),
            Expr::BinaryOp { left, op: StringConcat, right } => self.made_of([&**left, right], Kind::Text),
            Expr::BinaryOp { left, op: LongArrow, .. } => self.made_of([&**left], Kind::Text),
            Expr::BinaryOp { left, op: Arrow, .. } => self.made_of([&**left], Kind::Json),
            Expr::BinaryOp { left, op, right } if is_arithmetic(op) => {
                let is_a_date = [left, right].iter().any(|side| matches!(***side, Expr::Interval(_)));
                self.made_of([&**left, right], if is_a_date { Kind::Other } else { Kind::Number })
            }
            Expr::Case { conditions, else_result, .. } => {
                let results = conditions.iter().map(|branch| &branch.result).chain(else_result.as_deref());
                Shape::merged(results.map(|result| self.shape(result)))
            }
            Expr::Subquery(query) => {
                self.columns_of(query).and_then(|columns| Some(columns.first()?.1)).unwrap_or(Shape::UNKNOWN)
            }
            Expr::Function(call) => match (functions::name(call).as_str(), functions::arguments(call)) {
                ("nullif", arguments) => Shape::merged(arguments.into_iter().take(1).map(|first| self.shape(first))),
                (name, arguments) if functions::CHOOSE.contains(&name) => {
                    let values = arguments.into_iter().skip(usize::from(matches!(name, "if" | "iif")));
                    Shape::merged(values.map(|value| self.shape(value)))
                }
                (name, arguments) => self.made_of(arguments, functions::kind(name)),
            },
            Expr::TypedString(_) | Expr::Interval(_) | Expr::AtTimeZone { .. } => Shape::of(Kind::Other),
            // A condition is 0 or 1.
            Expr::BinaryOp { .. }
            | Expr::UnaryOp { .. }
            | Expr::In { .. }
            | Expr::Between { .. }
            | Expr::Like { .. }
            | Expr::Exists { .. }
            | Expr::IsNull(_)
            | Expr::IsNotNull(_)
            | Expr::Extract { .. }
            | Expr::Position { .. } => Shape::of(Kind::Number),
            _ => Shape::UNKNOWN,
        }
    }

    fn made_of<'e>(&mut self, parts: impl IntoIterator<Item = &'e Expr>, kind: Kind) -> Shape {
        Shape::agreed(parts.into_iter().map(|part| self.shape(part))).as_kind(kind)
    }
}

pub(super) fn is_arithmetic(operator: &BinaryOperator) -> bool {
    use BinaryOperator::*;
    matches!(
        operator,
        Plus | Minus | Multiply | Divide | Modulo | MyIntegerDivide | BitwiseAnd | BitwiseOr | BitwiseXor
    )
}

/// By the words in its name, as SQLite goes about it.
pub(super) fn kind_of_type(ty: &DataType) -> Kind {
    let name = ty.to_string().to_uppercase();
    let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    match () {
        () if has(&["INTERVAL", "POINT", "["]) => Kind::Other,
        () if has(&["INT", "SIGNED", "DEC", "NUMERIC", "REAL", "FLOAT", "DOUBLE"]) => Kind::Number,
        () if has(&["CHAR", "TEXT"]) => Kind::Text,
        () if has(&["JSON"]) => Kind::Json,
        () => Kind::Other,
    }
}
