//! The operator's SQL: a `scope`, a computed column or the claims query, with its `{{placeholders}}`.
//!
//! It is parsed twice. The first pass ties each bare column name to its table, and the second makes each use of a claim
//! exact. A template stays inside the parentheses put around it, and has no parameters but claims.

mod exact;
mod functions;
mod infer;
mod qualify;
mod scopes;
mod shape;
mod text;
mod tokens;

use sqlparser::ast::Expr;

use self::scopes::Scopes;
use self::text::Text;
use crate::claims::{ClaimId, ClaimType, DeclaredClaims};
use crate::schema::{Schema, Table};
use crate::syntax::Grammar;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Template {
    pub(crate) pieces: Vec<Piece>,
    /// The SQL with its names tied to their tables. Read against a later schema, it means the same or fails.
    pub(crate) qualified: String,
    claims: Vec<ClaimId>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Piece {
    Sql(String),
    /// What stood between double quotes.
    Identifier(String),
    /// `{{self}}`.
    Table,
    Claim(ClaimUse),
    /// One of the dialect's forms, around an operand.
    Form(&'static str, Vec<Piece>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ClaimUse {
    pub(crate) id: ClaimId,
    pub(crate) ty: ClaimType,
    /// It is all that stands in an `IN (…)`, so an empty list can be written as an empty set.
    pub(crate) fills_list: bool,
    pub(crate) role: Role,
}

/// What is done with a claim where it stands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    /// It is tested for equality with a value of this kind.
    Equal(Kind),
    /// It is compared by order with one.
    Ordered(Kind),
    /// It is turned into a number, so a user whose claim spells none is forbidden.
    Converted,
    /// It is a part of a pattern, in which it must match only itself.
    Pattern(Wildcards),
}

/// What a value is, as far as comparing it goes. SQLite and MySQL convert text that meets a number, so the users "7",
/// "007" and "7x" would be one unless the claim is written to suit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Number,
    Text,
    /// A SQLite column that is meant for text, but turns what looks like a number into one.
    LooseText,
    Json,
    PackedUuid,
    /// A date, a UUID or bytes.
    Other,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Wildcards {
    /// It has the escape character.
    Like(char),
    Glob,
    Regex,
}

/// What the numbers in the changed tree stand for.
struct Changes {
    uses: Vec<ClaimUse>,
    forms: Vec<&'static str>,
}

/// What a template is read against.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) schema: &'a Schema,
    pub(crate) claims: &'a DeclaredClaims,
    pub(crate) dialect: &'a dyn Grammar,
}

impl Template {
    /// One expression over a table.
    pub(super) fn parse(sql: &str, table: &Table, context: Context<'_>) -> Result<Self, String> {
        Ok(Self::read(sql, Some(table), context)?.0)
    }

    /// One `SELECT`. Also gives the names of its columns, which are empty where they have none.
    pub(crate) fn parse_query(sql: &str, context: Context<'_>) -> Result<(Self, Vec<String>), String> {
        let sql = format!("({}\n)", sql.trim_end().trim_end_matches(';'));
        let (mut template, parsed) = Self::read(&sql, None, context)?;
        let Expr::Subquery(query) = parsed else { return Err("it must be one SELECT statement".to_owned()) };
        let columns = Scopes::new(None, context, &[]).columns_of(&query).ok_or("name each of its columns")?;
        template.qualified = template.qualified[1..template.qualified.len() - 1].to_owned();
        Ok((template, columns.into_iter().map(|(name, _)| name).collect()))
    }

    fn read(sql: &str, table: Option<&Table>, context: Context<'_>) -> Result<(Self, Expr), String> {
        let (text, mut parsed) = Text::parse(sql, table.is_some(), context)?;
        qualify::names(&mut parsed, Scopes::new(table, context, &text.claims));
        let (qualified, mut exact) = (text.with_placeholders(&parsed)?, parsed.clone());
        let changes = exact::claims(&mut exact, &text, Scopes::new(table, context, &text.claims))?;
        let claims = text.claims.iter().map(|mention| mention.id).collect();
        Ok((Self { pieces: text.pieces(&exact, &changes)?, qualified, claims }, parsed))
    }

    pub(crate) fn claims(&self) -> impl Iterator<Item = ClaimId> {
        self.claims.iter().copied()
    }
}

impl Wildcards {
    /// The pattern that matches only this text.
    pub(crate) fn escape(self, text: &str) -> String {
        let mut pattern = String::new();
        for letter in text.chars() {
            match self {
                Self::Like(escape) if ['%', '_', escape].contains(&letter) => pattern.extend([escape, letter]),
                Self::Glob if "*?[".contains(letter) => pattern.extend(['[', letter, ']']),
                Self::Regex if letter.is_ascii_punctuation() => pattern.extend(['\\', letter]),
                _ => pattern.push(letter),
            }
        }
        pattern
    }
}
