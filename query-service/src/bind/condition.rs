//! Binds filters, pushing each `not` down to the tests. De Morgan's laws hold in three-valued logic too.

use cortex_host_proto::query::v1::{self as wire, Comparator};

use super::{Binder, literal};
use crate::expr::{Comparison, Expr, Node, Position, Predicate, Test};
use crate::failure::{Locate, Outcome, each, refuse};
use crate::value::{Type, Value};

const MAX_LIST: usize = 1000;

impl<'c> Binder<'c, '_> {
    /// Conditions that must all hold, as a flat list so that the planner can place each one.
    pub(super) fn filters(&mut self, key: &'static str, filters: &[wire::Filter]) -> Outcome<Vec<Predicate<'c>>> {
        let mut pending = each(key, filters, |filter| self.filter(filter, false))?;
        let mut flat = Vec::new();
        while let Some(predicate) = pending.pop() {
            match predicate {
                Predicate::All(parts) => pending.extend(parts),
                other => flat.push(other),
            }
        }
        flat.reverse();
        Ok(flat)
    }

    pub(super) fn filter(&mut self, filter: &wire::Filter, negated: bool) -> Outcome<Predicate<'c>> {
        use wire::filter::Kind;
        self.nested(|binder| match &filter.kind {
            None => refuse("The filter is empty."),
            Some(Kind::Not(inner)) => binder.filter(inner, !negated).at("not"),
            Some(Kind::All(list)) => Ok(all(binder.parts("all", list, negated)?, negated)),
            Some(Kind::Any(list)) => Ok(all(binder.parts("any", list, negated)?, !negated)),
            Some(Kind::Condition(condition)) => binder.condition(condition, negated),
        })
    }

    fn parts(&mut self, key: &'static str, list: &wire::FilterList, negated: bool) -> Outcome<Vec<Predicate<'c>>> {
        if list.filters.is_empty() {
            return refuse("It needs at least one filter.").at(key);
        }
        each(key, &list.filters, |filter| self.filter(filter, negated))
    }

    fn condition(&mut self, condition: &wire::Condition, negated: bool) -> Outcome<Predicate<'c>> {
        let subject = self.required(condition.col.as_ref()).at("col")?;
        self.count_nodes(condition.values.len()).at("value")?;
        let signed = |comparison: Comparison| if negated { comparison.negated() } else { comparison };
        let op = condition.op();
        let test = match (op, comparison(op), &condition.values[..], &condition.other) {
            (Comparator::Unspecified, ..) => return refuse("The operator is missing.").at("op"),
            (_, Some(comparison), [], Some(other)) => {
                check_order(&subject, comparison)?;
                let other = self.operand(other).at("col").at("value")?;
                return self.compare(subject, signed(comparison), other).at("value");
            }
            (_, Some(comparison), [value], None) => {
                check_order(&subject, comparison)?;
                let value = literal::read(value).at("value")?;
                return self.compare(subject, signed(comparison), Expr::literal(value)).at("value");
            }
            (Comparator::Between, _, ends @ [_, _], None) => {
                check_order(&subject, Comparison::AtLeast)?;
                let ends = each("value", ends, |end| self.fit(literal::read(end)?, &subject, false))?;
                // The operand is written once for each end.
                self.count_repeat(&subject)?;
                let bounds = [Comparison::AtLeast, Comparison::AtMost].into_iter().zip(ends);
                let tests =
                    bounds.map(|(bound, end)| Predicate::Test(subject.clone(), Test::Compare(signed(bound), end)));
                return Ok(all(tests.collect(), negated));
            }
            (Comparator::In | Comparator::NotIn, _, values, None) if (1..=MAX_LIST).contains(&values.len()) => {
                Test::In {
                    values: each("value", values, |value| self.fit(literal::read(value)?, &subject, true))?,
                    negated: negated != (op == Comparator::NotIn),
                }
            }
            (Comparator::Contains, _, [text], None) => matching(&subject, Position::Anywhere, text, negated)?,
            (Comparator::StartsWith, _, [text], None) => matching(&subject, Position::Start, text, negated)?,
            (Comparator::EndsWith, _, [text], None) => matching(&subject, Position::End, text, negated)?,
            (Comparator::IsNull | Comparator::IsNotNull, _, [], None) => {
                Test::Null { negated: negated != (op == Comparator::IsNotNull) }
            }
            _ => return refuse(expected_value(op)).at("value"),
        };
        Ok(Predicate::Test(subject, test))
    }

    fn compare(&mut self, left: Expr<'c>, comparison: Comparison, right: Expr<'c>) -> Outcome<Predicate<'c>> {
        let (subject, comparison, value) = match (left, right) {
            (subject, Expr { node: Node::Literal(value), .. }) => (subject, comparison, value),
            (Expr { node: Node::Literal(value), .. }, subject) => (subject, comparison.mirrored(), value),
            (left, right) => {
                let (left_type, right_type) = (left.ty, right.ty);
                let (left, right) = (self.midnight_for(left, right_type)?, self.midnight_for(right, left_type)?);
                if left.ty.shared_with(right.ty).is_none() {
                    return refuse(format!("This is {right_type}, and it is compared with {left_type}."));
                }
                return Ok(Predicate::Compare(left, comparison, right));
            }
        };
        let value = self.fit(value, &subject, comparison.is_equality())?;
        Ok(Predicate::Test(subject, Test::Compare(comparison, value)))
    }

    fn fit(&self, value: Value, subject: &Expr<'c>, must_be_listed: bool) -> Outcome<Value> {
        let value = literal::fit(value, subject.ty, subject.column(), self.zone)?;
        if must_be_listed {
            literal::check_listed(&value, subject.column())?;
        }
        Ok(value)
    }
}

fn all(parts: Vec<Predicate<'_>>, negated: bool) -> Predicate<'_> {
    if negated { Predicate::Any(parts) } else { Predicate::All(parts) }
}

fn comparison(op: Comparator) -> Option<Comparison> {
    Some(match op {
        Comparator::Eq => Comparison::Equal,
        Comparator::Ne => Comparison::NotEqual,
        Comparator::Gt => Comparison::Greater,
        Comparator::Gte => Comparison::AtLeast,
        Comparator::Lt => Comparison::Less,
        Comparator::Lte => Comparison::AtMost,
        _ => return None,
    })
}

fn check_order(subject: &Expr<'_>, comparison: Comparison) -> Outcome<()> {
    if subject.ty == Type::Boolean && !comparison.is_equality() {
        return refuse("A boolean takes only eq, ne, in, notIn, isNull and isNotNull.").at("op");
    }
    Ok(())
}

fn matching(subject: &Expr<'_>, position: Position, text: &wire::Literal, negated: bool) -> Outcome<Test> {
    if subject.ty != Type::Text {
        return refuse(format!("contains, startsWith and endsWith take a string, and this is {}.", subject.ty))
            .at("col");
    }
    match literal::read(text).at("value")? {
        Value::Text(text) => Ok(Test::Match { position, text, negated }),
        _ => refuse("The text to look for must be a string. Put it in quotes.").at("value"),
    }
}

fn expected_value(op: Comparator) -> String {
    match op {
        Comparator::In | Comparator::NotIn => format!("in and notIn take a list of 1 to {MAX_LIST} literals."),
        Comparator::Between => "between takes a list of two literals, the lower first.".to_owned(),
        Comparator::IsNull | Comparator::IsNotNull => "isNull and isNotNull take no value.".to_owned(),
        Comparator::Contains | Comparator::StartsWith | Comparator::EndsWith => {
            "This operator takes one string.".to_owned()
        }
        _ => "This operator takes one literal, or {\"col\": …} for another operand.".to_owned(),
    }
}
