//! Makes each use of a claim exact, or refuses it. Two users whose claims differ must never pass for one.
//!
//! A claim that is compared as it stands is given a [`Role`], and the dialect writes its value to suit. An operand that
//! is made from a claim gets one of the dialect's forms around it.

use std::ops::ControlFlow;

use sqlparser::ast::{BinaryOperator, Expr, InTarget, Query, SelectItem, SetExpr, UnaryOperator, VisitMut, VisitorMut};

use super::infer::{is_arithmetic, kind_of_type};
use super::scopes::{Scopes, follow_scopes};
use super::shape::Shape;
use super::text::{Text, as_claim, wrap};
use super::{Changes, ClaimUse, Kind, Role, Wildcards, functions};
use crate::claims::ClaimType;
use crate::syntax::{Conversion, Exactness, Syntax};

type Checked = Result<(), String>;

/// [`Role::Equal`] or [`Role::Ordered`].
type RoleOf = fn(Kind) -> Role;

struct Rewriter<'a> {
    scopes: Scopes<'a>,
    text: &'a Text,
    syntax: Syntax,
    changes: Changes,
    /// The mentions that are entries of a list.
    listed: Vec<usize>,
}

pub(super) fn claims(parsed: &mut Expr, text: &Text, scopes: Scopes<'_>) -> Result<Changes, String> {
    let uncompared = Role::Equal(Kind::Other);
    let uses =
        text.claims.iter().map(|claim| ClaimUse { id: claim.id, ty: claim.ty, fills_list: false, role: uncompared });
    let (syntax, changes) = (scopes.context.dialect.syntax(), Changes { uses: uses.collect(), forms: Vec::new() });
    let mut rewriter = Rewriter { scopes, text, syntax, changes, listed: Vec::new() };
    if let ControlFlow::Break(cause) = parsed.visit(&mut rewriter) {
        return Err(cause);
    }
    match text.claims.iter().enumerate().find(|(mention, claim)| claim.is_list && !rewriter.listed.contains(mention)) {
        Some((_, claim)) => Err(format!("{0} is a list, so write it as IN ({{{{{0}}}}})", claim.name)),
        None => Ok(rewriter.changes),
    }
}

impl VisitorMut for Rewriter<'_> {
    type Break = String;

    follow_scopes!();

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<String> {
        self.rewrite(expr).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }
}

impl Rewriter<'_> {
    fn rewrite(&mut self, expr: &mut Expr) -> Checked {
        use BinaryOperator::*;
        match expr {
            Expr::BinaryOp { left, op, right } => match op {
                _ if let Some(comparing) = comparing(op) => self.compare(left, comparing, vec![right]),
                Glob => self.escape(right, Wildcards::Glob),
                Regexp | PGRegexMatch | PGRegexIMatch | PGRegexNotMatch | PGRegexNotIMatch => {
                    self.pattern(right, Wildcards::Regex)
                }
                PGLikeMatch | PGILikeMatch | PGNotLikeMatch | PGNotILikeMatch => {
                    self.pattern(right, Wildcards::Like('\\'))
                }
                Match => self.refuse_text(right, "a search, in which its words would be operators"),
                Arrow | LongArrow => self.path(right),
                op if is_arithmetic(op) && self.syntax.conversion != Conversion::Never => {
                    self.convert(left).and(self.convert(right))
                }
                _ => Ok(()),
            },
            Expr::IsDistinctFrom(left, right) | Expr::IsNotDistinctFrom(left, right) => {
                self.compare(left, Role::Equal, vec![right])
            }
            Expr::Between { expr, low, high, .. } => self.order_all(vec![expr, low, high]),
            Expr::Case { operand: Some(operand), conditions, .. } => {
                self.compare(operand, Role::Equal, conditions.iter_mut().map(|branch| &mut branch.condition).collect())
            }
            Expr::In { expr: subject, target: InTarget::List(rows), negated, .. }
                if matches!(**subject, Expr::Tuple(_)) =>
            {
                *expr = self.any_row(subject, std::mem::take(rows), *negated)?;
                Ok(())
            }
            Expr::In { expr, target: InTarget::List(entries), .. } => self.membership(expr, entries),
            Expr::In { expr, target: InTarget::Subquery(query), .. } => {
                self.compare_with_rows(expr, Role::Equal, query)
            }
            Expr::AnyOp { left, compare_op, right, .. } | Expr::AllOp { left, compare_op, right } => {
                match (comparing(compare_op), &mut **right) {
                    (Some(comparing), Expr::Subquery(query)) => self.compare_with_rows(left, comparing, query),
                    (Some(_), _) => Ok(()),
                    (None, patterns) => self.rewrite_any_pattern(compare_op, patterns),
                }
            }
            Expr::Nested(inner) if matches!(**inner, Expr::Tuple(_)) => {
                *expr = (**inner).clone();
                Ok(())
            }
            Expr::Array(array) => {
                self.listed.extend(array.elem.iter().filter_map(as_claim));
                Ok(())
            }
            Expr::Like { .. } | Expr::ILike { .. } => self.like(expr),
            Expr::RLike { pattern, .. } | Expr::SimilarTo { pattern, escape_char: None, .. } => {
                self.pattern(pattern, Wildcards::Regex)
            }
            Expr::SimilarTo { pattern, .. } => self.refuse_text(pattern, "a SIMILAR TO that has an ESCAPE"),
            Expr::Position { expr, r#in } => self.search(vec![expr, r#in]),
            Expr::Cast { expr, data_type, .. } | Expr::Convert { expr, data_type: Some(data_type), .. } => {
                // PostgreSQL refuses what is no number at all, and a fraction has no one spelling to hold it to.
                let is_checked =
                    self.syntax.conversion != Conversion::Never || data_type.to_string().to_uppercase().contains("INT");
                if is_checked && kind_of_type(data_type) == Kind::Number { self.convert(expr) } else { Ok(()) }
            }
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } | Expr::Ceil { expr, .. } | Expr::Floor { expr, .. } => {
                self.convert(expr)
            }
            Expr::Function(call) if functions::name(call) == "row" && functions::arguments(call).len() > 1 => {
                *expr = Expr::Tuple(functions::arguments(call).into_iter().cloned().collect());
                Ok(())
            }
            Expr::Function(call) => self.call(&functions::name(call), functions::arguments_mut(call)),
            _ => Ok(()),
        }
    }

    fn rewrite_any_pattern(&mut self, operator: &BinaryOperator, patterns: &mut Expr) -> Checked {
        use BinaryOperator::*;
        let is_like = matches!(operator, PGLikeMatch | PGILikeMatch | PGNotLikeMatch | PGNotILikeMatch);
        self.escape(patterns, if is_like { Wildcards::Like('\\') } else { Wildcards::Regex })
    }

    fn call(&mut self, name: &str, mut arguments: Vec<&mut Expr>) -> Checked {
        match (name, &mut arguments[..]) {
            (_, [_, _, ..]) if functions::ORDER.contains(&name) => {
                let shape = Shape::merged(arguments.iter().map(|argument| self.scopes.shape(argument)));
                if self.is_from_a_string(shape) && self.syntax.conversion == Conversion::ByAffinity {
                    self.apply(Exactness::Member, arguments[0]);
                }
                self.order_all(arguments)
            }
            (_, [_, _, ..]) if functions::EQUATE.contains(&name) => {
                let first = arguments.remove(0);
                self.compare_by_first(first, arguments)
            }
            (_, [_, _, ..]) if functions::SEARCH.contains(&name) => {
                self.search(arguments.into_iter().take(2).collect())
            }
            (_, [_, paths @ ..]) if functions::TAKE_PATHS.contains(&name) => {
                paths.iter_mut().try_for_each(|path| self.path(path))
            }
            (_, numbers) if functions::COMPUTE.contains(&name) => {
                numbers.iter_mut().try_for_each(|number| self.convert(number))
            }
            (_, [_, pattern, ..]) if name.starts_with("regexp_") => self.pattern(pattern, Wildcards::Regex),
            ("json_search", [_, _, pattern]) => self.pattern(pattern, Wildcards::Like('\\')),
            ("json_search" | "like" | "glob", all) => all
                .iter()
                .try_for_each(|argument| self.refuse_text(argument, &format!("{name}(); use the LIKE operator"))),
            _ => Ok(()),
        }
    }

    /// `subject` is compared with each of `others`.
    fn compare(&mut self, subject: &mut Expr, comparing: RoleOf, mut others: Vec<&mut Expr>) -> Checked {
        if let Expr::Tuple(parts) = subject {
            if let [Expr::Subquery(query)] = &mut others[..] {
                return self.compare_with_rows(subject, comparing, query);
            }
            if others.iter().all(|other| matches!(other, Expr::Tuple(_))) {
                return parts.iter_mut().enumerate().try_for_each(|(at, part)| {
                    self.compare(
                        part,
                        comparing,
                        others.iter_mut().filter_map(|other| row(other).get_mut(at)).collect(),
                    )
                });
            }
        }
        if let (Expr::Subquery(query), [other @ Expr::Tuple(_)]) = (&mut *subject, &mut others[..]) {
            return self.compare_with_rows(other, comparing, query);
        }
        let (own, shapes) =
            (self.scopes.shape(subject), others.iter().map(|other| self.scopes.shape(other)).collect::<Vec<_>>());
        for (other, shape) in others.into_iter().zip(&shapes) {
            self.fit(other, *shape, comparing, own)?;
        }
        self.fit(subject, own, comparing, Shape::agreed(shapes))
    }

    /// MySQL compares them all as numbers if any is one.
    fn order_all(&mut self, all: Vec<&mut Expr>) -> Checked {
        let shapes: Vec<_> = all.iter().map(|one| self.scopes.shape(one)).collect();
        for (at, one) in all.into_iter().enumerate() {
            let others = || shapes.iter().enumerate().filter(|(other, _)| *other != at).map(|(_, shape)| *shape);
            let mut met = Shape::agreed(others());
            met.kind = others().map(|other| other.kind).find(|kind| *kind == Some(Kind::Number)).unwrap_or(met.kind);
            self.fit(one, shapes[at], Role::Ordered, met)?;
        }
        Ok(())
    }

    fn membership(&mut self, subject: &mut Expr, entries: &mut [Expr]) -> Checked {
        self.listed.extend(entries.iter().filter_map(as_claim));
        if let [only @ Expr::Identifier(_)] = entries
            && let Some(mention) = as_claim(only)
        {
            self.changes.uses[mention].fills_list = true;
        }
        self.compare_by_first(subject, entries.iter_mut().collect())
    }

    /// For a comparison that takes its collation from `first` alone.
    fn compare_by_first(&mut self, first: &mut Expr, others: Vec<&mut Expr>) -> Checked {
        let shapes: Vec<_> = others.iter().map(|other| self.scopes.shape(other)).collect();
        self.compare(first, Role::Equal, others)?;
        if shapes.into_iter().any(|shape| self.is_from_a_string(shape)) {
            self.apply(Exactness::Member, first);
        }
        Ok(())
    }

    /// MySQL compares a list of rows by the collations of the left side, so it becomes one equation for each.
    fn any_row(&mut self, subject: &Expr, rows: Vec<Expr>, negated: bool) -> Result<Expr, String> {
        let join = |left, op, right| Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) };
        let mut equations: Vec<_> =
            rows.into_iter().map(|row| join(subject.clone(), BinaryOperator::Eq, row)).collect();
        equations.iter_mut().try_for_each(|equation| self.rewrite(equation))?;
        let any = equations.into_iter().reduce(|left, right| join(left, BinaryOperator::Or, right));
        let mut any = any.ok_or("an IN has an empty list")?;
        self.wrap(if negated { "(NOT @0)" } else { "@0" }, &mut any);
        Ok(any)
    }

    fn is_from_a_string(&self, shape: Shape) -> bool {
        let is_string = |mention: usize| self.text.claims[mention].ty == ClaimType::String;
        shape.kind == Some(Kind::Text) && shape.text_claim().is_some_and(is_string)
    }

    fn compare_with_rows(&mut self, subject: &mut Expr, comparing: RoleOf, query: &mut Query) -> Checked {
        let columns = self.scopes.columns_of(query).unwrap_or_default();
        for (at, part) in row(subject).iter_mut().enumerate() {
            let (own, met) = (self.scopes.shape(part), columns.get(at).map_or(Shape::UNKNOWN, |(_, shape)| *shape));
            if own.claim.or(met.claim).is_some() {
                self.fit_column(query, at, comparing, own)?;
                self.fit(part, own, comparing, met)?;
            }
            if self.is_from_a_string(met) {
                self.apply(Exactness::Member, part);
            }
        }
        Ok(())
    }

    fn fit_column(&mut self, query: &mut Query, at: usize, comparing: RoleOf, met: Shape) -> Checked {
        self.scopes.enter_query(query);
        self.fit_column_of_body(&mut query.body, at, comparing, met)?;
        self.scopes.leave_query();
        Ok(())
    }

    fn fit_column_of_body(&mut self, body: &mut SetExpr, at: usize, comparing: RoleOf, met: Shape) -> Checked {
        let fit = |rewriter: &mut Self, value: &mut Expr| {
            let own = rewriter.scopes.shape(value);
            rewriter.fit(value, own, comparing, met)
        };
        match body {
            SetExpr::Query(query) => self.fit_column(query, at, comparing, met),
            SetExpr::SetOperation { left, right, .. } => {
                [left, right].into_iter().try_for_each(|part| self.fit_column_of_body(part, at, comparing, met))
            }
            SetExpr::Values(values) => {
                values.rows.iter_mut().filter_map(|row| row.get_mut(at)).try_for_each(|value| fit(self, value))
            }
            SetExpr::Select(select) => {
                self.scopes.enter_select(select);
                match select.projection.get_mut(at) {
                    Some(SelectItem::UnnamedExpr(value) | SelectItem::ExprWithAlias { expr: value, .. }) => {
                        fit(self, value)?
                    }
                    _ if self.syntax.conversion == Conversion::Never => {}
                    _ => return Err("a subquery that is compared with a claim must name its columns".to_owned()),
                }
                self.scopes.leave();
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Makes one side of a comparison suit the other, which is `met`.
    fn fit(&mut self, side: &mut Expr, own: Shape, comparing: RoleOf, met: Shape) -> Checked {
        let (Some(own_kind), Some(met_kind), Some((mention, _))) = (own.kind, met.kind, own.claim.or(met.claim)) else {
            return Ok(());
        };
        let (role, is_number) = (comparing(met_kind), own_kind == Kind::Number);
        let (is_ordered, claim) = (matches!(role, Role::Ordered(_)), as_claim(side));
        let is_ambiguous =
            met_kind == Kind::Unknown && own_kind != Kind::Other && (!is_number || is_ordered || claim.is_none());
        if own.claim.is_some() && is_ambiguous && self.syntax.conversion == Conversion::Always {
            return Err(format!(
                "{} is compared with something that may be text or a number. This database would take for a number any text \
                 that meets one, and 'abc' equals 0. Compare it with a column, or put CAST(… AS CHAR) or CAST(… AS DECIMAL) \
                 around the other side",
                self.text.claims[mention].name
            ));
        }
        let exactness = match role {
            _ if let Some(claim) = claim => {
                // Of two claims, the text gives way.
                self.changes.uses[claim].role =
                    if is_number && met.claim.is_some() { comparing(Kind::Number) } else { role };
                return Ok(());
            }
            _ if own_kind == Kind::Other || (own_kind == met_kind && own_kind != Kind::Text) => return Ok(()),
            Role::Ordered(Kind::Number) if own.claim.is_some() || own_kind == Kind::Text => Exactness::Integer,
            _ if own.claim.is_none() || (is_number && is_ordered) => return Ok(()),
            Role::Equal(Kind::Number | Kind::LooseText) => Exactness::EqualNumber,
            // A collation that the operator names is meant.
            _ if matches!(side, Expr::Collate { .. }) => return Ok(()),
            Role::Equal(Kind::Text | Kind::Json) | Role::Ordered(Kind::Text) => Exactness::Text,
            _ => return Ok(()),
        };
        self.apply(exactness, side);
        Ok(())
    }

    fn search(&mut self, sides: Vec<&mut Expr>) -> Checked {
        if sides.iter().any(|side| self.scopes.shape(side).claim.is_some()) {
            sides.into_iter().for_each(|side| self.apply(Exactness::Text, side));
        }
        Ok(())
    }

    fn like(&mut self, like: &mut Expr) -> Checked {
        let (Expr::Like { negated, expr: subject, pattern, escape_char, .. }
        | Expr::ILike { negated, expr: subject, pattern, escape_char, .. }) = like
        else {
            return Ok(());
        };
        if [&*subject, &*pattern].into_iter().all(|side| self.scopes.shape(side).text_claim().is_none()) {
            return Ok(());
        }
        let own_function = self.scopes.context.dialect.exact_like();
        let escape = match escape_char {
            Some(written) => self.text.character(written).ok_or("beside a claim, an ESCAPE must be one character")?,
            None if own_function.is_some() => '\u{1}',
            None => '\\',
        };
        self.pattern(pattern, Wildcards::Like(escape))?;
        let Some([function, with_escape]) = own_function else {
            if self.scopes.shape(subject).text_claim().is_some() {
                self.apply(Exactness::Text, subject);
            }
            return Ok(());
        };
        let (negated, mut pattern) = (*negated, Expr::Nested(pattern.clone()));
        match escape_char.take() {
            Some(left) => pattern = Expr::BinaryOp { left, op: BinaryOperator::StringConcat, right: Box::new(pattern) },
            None => self.wrap(with_escape, &mut pattern),
        }
        *like = Expr::Tuple(vec![(**subject).clone(), pattern]);
        self.wrap(function, like);
        if negated {
            self.wrap("(NOT @0)", like);
        }
        Ok(())
    }

    fn pattern(&mut self, pattern: &mut Expr, wildcards: Wildcards) -> Checked {
        self.escape(pattern, wildcards)?;
        let is_made_from_text = as_claim(pattern).is_none() && self.scopes.shape(pattern).text_claim().is_some();
        if is_made_from_text && !matches!(pattern, Expr::Collate { .. }) {
            self.apply(Exactness::Text, pattern);
        }
        Ok(())
    }

    fn escape(&mut self, pattern: &Expr, wildcards: Wildcards) -> Checked {
        let parts: Vec<&Expr> = match pattern {
            _ if self.scopes.shape(pattern).text_claim().is_none() => return Ok(()),
            _ if let Some(claim) = as_claim(pattern) => {
                self.changes.uses[claim].role = Role::Pattern(wildcards);
                return Ok(());
            }
            Expr::Nested(inner) | Expr::Prefixed { value: inner, .. } | Expr::Collate { expr: inner, .. } => {
                vec![inner]
            }
            Expr::Cast { expr, .. } | Expr::Convert { expr, .. } => vec![expr],
            Expr::Trim { expr, trim_what: None, trim_characters: None, .. } => vec![expr],
            Expr::BinaryOp { left, op: BinaryOperator::StringConcat, right } => vec![left, right],
            Expr::Array(array) => array.elem.iter().collect(),
            Expr::Function(call) if functions::KEEP_ESCAPES.contains(&functions::name(call).as_str()) => {
                functions::arguments(call)
            }
            _ => {
                return self.refuse_text(
                    pattern,
                    "a pattern in this way. Only join it to other text: its wildcards are escaped for you",
                );
            }
        };
        parts.into_iter().try_for_each(|part| self.escape(part, wildcards))
    }

    /// `operand` is about to be turned into a number.
    fn convert(&mut self, operand: &Expr) -> Checked {
        match operand {
            _ if self.scopes.shape(operand).text_claim().is_none() => Ok(()),
            _ if let Some(claim) = as_claim(operand) => {
                self.changes.uses[claim].role = Role::Converted;
                Ok(())
            }
            Expr::Nested(inner) | Expr::Cast { expr: inner, .. } => self.convert(inner),
            Expr::Function(call) if functions::CHOOSE.contains(&functions::name(call).as_str()) => {
                functions::arguments(call).into_iter().try_for_each(|argument| self.convert(argument))
            }
            _ if self.syntax.conversion == Conversion::Never => Ok(()),
            _ => self.refuse_text(
                operand,
                "a number in this way, since 'abc' would be 0. Compare it as text, or declare it an integer",
            ),
        }
    }

    /// In PostgreSQL's operators it is one key, whatever it holds.
    fn path(&mut self, path: &Expr) -> Checked {
        if self.syntax.conversion == Conversion::Never {
            Ok(())
        } else {
            self.refuse_text(path, "a JSON path, where it could name any member")
        }
    }

    fn refuse_text(&mut self, operand: &Expr, context: &str) -> Checked {
        let mention = self.scopes.shape(operand).text_claim();
        mention.map_or(Ok(()), |mention| {
            Err(format!("{} is text, and cannot be put into {context}", self.text.claims[mention].name))
        })
    }

    fn apply(&mut self, exactness: Exactness, operand: &mut Expr) {
        if let Some(form) = self.scopes.context.dialect.exactness(exactness) {
            self.wrap(form, operand);
        }
    }

    fn wrap(&mut self, form: &'static str, operand: &mut Expr) {
        wrap(operand, self.changes.forms.len());
        self.changes.forms.push(form);
    }
}

fn comparing(operator: &BinaryOperator) -> Option<RoleOf> {
    use BinaryOperator::*;
    match operator {
        Eq | NotEq | Spaceship | Is | IsNot => Some(Role::Equal),
        Gt | GtEq | Lt | LtEq => Some(Role::Ordered),
        _ => None,
    }
}

/// The values of a row, of which a single value is the only one.
fn row(expr: &mut Expr) -> &mut [Expr] {
    match expr {
        Expr::Tuple(parts) => parts,
        single => std::slice::from_mut(single),
    }
}
