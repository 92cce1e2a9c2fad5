//! Compares, sorts and groups the strings that have a [`Scale`] by their ordinals.

use super::Binder;
use crate::expr::{Comparison, Expr, Node, Operation};
use crate::failure::{Failure, Outcome, refuse};
use crate::names::{listing, quoted};
use crate::scale::Scale;
use crate::value::{Type, Value};

impl<'c> Binder<'c, '_> {
    /// What sorts as the operand should, which is the operand itself unless it has a scale.
    pub(super) fn ordinal(&mut self, expr: Expr<'c>) -> Outcome<Expr<'c>> {
        match expr.scale() {
            None => Ok(expr),
            Some(Scale::Time(kind)) => Ok(Expr::apply(Operation::Microseconds(*kind), vec![expr], Type::WideInteger)),
            Some(Scale::Labels(labels)) => {
                self.count_nodes(labels.len())?;
                if (1..labels.len()).any(|at| labels[at].contains('?') && labels[..at].contains(&labels[at])) {
                    return refuse("The database does not tell this enum's labels apart, so their order is not known.");
                }
                let labels = labels.iter().map(|label| Expr::literal(Value::Text(label.clone())));
                Ok(Expr::apply(Operation::Position, [expr].into_iter().chain(labels).collect(), Type::Integer))
            }
        }
    }

    /// A text whose least and greatest are the operand's, with a prefix to take off.
    pub(super) fn prefixed(&mut self, expr: Expr<'c>) -> Outcome<Expr<'c>> {
        self.count_repeat(&expr)?;
        Ok(Expr::apply(Operation::Prefix, vec![self.ordinal(expr.clone())?, expr], Type::Text))
    }

    /// What is the same for equal values: `1 day` is `24:00:00`. A cell that is no time stays what it is.
    pub(super) fn distinct_key(&mut self, expr: Expr<'c>) -> Outcome<Expr<'c>> {
        if !matches!(expr.scale(), Some(Scale::Time(_))) {
            return Ok(expr);
        }
        self.count_repeat(&expr)?;
        let arguments = vec![self.ordinal(expr.clone())?, Expr::literal(Value::Text(String::new()))];
        Ok(Expr {
            node: Node::Coalesce(vec![Expr::apply(Operation::Prefix, arguments, Type::Text), expr]),
            ty: Type::Text,
        })
    }
}

/// The scale by which this comparison is made. Labels are equal when their texts are, which an index can serve.
pub(super) fn scale_for<'c>(subject: &Expr<'c>, comparison: Comparison) -> Option<&'c Scale> {
    subject.scale().filter(|scale| matches!(scale, Scale::Time(_)) || !comparison.is_equality())
}

pub(super) fn share_a_scale(left: &Expr<'_>, comparison: Comparison, right: &Expr<'_>) -> bool {
    match (scale_for(left, comparison), scale_for(right, comparison)) {
        (Some(Scale::Time(_)), Some(Scale::Time(_))) => true,
        (left, right) => left.is_some() && left == right,
    }
}

pub(super) fn of_literal(value: &Value, scale: &Scale) -> Outcome<Value> {
    let written = if let Value::Text(text) = value { text.clone() } else { value.to_string() };
    let (ordinal, wanted) = match scale {
        Scale::Time(kind) => (kind.microseconds(&written), kind.advice().to_owned()),
        Scale::Labels(labels) => {
            // MySQL lists a label with a question mark for each emoji.
            let listed = written.replace(|letter| letter > '\u{ffff}', "?");
            let position =
                [&written, &listed].into_iter().find_map(|text| labels.iter().position(|label| label == text));
            let all = listing(labels.iter().map(|label| format!("'{label}'")));
            (position.map(|position| position as i64 + 1), format!("one of the values, which in order are {all}"))
        }
    };
    ordinal.map(Value::Integer).ok_or_else(|| Failure::invalid(format!("{} is not {wanted}.", quoted(&written))))
}

/// A literal among times is a time, and gets the spelling that the database reads.
pub(super) fn respell_literals<'e, 'c: 'e>(alternatives: impl Iterator<Item = &'e mut Expr<'c>>) {
    let alternatives: Vec<_> = alternatives.collect();
    let Some(Scale::Time(kind)) = alternatives.iter().find_map(|alternative| alternative.scale()) else { return };
    for alternative in alternatives {
        if let Node::Literal(Value::Text(text)) = &mut alternative.node
            && let Some(respelt) = kind.respelt(text)
        {
            *text = respelt;
        }
    }
}
