//! Binds filters, pushing each `not` down to the tests.

use cortex_host_proto::query::v1::{self as wire, Comparator};

use super::{Binder, literal, ordinal};
use crate::expr::{Comparison, Expr, Node, Position, Predicate, Test};
use crate::failure::{Locate, Outcome, each, refuse};
use crate::value::{Type, Value};

const MAX_LIST: usize = 1000;

impl<'c> Binder<'c, '_> {
    /// Conditions that must all hold, as a flat list so that the planner can place each one.
    pub(super) fn filters(&mut self, key: &'static str, filters: &[wire::Filter]) -> Outcome<Vec<Predicate<'c>>> {
        let mut pending = each(key, filters, |filter| self.filter(filter))?;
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

    pub(super) fn filter(&mut self, filter: &wire::Filter) -> Outcome<Predicate<'c>> {
        use wire::filter::Kind;
        self.nested(|binder| match &filter.kind {
            None => refuse("The filter is empty."),
            Some(Kind::Not(inner)) => binder.filter(inner).map(Predicate::negated).at("not"),
            Some(Kind::All(list)) => binder.parts("all", list).map(Predicate::All),
            Some(Kind::Any(list)) => binder.parts("any", list).map(Predicate::Any),
            Some(Kind::Condition(condition)) => binder.condition(condition),
        })
    }

    fn parts(&mut self, key: &'static str, list: &wire::FilterList) -> Outcome<Vec<Predicate<'c>>> {
        if list.filters.is_empty() {
            return refuse("It needs at least one filter.").at(key);
        }
        each(key, &list.filters, |filter| self.filter(filter))
    }

    fn condition(&mut self, condition: &wire::Condition) -> Outcome<Predicate<'c>> {
        let subject = self.required(condition.col.as_ref()).at("col")?;
        self.count_nodes(condition.values.len()).at("value")?;
        let op = condition.op();
        let test = match (op, comparison(op), &condition.values[..], &condition.other) {
            (Comparator::Unspecified, ..) => return refuse("The operator is missing.").at("op"),
            (_, Some(comparison), [], Some(other)) => {
                check_order(&subject, comparison)?;
                let other = self.operand(other).at("col").at("value")?;
                return self.compare(subject, comparison, other).at("value");
            }
            (_, Some(comparison), [value], None) => {
                check_order(&subject, comparison)?;
                let value = literal::read(value).at("value")?;
                return self.compare_with_literal(subject, comparison, value).at("value");
            }
            (Comparator::Between, _, [low, high], None) => {
                check_order(&subject, Comparison::AtLeast)?;
                // The operand is written once for each end.
                self.count_repeat(&subject)?;
                let tests = each("value", &[(Comparison::AtLeast, low), (Comparison::AtMost, high)], |(bound, end)| {
                    self.compare_with_literal(subject.clone(), *bound, literal::read(end)?)
                });
                return tests.map(Predicate::All);
            }
            (Comparator::In | Comparator::NotIn, _, values, None) if (1..=MAX_LIST).contains(&values.len()) => {
                let listed = self.listed(subject, values)?;
                return Ok(if op == Comparator::NotIn { listed.negated() } else { listed });
            }
            (Comparator::Contains, _, [text], None) => matching(&subject, Position::Anywhere, text)?,
            (Comparator::StartsWith, _, [text], None) => matching(&subject, Position::Start, text)?,
            (Comparator::EndsWith, _, [text], None) => matching(&subject, Position::KeyEnd, text)?,
            (Comparator::IsNull | Comparator::IsNotNull, _, [], None) => {
                Test::Null { negated: op == Comparator::IsNotNull }
            }
            _ => return refuse(expected_value(op)).at("value"),
        };
        Ok(Predicate::Test(subject, test))
    }

    fn compare(&mut self, left: Expr<'c>, comparison: Comparison, right: Expr<'c>) -> Outcome<Predicate<'c>> {
        let (left_type, right_type) = (left.ty, right.ty);
        let (left, right) = match (left, right) {
            (subject, Expr { node: Node::Literal(value), .. }) => {
                return self.compare_with_literal(subject, comparison, value);
            }
            (Expr { node: Node::Literal(value), .. }, subject) => {
                return self.compare_with_literal(subject, comparison.mirrored(), value);
            }
            (left, right) if ordinal::share_a_scale(&left, comparison, &right) => {
                (self.ordinal(left)?, self.ordinal(right)?)
            }
            (time, date) if date.ty == Type::Date => self.time_and_date(time, comparison, date)?,
            (date, time) if date.ty == Type::Date => {
                let (time, date) = self.time_and_date(time, comparison.mirrored(), date)?;
                (date, time)
            }
            sides => sides,
        };
        if left.ty.shared_with(right.ty).is_none() {
            return refuse(format!("This is {right_type}, and it is compared with {left_type}."));
        }
        Ok(Predicate::Compare(left, comparison, right))
    }

    fn compare_with_literal(
        &mut self,
        subject: Expr<'c>,
        comparison: Comparison,
        value: Value,
    ) -> Outcome<Predicate<'c>> {
        if let Some(scale) = ordinal::scale_for(&subject, comparison) {
            let value = ordinal::of_literal(&value, scale)?;
            return Ok(Predicate::Test(self.ordinal(subject)?, Test::Compare(comparison, value)));
        }
        let end_of_day = self.end_of_day(&value, subject.ty);
        let value = self.fit(value, &subject, comparison.is_equality())?;
        Ok(match (comparison, end_of_day) {
            (Comparison::Equal, Some(last)) => self.within(&subject, value, last)?,
            (Comparison::NotEqual, Some(last)) => self.within(&subject, value, last)?.negated(),
            (Comparison::Greater | Comparison::AtMost, Some(last)) => {
                Predicate::Test(subject, Test::Compare(comparison, last))
            }
            _ => Predicate::Test(subject, Test::Compare(comparison, value)),
        })
    }

    fn listed(&mut self, subject: Expr<'c>, literals: &[wire::Literal]) -> Outcome<Predicate<'c>> {
        if let Some(scale) = ordinal::scale_for(&subject, Comparison::Equal) {
            let values = each("value", literals, |value| ordinal::of_literal(&literal::read(value)?, scale))?;
            return Ok(Predicate::Test(self.ordinal(subject)?, Test::In { values, negated: false }));
        }
        let spans = each("value", literals, |value| {
            let value = literal::read(value)?;
            let end_of_day = self.end_of_day(&value, subject.ty);
            Ok((self.fit(value, &subject, true)?, end_of_day))
        })?;
        let all_values = || spans.iter().flat_map(|(first, last)| [first].into_iter().chain(last)).cloned();
        let bounds = all_values().min_by_key(Value::moment).zip(all_values().max_by_key(Value::moment));
        let (mut alternatives, mut values) = (Vec::new(), Vec::new());
        for (first, last) in spans {
            match last {
                Some(last) => alternatives.push(self.within(&subject, first, last)?),
                None => values.push(first),
            }
        }
        let has_days = !alternatives.is_empty();
        if !values.is_empty() {
            alternatives.push(Predicate::Test(subject.clone(), Test::In { values, negated: false }));
        }
        Ok(match bounds.filter(|_| has_days && alternatives.len() > 1) {
            // The outer bounds say nothing new, but let an index narrow the search on every engine.
            Some((first, last)) => {
                Predicate::All(vec![self.within(&subject, first, last)?, Predicate::Any(alternatives)])
            }
            None => alternatives.remove(0),
        })
    }

    fn within(&mut self, subject: &Expr<'c>, first: Value, last: Value) -> Outcome<Predicate<'c>> {
        let bound = |(comparison, value)| {
            self.count_repeat(subject)?;
            Ok(Predicate::Test(subject.clone(), Test::Compare(comparison, value)))
        };
        let bounds = [(Comparison::AtLeast, first), (Comparison::AtMost, last)].into_iter().map(bound);
        bounds.collect::<Outcome<_>>().map(Predicate::All)
    }

    fn fit(&self, value: Value, subject: &Expr<'c>, must_be_listed: bool) -> Outcome<Value> {
        let value = literal::fit(value, subject.ty, subject.column(), self.zone)?;
        if must_be_listed {
            literal::check_listed(&value, subject.column())?;
        }
        Ok(value)
    }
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

fn matching(subject: &Expr<'_>, position: Position, text: &wire::Literal) -> Outcome<Test> {
    if subject.ty != Type::Text {
        return refuse(format!("contains, startsWith and endsWith take a string, and this is {}.", subject.ty))
            .at("col");
    }
    match literal::read(text).at("value")? {
        Value::Text(text) => Ok(Test::Match { position, text, negated: false }),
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
