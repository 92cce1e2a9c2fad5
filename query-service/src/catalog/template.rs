//! The operator's SQL, in a `scope` or a computed column, cut up at its `{{placeholders}}`.
//!
//! A template is one expression that stays inside the parentheses put around it, and has no parameters but claims.

use super::operands::{Meets, Operands};
use super::tokens::{Token, Tokens, tokenize};
use crate::claims::{ClaimId, ClaimType, DeclaredClaims};
use crate::schema::{Schema, Table};
use crate::sql::Syntax;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Template(pub(crate) Vec<Piece>);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Piece {
    Sql(String),
    /// What stood between double quotes.
    Identifier(String),
    /// `{{self}}`.
    Table,
    Claim(ClaimUse),
    /// Comes before an `IN` whose list holds a string claim: as an entry if `direct`, or else somewhere inside one.
    ExactMembership {
        direct: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ClaimUse {
    pub(crate) id: ClaimId,
    pub(crate) ty: ClaimType,
    /// It is all that stands in an `IN (…)`, so an empty list can be written as an empty set.
    pub(crate) fills_list: bool,
    pub(crate) meets: Meets,
}

/// What a template is read against.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub(super) schema: &'a Schema,
    pub(super) claims: &'a DeclaredClaims,
    pub(super) syntax: Syntax,
}

struct Parser<'a> {
    tokens: &'a Tokens<'a>,
    /// The positions of the parentheses that are open.
    open: Vec<usize>,
    /// Where each `ExactMembership` goes.
    exact: Vec<(usize, bool)>,
    context: Context<'a>,
    table: &'a Table,
}

impl Template {
    pub(super) fn parse(sql: &str, table: &Table, context: Context<'_>) -> Result<Self, String> {
        let all = tokenize(sql, context.syntax)?;
        let solid = all.iter().enumerate().filter(|(_, token)| **token != Token::Space);
        let (tokens, follows_a_space): (Vec<_>, Vec<_>) =
            solid.map(|(index, token)| (*token, index > 0 && all[index - 1] == Token::Space)).unzip();
        if tokens.is_empty() {
            return Err("the SQL is empty".to_owned());
        }
        let mut parser = Parser { tokens: &Tokens(tokens), open: Vec::new(), exact: Vec::new(), context, table };
        let parsed = (0..parser.tokens.0.len()).map(|at| parser.piece(at)).collect::<Result<Vec<_>, _>>()?;
        if !parser.open.is_empty() {
            return Err("a \"(\" has no \")\"".to_owned());
        }
        let mut pieces = Vec::new();
        for (at, piece) in parsed.into_iter().enumerate() {
            let direct = parser.exact.iter().filter(|(before, _)| *before == at).map(|(_, direct)| *direct).max();
            pieces.extend(direct.map(|direct| Piece::ExactMembership { direct }));
            pieces.extend((at > 0 && follows_a_space[at]).then(|| Piece::Sql(" ".to_owned())));
            pieces.push(piece);
        }
        Ok(Self(pieces))
    }

    pub(crate) fn claims(&self) -> impl Iterator<Item = ClaimId> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Claim(claim) => Some(claim.id),
            _ => None,
        })
    }
}

impl Parser<'_> {
    fn piece(&mut self, at: usize) -> Result<Piece, String> {
        match self.tokens.0[at] {
            Token::Other("(") => self.open.push(at),
            Token::Other(")") => _ = self.open.pop().ok_or("a \")\" has no \"(\"")?,
            _ => {}
        }
        Ok(match self.tokens.0[at] {
            Token::Space => Piece::Sql(" ".to_owned()),
            Token::Word(text) | Token::Other(text) => Piece::Sql(text.to_owned()),
            Token::Quoted(name) => Piece::Identifier(name.replace("\"\"", "\"")),
            Token::Placeholder("self") => Piece::Table,
            Token::Placeholder(name) => Piece::Claim(self.claim(name, at)?),
        })
    }

    fn claim(&mut self, name: &str, at: usize) -> Result<ClaimUse, String> {
        let (id, claim) = self.context.claims.find(name)?;
        let before = at.wrapping_sub(1);
        // The IN whose list or subquery this claim is a value of, not just a part of the subquery's own conditions.
        let gives_value = |open: usize| !self.tokens.is(open + 1, &["select"]) || self.tokens.is(before, &["select"]);
        let membership = |open: &usize| self.tokens.membership(*open).filter(|_| gives_value(*open));
        let list = self.open.last().and_then(membership);
        let is_entry = list.is_some()
            && self.tokens.is(before, &["(", ",", "select"])
            && self.tokens.is(at + 1, &[")", ",", "union"]);
        if claim.list && !is_entry && !self.tokens.is(before, &["["]) {
            return Err(format!("{name} is a list, so write it as IN ({{{{{name}}}}})"));
        }
        if claim.ty == ClaimType::String {
            let enclosing: Vec<_> = self.open.iter().filter_map(membership).collect();
            self.exact.extend(enclosing.into_iter().map(|start| (start, is_entry && list == Some(start))));
        }
        let operands = Operands { tokens: self.tokens, schema: self.context.schema, table: self.table };
        let meets = match list.filter(|_| is_entry) {
            Some(membership) => operands.ending_before(membership),
            None => match operands.compared_with(at) {
                // As text, 10 would be less than 7.
                (_, true) if claim.ty == ClaimType::Integer => Meets::Other,
                (meets, _) => meets,
            },
        };
        let is_text = matches!(claim.ty, ClaimType::String | ClaimType::Uuid);
        if meets == Meets::Unknown && is_text && self.context.syntax.text_becomes_number {
            return Err(format!(
                "{name} is text, which this database would take for a number if the other side were one, and 'abc' \
                 equals 0; compare it with a column, or write CAST({{{{{name}}}}} AS CHAR) if the other side is text"
            ));
        }
        Ok(ClaimUse {
            id,
            ty: claim.ty,
            fills_list: is_entry && self.tokens.is(before, &["("]) && self.tokens.is(at + 1, &[")"]),
            meets,
        })
    }
}
