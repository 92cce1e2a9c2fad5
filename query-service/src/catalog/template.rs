//! The operator's SQL, in a `scope` or a computed column, cut up at its `{{placeholders}}`.
//!
//! A template is one expression that stays inside the parentheses put around it, and has no parameters but claims.

use crate::claims::{ClaimId, DeclaredClaims};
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
    Claim {
        id: ClaimId,
        ty: ClaimType,
        /// It is all that stands in an `IN (…)`, so an empty list can be written as an empty set.
        fills_list: bool,
    },
    /// Comes before an `IN` whose list holds a string claim.
    ExactMembership,
}

#[derive(Clone, Copy, PartialEq)]
enum Token<'a> {
    Space,
    Word(&'a str),
    Quoted(&'a str),
    Placeholder(&'a str),
    Other(&'a str),
}

impl Template {
    pub(super) fn parse(sql: &str, claims: &DeclaredClaims, syntax: Syntax) -> Result<Self, String> {
        let tokens = tokenize(sql, syntax)?;
        let solid: Vec<_> = (0..tokens.len()).filter(|position| tokens[*position] != Token::Space).collect();
        if solid.is_empty() {
            return Err("the SQL is empty".to_owned());
        }
        let token = |index: usize| solid.get(index).map(|position| tokens[*position]);
        let is_word = |index: usize, word: &str| matches!(token(index), Some(Token::Word(found)) if found.eq_ignore_ascii_case(word));

        let mut pieces = Vec::new();
        let mut first_piece_of = Vec::new();
        // For each open parenthesis that starts an IN's list, where its `IN` or `NOT IN` begins.
        let mut open: Vec<Option<usize>> = Vec::new();
        let mut exact = Vec::new();
        for (index, position) in solid.iter().copied().enumerate() {
            let before = |steps: usize| index.wrapping_sub(steps);
            first_piece_of.push(pieces.len());
            if index > 0 && tokens[position - 1] == Token::Space {
                pieces.push(Piece::Sql(" ".to_owned()));
            }
            match tokens[position] {
                Token::Other("(") => {
                    let starts_list = is_word(before(1), "in") && !is_word(index + 1, "select");
                    open.push(starts_list.then(|| before(if is_word(before(2), "not") { 2 } else { 1 })));
                }
                Token::Other(")") => drop(open.pop().ok_or("a \")\" has no \"(\"")?),
                _ => {}
            }
            pieces.push(match tokens[position] {
                Token::Space => continue,
                Token::Word(text) | Token::Other(text) => Piece::Sql(text.to_owned()),
                Token::Quoted(name) => Piece::Identifier(name.replace("\"\"", "\"")),
                Token::Placeholder("self") => Piece::Table,
                Token::Placeholder(name) => {
                    let (id, claim) = claims.find(name)?;
                    let list = open.last().copied().flatten();
                    if claim.list && list.is_none() && token(before(1)) != Some(Token::Other("[")) {
                        return Err(format!("{name} is a list, so write it as IN ({{{{{name}}}}})"));
                    }
                    if claim.ty == ClaimType::String {
                        exact.extend(open.iter().flatten().map(|start| first_piece_of[*start]));
                    }
                    let is_alone =
                        (token(before(1)), token(index + 1)) == (Some(Token::Other("(")), Some(Token::Other(")")));
                    Piece::Claim { id, ty: claim.ty, fills_list: list.is_some() && is_alone }
                }
            });
        }
        if !open.is_empty() {
            return Err("a \"(\" has no \")\"".to_owned());
        }
        exact.sort_unstable();
        exact.dedup();
        for position in exact.into_iter().rev() {
            pieces.insert(position, Piece::ExactMembership);
        }
        Ok(Self(pieces))
    }

    pub(crate) fn claims(&self) -> impl Iterator<Item = ClaimId> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Claim { id, .. } => Some(*id),
            _ => None,
        })
    }
}

/// Comments become spaces.
fn tokenize(mut rest: &str, syntax: Syntax) -> Result<Vec<Token<'_>>, String> {
    let mut tokens = Vec::new();
    while let Some(first) = rest.chars().next() {
        let through = |start: usize, end: &str| {
            let found = rest[start..].find(end).map(|position| start + position + end.len());
            found.ok_or_else(|| format!("a {} is never closed", &rest[..start]))
        };
        let is_word = |character: char| character.is_alphanumeric() || matches!(character, '_' | '$');
        let (length, token) = match first {
            _ if first.is_whitespace() => (first.len_utf8(), Token::Space),
            _ if rest.starts_with("--") => (rest.find('\n').unwrap_or(rest.len()), Token::Space),
            _ if rest.starts_with("/*") => (through(2, "*/")?, Token::Space),
            _ if rest.starts_with("{{") => {
                let length = through(2, "}}")?;
                (length, Token::Placeholder(rest[2..length - 2].trim()))
            }
            ';' => return Err("the SQL must be one expression, with no \";\"".to_owned()),
            _ if syntax.parameter_marks.contains(first) => {
                return Err(format!("\"{first}\" starts a parameter; use a {{{{claim}}}} instead"));
            }
            '\'' | '"' | '`' => {
                let escapes = first == '\'' && matches!(tokens.last(), Some(Token::Word("e" | "E")));
                let length = quoted_length(rest, first, escapes).ok_or_else(|| format!("a {first} is never closed"))?;
                let inside = &rest[1..length - 1];
                if holds_placeholder(inside) {
                    return Err("a {{claim}} is a bound value, so it takes no quotes around it".to_owned());
                }
                (length, if first == '"' { Token::Quoted(inside) } else { Token::Other(&rest[..length]) })
            }
            '[' if syntax.brackets_quote => through(1, "]").map(|length| (length, Token::Other(&rest[..length])))?,
            _ if is_word(first) => {
                let length = rest.find(|character| !is_word(character)).unwrap_or(rest.len());
                (length, Token::Word(&rest[..length]))
            }
            _ => (first.len_utf8(), Token::Other(&rest[..first.len_utf8()])),
        };
        tokens.push(token);
        rest = &rest[length..];
    }
    Ok(tokens)
}

fn holds_placeholder(text: &str) -> bool {
    let is_name = |name: &str| name.trim().starts_with(char::is_alphabetic) && !name.contains([',', '{']);
    text.split("{{").skip(1).any(|after| after.split_once("}}").is_some_and(|(name, _)| is_name(name)))
}

/// The length of the quoted text at the start of `text`, with its quotes. A doubled quote stands for one.
fn quoted_length(text: &str, quote: char, backslash_escapes: bool) -> Option<usize> {
    let mut characters = text.char_indices().skip(1).peekable();
    while let Some((position, character)) = characters.next() {
        if character == '\\' && backslash_escapes {
            characters.next();
        } else if character == quote && characters.next_if(|(_, next)| *next == quote).is_none() {
            return Some(position + 1);
        }
    }
    None
}
