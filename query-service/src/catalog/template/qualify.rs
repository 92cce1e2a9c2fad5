//! Ties each bare column name to its table. If the column is dropped, the name then fails, where the database would
//! have looked for it in the tables further out.

use std::convert::Infallible;
use std::ops::ControlFlow;

use sqlparser::ast::{AccessExpr, Expr, FunctionArg, FunctionArguments, VisitMut, VisitorMut};
use sqlparser::tokenizer::Span;

use super::functions;
use super::scopes::{Scopes, follow_scopes};

struct Qualifier<'a> {
    scopes: Scopes<'a>,
    /// Where the words are that the parser takes for columns, but that are none.
    other_words: Vec<Span>,
}

pub(super) fn names(parsed: &mut Expr, scopes: Scopes<'_>) {
    let ControlFlow::Continue(()) = parsed.visit(&mut Qualifier { scopes, other_words: Vec::new() });
}

impl Qualifier<'_> {
    fn leave_alone(&mut self, word: &Expr) {
        if let Expr::Identifier(word) = word {
            self.other_words.push(word.span);
        }
    }
}

impl VisitorMut for Qualifier<'_> {
    type Break = Infallible;

    follow_scopes!();

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        match expr {
            Expr::Identifier(name) if !self.other_words.contains(&name.span) => {
                if let (_, Some(qualifier)) = self.scopes.find(std::slice::from_ref(name)) {
                    *expr = Expr::CompoundIdentifier(qualifier.iter().chain([&*name]).cloned().collect());
                }
            }
            Expr::CompoundFieldAccess { root, access_chain } => {
                if let Some(AccessExpr::Dot(_)) = access_chain.first() {
                    self.leave_alone(root);
                }
                for access in access_chain {
                    if let AccessExpr::Dot(field) = access {
                        self.leave_alone(field);
                    }
                }
            }
            Expr::Function(call) => {
                if functions::TAKE_A_UNIT_FIRST.contains(&functions::name(call).as_str()) {
                    functions::arguments(call).into_iter().take(1).for_each(|unit| self.leave_alone(unit));
                }
                if let FunctionArguments::List(list) = &call.args {
                    for argument in &list.args {
                        if let FunctionArg::ExprNamed { name, .. } = argument {
                            self.leave_alone(name);
                        }
                    }
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}
