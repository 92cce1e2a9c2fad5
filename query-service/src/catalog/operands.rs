//! Finds what a claim is compared with in the operator's SQL. SQLite and MySQL convert text that meets a number, so the
//! users "7", "007" and "7x" could be one unless the claim is written to suit.

use std::ops::Range;

use super::tokens::{Token, Tokens};
use crate::schema::{Affinity, Schema, Storage, Table};

const COMPARISONS: &[&str] = &["=", "<", ">", "!", "is"];

/// Words that a parenthesis can follow without being a call.
const CONNECTIVES: &[&str] = &["and", "or", "not", "xor", "where", "on", "when", "then", "else"];

const TEXT_FUNCTIONS: &[&str] = &[
    "bin_to_uuid",
    "concat",
    "concat_ws",
    "hex",
    "json_unquote",
    "json_value",
    "lcase",
    "left",
    "lower",
    "ltrim",
    "md5",
    "replace",
    "right",
    "rtrim",
    "sha1",
    "sha2",
    "substr",
    "substring",
    "substring_index",
    "trim",
    "ucase",
    "upper",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Meets {
    Number,
    Text,
    Json,
    PackedUuid,
    /// A date, a UUID or another claim, or it is not compared at all.
    Other,
    Unknown,
}

pub(super) struct Operands<'a> {
    pub(super) tokens: &'a Tokens<'a>,
    pub(super) schema: &'a Schema,
    pub(super) table: &'a Table,
}

impl Operands<'_> {
    /// Also says whether the comparison is one of order.
    pub(super) fn compared_with(&self, claim: usize) -> (Meets, bool) {
        let tokens = self.tokens;
        let (mut before, mut after) = (claim.wrapping_sub(1), claim + 1);
        loop {
            let open = if tokens.is(before, &["select"]) { before.wrapping_sub(1) } else { before };
            if !tokens.is(open, &["("]) || !tokens.is(after, &[")"]) || self.is_call(open.wrapping_sub(1)) {
                break;
            }
            (before, after) = (open.wrapping_sub(1), after + 1);
        }
        let is_operand = |at: &usize| !tokens.is(*at, COMPARISONS);
        let orders = |operator: Range<usize>| operator.filter(|at| tokens.is(*at, &["<", ">"])).count() == 1;
        if tokens.is(before, COMPARISONS) {
            let start = (0..before).rev().find(is_operand).map_or(0, |end| end + 1);
            (self.ending_before(start), orders(start..before + 1))
        } else if tokens.is(after, COMPARISONS) && !tokens.is(after + 1, &["null", "not"]) {
            let end = (after..).find(is_operand).unwrap_or(after);
            (self.starting_at(end), orders(after..end))
        } else {
            let list =
                (after + 1..after + 3).find(|open| tokens.is(*open, &["("]) && tokens.membership(*open) == Some(after));
            (list.map_or(Meets::Other, |open| self.inside(open)), false)
        }
    }

    pub(super) fn ending_before(&self, next: usize) -> Meets {
        let mut start = next.wrapping_sub(1);
        if self.tokens.is(start, &[")"]) {
            let Some(open) = self.tokens.open_at(start).pop() else { return Meets::Unknown };
            start = if self.is_call(open.wrapping_sub(1)) { open - 1 } else { open };
        }
        if self.tokens.is(start.wrapping_sub(1), &[">"]) && self.tokens.is(start.wrapping_sub(2), &["-"]) {
            return Meets::Json;
        }
        while self.tokens.is(start.wrapping_sub(1), &["."]) {
            start = start.wrapping_sub(2);
        }
        self.starting_at(start)
    }

    fn starting_at(&self, mut at: usize) -> Meets {
        let tokens = self.tokens;
        match tokens.0.get(at) {
            None => return Meets::Unknown,
            Some(Token::Other("(")) => return self.inside(at),
            Some(Token::Other(text)) if text.starts_with('\'') => return Meets::Text,
            Some(Token::Placeholder(name)) if *name != "self" => return Meets::Other,
            Some(Token::Word(word)) if word.bytes().all(|byte| byte.is_ascii_digit()) => return Meets::Number,
            Some(_) => {}
        }
        while tokens.is(at + 1, &["."]) {
            at += 2;
        }
        match tokens.is(at + 1, &["("]) {
            true if tokens.is(at, &["json_extract"]) => Meets::Json,
            true if tokens.is(at, TEXT_FUNCTIONS) => Meets::Text,
            true if tokens.is(at, &["coalesce", "ifnull", "any", "some", "all"]) => self.inside(at + 1),
            true if tokens.is(at, &["cast"]) && self.parts(at + 1, "as").any(|ty| tokens.is(ty, &["char"])) => {
                Meets::Text
            }
            true => Meets::Unknown,
            // A path into JSON: `->>` unquotes what it finds, and `->` does not.
            false if tokens.is(at + 1, &["-"]) && tokens.is(at + 2, &[">"]) => {
                if tokens.is(at + 3, &[">"]) {
                    Meets::Text
                } else {
                    Meets::Json
                }
            }
            false => self.column(at),
        }
    }

    /// What the entries of a list are, or the value of a subquery.
    fn inside(&self, open: usize) -> Meets {
        if self.tokens.is(open + 1, &["select"]) {
            let value = |at| if self.tokens.is(at, &["distinct"]) { at + 1 } else { at };
            return agreed(self.parts(open, "select").map(|at| self.starting_at(value(at))));
        }
        agreed([open + 1].into_iter().chain(self.parts(open, ",")).map(|at| self.starting_at(at)))
    }

    /// The token after each `separator` that stands directly inside this parenthesis.
    fn parts(&self, open: usize, separator: &'static str) -> impl Iterator<Item = usize> {
        let is_part =
            move |at: &usize| self.tokens.is(*at, &[separator]) && self.tokens.open_at(*at).pop() == Some(open);
        (open..self.tokens.0.len()).filter(is_part).map(|at| at + 1)
    }

    fn is_call(&self, at: usize) -> bool {
        self.tokens.name(at).is_some() && !self.tokens.is(at, CONNECTIVES)
    }

    fn column(&self, at: usize) -> Meets {
        let tokens = self.tokens;
        let is_named = |at: usize, name: &str| tokens.name(at).is_some_and(|found| found.eq_ignore_ascii_case(name));
        let kind_in = |table: &Table| {
            table.columns.iter().find(|column| is_named(at, &column.name)).map(|column| kind(&column.storage))
        };
        let qualifier = at.wrapping_sub(2);
        let is_qualified = tokens.is(at.wrapping_sub(1), &["."]);
        let may_be_another_tables = match is_qualified {
            true => tokens.name(qualifier).is_some(),
            false => tokens.open_at(at).iter().any(|open| tokens.is(open + 1, &["select"])),
        };
        let could_own_it = |table: &&Table| {
            let mut mentions = (0..tokens.0.len()).filter(|mention| is_named(*mention, &table.name.name));
            match tokens.name(qualifier).filter(|_| is_qualified) {
                Some(alias) => mentions.any(|mention| {
                    let after = if tokens.is(mention + 1, &["as"]) { mention + 2 } else { mention + 1 };
                    is_named(mention, alias) || is_named(after, alias)
                }),
                None => mentions.next().is_some(),
            }
        };
        let others = self.schema.tables.iter().filter(|table| may_be_another_tables && could_own_it(table));
        let mut kinds: Vec<_> = others.filter_map(kind_in).collect();
        if kinds.is_empty() && !(is_qualified && may_be_another_tables) {
            kinds.extend(kind_in(self.table));
        }
        agreed(kinds.into_iter())
    }
}

fn agreed(mut kinds: impl Iterator<Item = Meets>) -> Meets {
    kinds.next().filter(|first| kinds.all(|kind| kind == *first)).unwrap_or(Meets::Unknown)
}

fn kind(storage: &Storage) -> Meets {
    use Storage::*;
    match storage {
        Integer | Unsigned | Year | Decimal | Single | Double | Loose(Affinity::Numeric, _) => Meets::Number,
        Encoded(_) | Labelled(..) | Bytes | Loose(Affinity::Text, _) => Meets::Text,
        PackedUuid => Meets::PackedUuid,
        _ => Meets::Other,
    }
}
