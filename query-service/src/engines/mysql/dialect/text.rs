//! Text in MySQL, where a statement fails if two collations meet, or if a literal does not fit a column's character set.
//!
//! A column is tested in its own collation when the literals fit. Anything else is converted to `utf8mb4`, and is given
//! the collation there that is most like that of the first column it is made from.

use super::MySql;
use crate::catalog::Column;
use crate::expr::{Expr, Test};
use crate::schema::{Encoding, Storage};
use crate::sql::dialect::{Identifier, Sql, SqlFn, Writer, write_test};
use crate::value::Value;

pub(super) const AS_UNICODE: &str = "CONVERT(@0 USING utf8mb4)";

impl MySql {
    pub(super) fn write_unicode(&self, sql: &mut Writer<'_>, text: &dyn Sql, like: Option<&Column>) {
        let collation = like.and_then(encoding).map_or(self.exact_collation(), |own| &own.unicode_collation);
        sql.fill("(CONVERT(@0 USING utf8mb4) COLLATE @1)", &[text, &Identifier(collation)]);
    }

    pub(super) fn write_text_test(&self, sql: &mut Writer<'_>, subject: &Expr<'_>, test: &Test) {
        if !subject.column().is_some_and(|column| write_in_own_collation(sql, subject, column, test)) {
            let subject = SqlFn(|sql| self.write_unicode(sql, subject, subject.made_from()));
            write_test(sql, subject, test, |sql, value| value.write(sql));
        }
    }
}

/// False, having written nothing, if a literal might not fit.
pub(super) fn write_in_own_collation(sql: &mut Writer<'_>, subject: impl Sql, column: &Column, test: &Test) -> bool {
    let holds_all = |own: &&Encoding| {
        test.values().iter().all(|value| matches!(value, Value::Text(text) if fits(text, &own.charset)))
    };
    let Some(own) = encoding(column).filter(holds_all) else { return false };
    // It is named because a view's column that is made from literals gives way to no other literal.
    write_test(sql, subject, test, |sql, value| {
        sql.fill("CONVERT(@0 USING @1) COLLATE @2", &[value, &Identifier(&own.charset), &Identifier(&own.collation)]);
    });
    true
}

fn encoding(column: &Column) -> Option<&Encoding> {
    match &column.storage {
        Storage::Encoded(encoding) | Storage::Labelled(encoding, _) => Some(encoding),
        _ => None,
    }
}

fn fits(text: &str, charset: &str) -> bool {
    text.chars().all(|character| match charset {
        "utf8mb4" | "utf16" | "utf16le" | "utf32" => true,
        "utf8mb3" | "utf8" | "ucs2" => character <= '\u{ffff}',
        "latin1" => matches!(character, '\0'..='\u{7f}' | '\u{a0}'..='\u{ff}'),
        "swe7" => character.is_ascii_alphanumeric(),
        _ => character.is_ascii(),
    })
}
