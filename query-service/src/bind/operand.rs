//! Binds operands: arithmetic, functions and `case`.

use cortex_host_proto::query::v1 as wire;

use super::{Binder, literal, ordinal};
use crate::expr::{Expr, Node, Operation, Unit};
use crate::failure::{Failure, Locate, Outcome, each, refuse};
use crate::functions::{Function, Parameter, Returns};
use crate::value::{Type, Value};
use crate::zone::ShiftDirection;

const MAX_ROUND_DIGITS: i64 = 15;

impl<'c> Binder<'c, '_> {
    pub(super) fn required(&mut self, operand: Option<&wire::Operand>) -> Outcome<Expr<'c>> {
        self.operand(operand.ok_or_else(|| Failure::invalid("The operand is missing."))?)
    }

    pub(super) fn operand(&mut self, operand: &wire::Operand) -> Outcome<Expr<'c>> {
        use wire::operand::Kind;
        match &operand.kind {
            None => refuse("The operand is empty."),
            Some(Kind::Reference(name)) => self.reference(name),
            Some(Kind::Literal(value)) => self.count_nodes(1).and_then(|()| literal::read(value)).map(Expr::literal),
            Some(Kind::Arithmetic(arithmetic)) => self.nested(|binder| binder.arithmetic(arithmetic)),
            Some(Kind::DateTrunc(call)) => self.nested(|binder| binder.date_trunc(call)),
            Some(Kind::DatePart(call)) => self.nested(|binder| binder.date_part(call)),
            Some(Kind::Call(call)) => self.nested(|binder| binder.call(call)),
            Some(Kind::Cases(cases)) => self.nested(|binder| binder.cases(cases)),
        }
    }

    fn arithmetic(&mut self, arithmetic: &wire::Arithmetic) -> Outcome<Expr<'c>> {
        let (operation, narrowest) = match arithmetic.op() {
            wire::ArithmeticOperator::Unspecified => return refuse("The operator is missing.").at("op"),
            wire::ArithmeticOperator::Add => (Operation::Add, Type::Integer),
            wire::ArithmeticOperator::Subtract => (Operation::Subtract, Type::Integer),
            wire::ArithmeticOperator::Multiply => (Operation::Multiply, Type::Integer),
            wire::ArithmeticOperator::Divide => (Operation::Divide, Type::Decimal),
        };
        let left = self.number(arithmetic.left.as_deref(), "Arithmetic").at("left")?;
        let right = self.number(arithmetic.right.as_deref(), "Arithmetic").at("right")?;
        let ty = narrowest.max(left.ty).max(right.ty);
        Ok(Expr::apply(operation, vec![left, right], ty))
    }

    fn number(&mut self, operand: Option<&wire::Operand>, taker: &str) -> Outcome<Expr<'c>> {
        let expr = self.required(operand)?;
        let expr = self.adapt(expr, Type::Decimal)?;
        if !expr.ty.is_number() {
            return refuse(format!("{taker} takes numbers, and this is {}.", expr.ty));
        }
        Ok(expr)
    }

    fn date_trunc(&mut self, call: &wire::DateCall) -> Outcome<Expr<'c>> {
        let unit = unit(call)?;
        if matches!(unit, Unit::DayOfWeek | Unit::Hour | Unit::Minute) {
            return refuse("dateTrunc takes day, week, month, quarter or year.").at("unit");
        }
        Ok(Expr::apply(Operation::StartOf(unit), vec![self.on_users_clock(call)?], Type::Date))
    }

    fn date_part(&mut self, call: &wire::DateCall) -> Outcome<Expr<'c>> {
        Ok(Expr::apply(Operation::PartOf(unit(call)?), vec![self.on_users_clock(call)?], Type::Integer))
    }

    fn on_users_clock(&mut self, call: &wire::DateCall) -> Outcome<Expr<'c>> {
        let of = self.required(call.of.as_deref()).at("of")?;
        match of.ty {
            Type::Instant => self.rezone(of, ShiftDirection::Local),
            Type::Date | Type::LocalDateTime => Ok(of),
            other => refuse(format!("dateTrunc and datePart take a date, and this is {other}.")).at("of"),
        }
    }

    fn call(&mut self, call: &wire::Call) -> Outcome<Expr<'c>> {
        let function = match Function::of(call.function()) {
            Some(function) => function,
            None if call.function() == wire::Function::Coalesce => return self.coalesce(&call.args),
            None => return refuse("The function is missing.").at("fn"),
        };
        let (parameters, returns) = function.signature();
        let required = parameters.iter().filter(|parameter| **parameter != Parameter::Digits).count();
        if !(required..=parameters.len()).contains(&call.args.len()) {
            return refuse(format!("{} takes {}.", function.name(), arity(parameters))).at("args");
        }
        let mut arguments = Vec::new();
        for (index, parameter) in parameters.iter().enumerate() {
            arguments.push(self.argument(function, *parameter, call.args.get(index)).at_entry("args", index)?);
        }
        let ty = match returns {
            Returns::Type(ty) => ty,
            Returns::FirstArgument => arguments[0].ty,
        };
        if function == Function::Round && ty.is_integer() {
            // Adding zero keeps the value, and keeps it from counting as the column itself.
            arguments[1] = Expr::literal(Value::Integer(0));
            return Ok(Expr::apply(Operation::Add, arguments, ty));
        }
        Ok(Expr::apply(Operation::Call(function), arguments, ty))
    }

    fn argument(
        &mut self,
        function: Function,
        parameter: Parameter,
        given: Option<&wire::Operand>,
    ) -> Outcome<Expr<'c>> {
        match parameter {
            Parameter::Number => self.number(given, &function.name()),
            Parameter::Text => match self.required(given)? {
                text if text.ty == Type::Text => Ok(text),
                other => refuse(format!("{} takes a string, and this is {}.", function.name(), other.ty)),
            },
            Parameter::Digits => {
                let digits = match given.map(|digits| digits.kind.as_ref()) {
                    None => Some(0),
                    Some(Some(wire::operand::Kind::Literal(digits))) => literal::read(digits)?.whole(),
                    Some(_) => None,
                };
                let Some(digits) = digits.filter(|digits| (0..=MAX_ROUND_DIGITS).contains(digits)) else {
                    return refuse(format!("The digits must be a whole number from 0 to {MAX_ROUND_DIGITS}."));
                };
                self.count_nodes(usize::from(given.is_some()))?;
                Ok(Expr::literal(Value::Integer(digits)))
            }
        }
    }

    fn coalesce(&mut self, arguments: &[wire::Operand]) -> Outcome<Expr<'c>> {
        let mut arguments = each("args", arguments, |argument| self.operand(argument))?;
        let Some(mut ty) = leading_type(arguments.iter()) else {
            return refuse("coalesce needs at least one argument.").at("args");
        };
        for (index, argument) in arguments.iter_mut().enumerate() {
            self.unify(argument, &mut ty).at_entry("args", index)?;
        }
        ordinal::respell_literals(arguments.iter_mut());
        Ok(Expr { node: Node::Coalesce(arguments), ty })
    }

    fn cases(&mut self, cases: &wire::Cases) -> Outcome<Expr<'c>> {
        let mut branches = each("case", &cases.branches, |branch| {
            let when = branch.when.as_ref().ok_or_else(|| Failure::invalid("The condition is missing."));
            let when = when.and_then(|when| self.filter(when)).at("when")?;
            Ok((when, self.required(branch.then.as_ref()).at("then")?))
        })?;
        let mut otherwise = cases.otherwise.as_deref().map(|operand| self.operand(operand)).transpose().at("else")?;
        let ty = leading_type(branches.iter().map(|(_, then)| then).chain(&otherwise));
        let Some(mut ty) = ty.filter(|_| !branches.is_empty()) else {
            return refuse("A case needs at least one entry.").at("case");
        };
        for (index, (_, then)) in branches.iter_mut().enumerate() {
            self.unify(then, &mut ty).at("then").at_entry("case", index)?;
        }
        if let Some(otherwise) = &mut otherwise {
            self.unify(otherwise, &mut ty).at("else")?;
        }
        ordinal::respell_literals(branches.iter_mut().map(|(_, then)| then).chain(&mut otherwise));
        Ok(Expr { node: Node::Cases(branches, otherwise.map(Box::new)), ty })
    }

    /// Fits one alternative of a `coalesce` or a `case` to the others, widening their type if need be.
    fn unify(&self, alternative: &mut Expr<'c>, ty: &mut Type) -> Outcome<()> {
        if matches!(alternative.node, Node::Literal(_)) {
            *alternative = self.adapt(alternative.clone(), *ty)?;
        }
        let mismatch = || Failure::invalid(format!("This is {}, and the other values are each {ty}.", alternative.ty));
        *ty = ty.shared_with(alternative.ty).ok_or_else(mismatch)?;
        Ok(())
    }

    fn adapt(&self, expr: Expr<'c>, wanted: Type) -> Outcome<Expr<'c>> {
        match expr.node {
            Node::Literal(value) => literal::adapt_text(value, wanted, self.zone).map(Expr::literal),
            _ => Ok(expr),
        }
    }
}

/// The type that the alternatives must share. A text literal decides last, since it may be a date or a large integer.
fn leading_type<'e, 'c: 'e>(alternatives: impl Iterator<Item = &'e Expr<'c>>) -> Option<Type> {
    alternatives.min_by_key(|expr| matches!(expr.node, Node::Literal(Value::Text(_)))).map(|expr| expr.ty)
}

fn arity(parameters: &[Parameter]) -> String {
    match parameters {
        [Parameter::Number, Parameter::Digits] => "a number, and perhaps a count of digits".to_owned(),
        [_] => "exactly one argument".to_owned(),
        _ => format!("exactly {} arguments", parameters.len()),
    }
}

fn unit(call: &wire::DateCall) -> Outcome<Unit> {
    Ok(match call.unit() {
        wire::DateUnit::Unspecified => return refuse("The unit is missing.").at("unit"),
        wire::DateUnit::Year => Unit::Year,
        wire::DateUnit::Quarter => Unit::Quarter,
        wire::DateUnit::Month => Unit::Month,
        wire::DateUnit::Week => Unit::Week,
        wire::DateUnit::Day => Unit::Day,
        wire::DateUnit::DayOfWeek => Unit::DayOfWeek,
        wire::DateUnit::Hour => Unit::Hour,
        wire::DateUnit::Minute => Unit::Minute,
    })
}
