//! Cuts the operator's SQL into tokens as the database would, just finely enough to tell code from quotes and comments.

use crate::syntax::Syntax;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Token<'a> {
    Space,
    Word(&'a str),
    Quoted(&'a str),
    Placeholder(&'a str),
    Other(&'a str),
}

/// Comments become spaces.
pub(super) fn tokenize(mut rest: &str, syntax: Syntax) -> Result<Vec<Token<'_>>, String> {
    let mut tokens = Vec::new();
    while let Some(first) = rest.chars().next() {
        let through = |start: usize, end: &str| {
            let found = rest[start..].find(end).map(|position| start + position + end.len());
            found.ok_or_else(|| format!("a {} is never closed", &rest[..start]))
        };
        let is_word = |character: char| character.is_alphanumeric() || matches!(character, '_' | '$');
        let (length, token) = match first {
            _ if first.is_whitespace() => (first.len_utf8(), Token::Space),
            _ if starts_line_comment(rest, syntax) => (rest.find('\n').unwrap_or(rest.len()), Token::Space),
            _ if rest.starts_with("/*") => (through(2, "*/")?, Token::Space),
            _ if rest.starts_with("{{") => {
                let length = through(2, "}}")?;
                (length, Token::Placeholder(rest[2..length - 2].trim()))
            }
            ';' => return Err("the SQL must have no \";\"".to_owned()),
            _ if syntax.parameter_marks.contains(first) => {
                return Err(format!("\"{first}\" starts a parameter; use a {{{{claim}}}} instead"));
            }
            '\'' | '"' | '`' => {
                let escapes = first == '\''
                    && (syntax.backslashes_escape || matches!(tokens.last(), Some(Token::Word("e" | "E"))));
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

fn starts_line_comment(text: &str, syntax: Syntax) -> bool {
    match text.strip_prefix("--") {
        Some(after) => !syntax.hash_comments || after.chars().next().is_none_or(char::is_whitespace),
        None => syntax.hash_comments && text.starts_with('#'),
    }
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
