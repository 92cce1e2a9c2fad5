//! The operator's SQL, in a `scope` or a computed column, cut up at its `{{placeholders}}`.
//!
//! A template is one expression that stays inside the parentheses put around it, and has no parameters but claims.

use super::tokens::{Token, tokenize};
use crate::claims::{ClaimId, DeclaredClaims};
use crate::schema::{Affinity, Storage, Table};
use crate::settings::ClaimType;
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
    /// It is compared with a column of the table that turns text into a number where it can.
    pub(crate) meets_numeric_column: bool,
}

struct Parser<'a> {
    /// Each with whether a space came before it. Looking before the first wraps round, and finds nothing.
    tokens: Vec<(Token<'a>, bool)>,
    /// The positions of the parentheses that are open.
    open: Vec<usize>,
    /// Where each `ExactMembership` goes.
    exact: Vec<(usize, bool)>,
    claims: &'a DeclaredClaims,
    table: &'a Table,
}

impl Template {
    pub(super) fn parse(sql: &str, table: &Table, claims: &DeclaredClaims, syntax: Syntax) -> Result<Self, String> {
        let all = tokenize(sql, syntax)?;
        let solid = all.iter().enumerate().filter(|(_, token)| **token != Token::Space);
        let tokens: Vec<_> =
            solid.map(|(index, token)| (*token, index > 0 && all[index - 1] == Token::Space)).collect();
        if tokens.is_empty() {
            return Err("the SQL is empty".to_owned());
        }
        let mut parser = Parser { tokens, open: Vec::new(), exact: Vec::new(), claims, table };
        let parsed = (0..parser.tokens.len()).map(|at| parser.piece(at)).collect::<Result<Vec<_>, _>>()?;
        if !parser.open.is_empty() {
            return Err("a \"(\" has no \")\"".to_owned());
        }
        let mut pieces = Vec::new();
        for (at, piece) in parsed.into_iter().enumerate() {
            let direct = parser.exact.iter().filter(|(before, _)| *before == at).map(|(_, direct)| *direct).max();
            pieces.extend(direct.map(|direct| Piece::ExactMembership { direct }));
            pieces.extend((at > 0 && parser.tokens[at].1).then(|| Piece::Sql(" ".to_owned())));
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
        match self.tokens[at].0 {
            Token::Other("(") => self.open.push(at),
            Token::Other(")") => _ = self.open.pop().ok_or("a \")\" has no \"(\"")?,
            _ => {}
        }
        Ok(match self.tokens[at].0 {
            Token::Space => Piece::Sql(" ".to_owned()),
            Token::Word(text) | Token::Other(text) => Piece::Sql(text.to_owned()),
            Token::Quoted(name) => Piece::Identifier(name.replace("\"\"", "\"")),
            Token::Placeholder("self") => Piece::Table,
            Token::Placeholder(name) => Piece::Claim(self.claim(name, at)?),
        })
    }

    fn claim(&mut self, name: &str, at: usize) -> Result<ClaimUse, String> {
        let (id, claim) = self.claims.find(name)?;
        let before = at.wrapping_sub(1);
        // The IN whose list or subquery this claim is a value of, not just a part of the subquery's own conditions.
        let gives_value = |open: usize| !self.is(open + 1, &["select"]) || self.is(before, &["select"]);
        let membership = |open: &usize| self.membership(*open).filter(|_| gives_value(*open));
        let list = self.open.last().and_then(membership);
        let is_entry =
            list.is_some() && self.is(before, &["(", ",", "select"]) && self.is(at + 1, &[")", ",", "union"]);
        if claim.list && !is_entry && !self.is(before, &["["]) {
            return Err(format!("{name} is a list, so write it as IN ({{{{{name}}}}})"));
        }
        if claim.ty == ClaimType::String {
            let enclosing: Vec<_> = self.open.iter().filter_map(membership).collect();
            self.exact.extend(enclosing.into_iter().map(|start| (start, is_entry && list == Some(start))));
        }
        let other_side =
            list.filter(|_| is_entry).map(|start| start.wrapping_sub(1)).or_else(|| self.compared_with(at));
        Ok(ClaimUse {
            id,
            ty: claim.ty,
            fills_list: is_entry && self.is(before, &["("]) && self.is(at + 1, &[")"]),
            meets_numeric_column: other_side.is_some_and(|name| self.is_numeric_column(name)),
        })
    }

    fn is(&self, at: usize, any_of: &[&str]) -> bool {
        matches!(self.tokens.get(at), Some((Token::Word(text) | Token::Other(text), _))
            if any_of.iter().any(|wanted| text.eq_ignore_ascii_case(wanted)))
    }

    /// Where the `IN` or `NOT IN` begins that this parenthesis belongs to.
    fn membership(&self, open: usize) -> Option<usize> {
        let (keyword, negation) = (open.wrapping_sub(1), open.wrapping_sub(2));
        self.is(keyword, &["in"]).then(|| if self.is(negation, &["not"]) { negation } else { keyword })
    }

    /// The last token of the name on the other side of an `=` or an `IS`.
    fn compared_with(&self, at: usize) -> Option<usize> {
        let is_equals = |at: &usize| self.is(*at, &["=", "is"]);
        let left = (0..at).rev().find(|at| !is_equals(at)).filter(|name| name + 1 < at);
        let right = (at + 1..).find(|at| !is_equals(at)).filter(|name| *name > at + 1);
        left.or(right.map(|name| if self.is(name + 1, &["."]) { name + 2 } else { name }))
    }

    fn is_numeric_column(&self, at: usize) -> bool {
        let Some((Token::Word(name) | Token::Quoted(name), _)) = self.tokens.get(at) else { return false };
        let is_own = match self.is(at.wrapping_sub(1), &["."]) {
            true => matches!(self.tokens.get(at.wrapping_sub(2)), Some((Token::Placeholder("self"), _))),
            false => !self.open.iter().any(|open| self.is(open + 1, &["select"])),
        };
        let column = self.table.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name));
        is_own
            && column
                .is_some_and(|column| matches!(column.storage, Storage::Integer | Storage::Loose(Affinity::Numeric, _)))
    }
}
