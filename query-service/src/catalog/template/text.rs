//! Between the operator's text and the parser's tree.
//!
//! The parser is shown a numbered stand-in for each placeholder and each string. So it need not know of placeholders,
//! and a string comes back byte for byte, whatever the two make of its escapes.

use sqlparser::ast::{Expr, Ident, Value};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token::EOF;

use super::tokens::{Token, tokenize};
use super::{Changes, Context, Piece};
use crate::claims::{ClaimId, ClaimType};
use crate::syntax::Syntax;

pub(super) const SELF: &str = "cortex_self";
const CLAIM: &str = "cortex_claim_";
const FORM: &str = "cortex_form_";

/// The tree is walked by recursion, and a chain of conditions is as deep as it is long.
const MAX_TOKENS: usize = 4000;

pub(super) struct Text {
    /// One for each time that a claim is named.
    pub(super) claims: Vec<ClaimMention>,
    /// The string literals, with their quotes.
    strings: Vec<String>,
    syntax: Syntax,
}

pub(super) struct ClaimMention {
    pub(super) name: String,
    pub(super) id: ClaimId,
    pub(super) ty: ClaimType,
    pub(super) is_list: bool,
}

impl Text {
    pub(super) fn parse(sql: &str, has_table: bool, context: Context<'_>) -> Result<(Self, Expr), String> {
        let syntax = context.dialect.syntax();
        let (mut text, mut shown) = (Self { claims: Vec::new(), strings: Vec::new(), syntax }, String::new());
        let tokens = tokenize(sql, syntax)?;
        match tokens.iter().filter(|token| **token != Token::Space).count() {
            0 => return Err("the SQL is empty".to_owned()),
            1..=MAX_TOKENS => {}
            _ => return Err(format!("the SQL has more than {MAX_TOKENS} words and signs; put some of it in a view")),
        }
        for token in tokens {
            shown += &match token {
                Token::Space => " ".to_owned(),
                Token::Placeholder("self") if has_table => format!(" {SELF}"),
                Token::Placeholder(name) => {
                    let (id, declared) = context.claims.find(name)?;
                    text.claims.push(ClaimMention {
                        name: name.to_owned(),
                        id,
                        ty: declared.ty,
                        is_list: declared.list,
                    });
                    format!(" {CLAIM}{} ", text.claims.len() - 1)
                }
                Token::Quoted(name) => {
                    Ident::with_quote(syntax.identifier_quote, name.replace("\"\"", "\"")).to_string()
                }
                Token::Other(string) if string.starts_with('\'') => {
                    text.strings.push(string.to_owned());
                    format!("'{}'", text.strings.len() - 1)
                }
                Token::Word(word) if word == SELF || word.starts_with(CLAIM) || word.starts_with(FORM) => {
                    return Err(format!("the name {word} is reserved; put it in double quotes"));
                }
                Token::Word(sql) | Token::Other(sql) => sql.to_owned(),
            };
        }
        let parsed = Parser::new(syntax.parser).try_with_sql(&shown).and_then(|mut parser| {
            let parsed = parser.parse_expr()?;
            parser.expect_token(&EOF).map(|_| parsed)
        });
        let parsed = parsed.map_err(|error| text.explain(&error))?;
        Ok((text, parsed))
    }

    fn explain(&self, error: &ParserError) -> String {
        let (ParserError::ParserError(cause) | ParserError::TokenizerError(cause)) = error else {
            return "the SQL is nested too deeply".to_owned();
        };
        // The position is one in the text with stand-ins.
        let cause = cause.split(" at Line").next().unwrap_or(cause).replace("EOF", "the end");
        format!("the SQL cannot be parsed. {}", self.restore(&cause).unwrap_or(cause))
    }

    /// The tree as the operator could have written it.
    pub(super) fn with_placeholders(&self, parsed: &Expr) -> Result<String, String> {
        self.restore(&parsed.to_string())
    }

    fn restore(&self, shown: &str) -> Result<String, String> {
        let restore = |token| match token {
            Token::Space => " ".to_owned(),
            Token::Word(SELF) => "{{self}}".to_owned(),
            Token::Quoted(name) => format!("\"{name}\""),
            Token::Word(sql) | Token::Other(sql) | Token::Placeholder(sql) => {
                match numbered(sql, CLAIM).and_then(|number| self.claims.get(number)) {
                    Some(claim) => format!("{{{{{}}}}}", claim.name),
                    None => self.string(sql).unwrap_or(sql).to_owned(),
                }
            }
        };
        Ok(tokenize(shown, self.syntax)?.into_iter().map(restore).collect())
    }

    pub(super) fn pieces(&self, exact: &Expr, changes: &Changes) -> Result<Vec<Piece>, String> {
        let shown = exact.to_string();
        Ok(self.pieces_of(&mut tokenize(&shown, self.syntax)?.into_iter(), changes, false))
    }

    /// With `is_operand`, it stops after the first pair of parentheses.
    fn pieces_of<'t>(
        &self,
        tokens: &mut dyn Iterator<Item = Token<'t>>,
        changes: &Changes,
        is_operand: bool,
    ) -> Vec<Piece> {
        let (mut pieces, mut depth) = (Vec::new(), 0);
        while let Some(token) = tokens.next() {
            pieces.push(match token {
                Token::Space if is_operand && depth == 0 => continue,
                Token::Space => Piece::Sql(" ".to_owned()),
                Token::Word(SELF) => Piece::Table,
                Token::Quoted(name) => Piece::Identifier(name.replace("\"\"", "\"")),
                Token::Word(sql) | Token::Other(sql) | Token::Placeholder(sql) => {
                    match (numbered(sql, CLAIM), numbered(sql, FORM)) {
                        (Some(claim), _) => Piece::Claim(changes.uses[claim]),
                        (_, Some(form)) => Piece::Form(changes.forms[form], self.pieces_of(tokens, changes, true)),
                        _ => Piece::Sql(self.string(sql).unwrap_or(sql).to_owned()),
                    }
                }
            });
            depth += i32::from(token == Token::Other("(")) - i32::from(token == Token::Other(")"));
            if is_operand && depth == 0 {
                break;
            }
        }
        pieces
    }

    /// The one character that a string literal holds.
    pub(super) fn character(&self, literal: &Expr) -> Option<char> {
        let Expr::Value(literal) = literal else { return None };
        let (Value::SingleQuotedString(number) | Value::EscapedStringLiteral(number)) = &literal.value else {
            return None;
        };
        let string = self.strings.get(number.parse::<usize>().ok()?)?;
        match &string[1..string.len() - 1] {
            "\\\\" => Some('\\'),
            inside => inside.parse().ok(),
        }
    }

    fn string(&self, stand_in: &str) -> Option<&str> {
        self.strings.get(numbered(stand_in.strip_suffix('\'')?, "'")?).map(String::as_str)
    }
}

/// The number of the mention that this is.
pub(super) fn as_claim(expr: &Expr) -> Option<usize> {
    match expr {
        Expr::Identifier(Ident { value, quote_style: None, .. }) => numbered(value, CLAIM),
        Expr::Nested(inner) => as_claim(inner),
        _ => None,
    }
}

/// Puts the form of this number around an operand.
pub(super) fn wrap(operand: &mut Expr, form: usize) {
    let inside = match std::mem::replace(operand, Expr::value(Value::Null)) {
        enclosed @ (Expr::Nested(_) | Expr::Tuple(_)) => enclosed,
        bare => Expr::Nested(Box::new(bare)),
    };
    *operand = Expr::Prefixed { prefix: Ident::new(format!("{FORM}{form}")), value: Box::new(inside) };
}

fn numbered(word: &str, prefix: &str) -> Option<usize> {
    word.strip_prefix(prefix)?.parse().ok()
}
