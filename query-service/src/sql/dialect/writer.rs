//! The only place where SQL text is put together.
//!
//! What goes in is static text, an escaped identifier, a number of our own, the operator's template, or a parameter.

use std::fmt::Write;

use cortex_host_config::claims::plain_integer;

use super::Dialect;
use crate::catalog::{ClaimUse, Piece, Role, Template};
use crate::claims::{ClaimValue, Claims};
use crate::expr::Slot;
use crate::schema::TableName;
use crate::sql::statement::Statement;
use crate::value::Value;

/// Under the 16 MiB that MariaDB takes by default. Some forms repeat an argument, so nesting them multiplies the text.
pub(crate) const MAX_STATEMENT_BYTES: usize = 15 << 20;

pub(crate) struct Writer<'a> {
    pub(crate) dialect: &'a dyn Dialect,
    /// A statement that reads no dataset has none.
    claims: Option<&'a Claims<'a>>,
    statement: Statement,
    aliases: usize,
}

/// Something that can write itself.
pub(crate) trait Sql {
    fn write(&self, sql: &mut Writer<'_>);
}

/// A name from the database's schema.
pub(crate) struct Identifier<'a>(pub(crate) &'a str);

/// A name that the statement gives to a table or a subquery.
#[derive(Clone, Copy)]
pub(crate) struct Alias(usize);

/// Writes whatever the function does.
pub(crate) struct SqlFn<F: Fn(&mut Writer<'_>)>(pub(crate) F);

impl<'a> Writer<'a> {
    pub(crate) fn new(dialect: &'a dyn Dialect, claims: Option<&'a Claims<'a>>) -> Self {
        Self { dialect, claims, statement: Statement::of(String::with_capacity(1024)), aliases: 0 }
    }

    pub(crate) fn finish(self) -> Statement {
        self.statement
    }

    pub(crate) fn put(&mut self, part: impl Sql) -> &mut Self {
        part.write(self);
        self
    }

    /// Writes `form` with each `@0`, `@1`, … replaced by that argument. Past the limit it writes nothing.
    pub(crate) fn fill(&mut self, form: &'static str, arguments: &[&dyn Sql]) -> &mut Self {
        if self.statement.text.len() > MAX_STATEMENT_BYTES {
            return self;
        }
        let mut parts = form.split('@');
        self.put(parts.next().unwrap_or_default());
        for part in parts {
            arguments[usize::from(part.as_bytes()[0] - b'0')].write(self);
            self.put(&part[1..]);
        }
        self
    }

    pub(crate) fn list<T: Sql>(&mut self, separator: &'static str, parts: impl IntoIterator<Item = T>) -> &mut Self {
        for (index, part) in parts.into_iter().enumerate() {
            self.put(if index == 0 { "" } else { separator }).put(part);
        }
        self
    }

    /// Notes that the engine cannot write this, so that the statement is refused.
    pub(crate) fn unsupported(&mut self, what: String) {
        self.statement.unsupported.get_or_insert(what);
    }

    pub(crate) fn new_alias(&mut self) -> Alias {
        self.aliases += 1;
        Alias(self.aliases)
    }

    /// The operator's SQL in parentheses, with `{{self}}` as `table`.
    pub(crate) fn template(&mut self, template: &Template, table: Alias) -> &mut Self {
        self.put("(").pieces(&template.pieces, table).put(")")
    }

    pub(crate) fn pieces(&mut self, pieces: &[Piece], table: Alias) -> &mut Self {
        for piece in pieces {
            match piece {
                Piece::Sql(text) => self.statement.text.push_str(text),
                Piece::Identifier(name) => Identifier(name).write(self),
                Piece::Table => table.write(self),
                Piece::Form(form, inside) => _ = self.fill(form, &[&SqlFn(|sql| _ = sql.pieces(inside, table))]),
                Piece::Claim(claim) => self.claim(*claim),
            }
        }
        self
    }

    fn claim(&mut self, claim: ClaimUse) {
        let null = self.dialect.null(claim.ty);
        let entry = |sql: &mut Writer<'_>, value: &ClaimValue| {
            if claim.role == Role::Converted && plain_integer(&value.to_string()).is_none() {
                sql.statement.unconvertible = Some(claim.id);
            }
            let value = match (claim.role, value) {
                (Role::Pattern(wildcards), ClaimValue::Text(text)) => Value::Text(wildcards.escape(text)),
                _ => value.into(),
            };
            sql.dialect.write_claim(sql, &value, claim.role);
        };
        match self.claims.and_then(|all| all.get(claim.id)) {
            // An empty set, unlike a null, also makes NOT IN hold.
            Some([]) if claim.fills_list => self.fill(self.dialect.empty_set(), &[&null]),
            None | Some([]) => self.put(null),
            Some(values) => self.list(", ", values.iter().map(|value| SqlFn(move |sql| entry(sql, value)))),
        };
    }
}

impl Sql for &'static str {
    fn write(&self, sql: &mut Writer<'_>) {
        sql.statement.text.push_str(self);
    }
}

impl Sql for usize {
    fn write(&self, sql: &mut Writer<'_>) {
        let _ = write!(sql.statement.text, "{self}");
    }
}

/// Numbers of our own, between commas.
impl Sql for &'static [i64] {
    fn write(&self, sql: &mut Writer<'_>) {
        for (index, number) in self.iter().enumerate() {
            let _ = write!(sql.statement.text, "{}{number}", if index == 0 { "" } else { "," });
        }
    }
}

impl Sql for Identifier<'_> {
    fn write(&self, sql: &mut Writer<'_>) {
        let quote = sql.dialect.syntax().identifier_quote;
        let text = &mut sql.statement.text;
        text.push(quote);
        for character in self.0.chars() {
            text.extend(std::iter::repeat_n(character, if character == quote { 2 } else { 1 }));
        }
        text.push(quote);
    }
}

impl Sql for Value {
    fn write(&self, sql: &mut Writer<'_>) {
        sql.statement.parameters.push(self.clone());
        let number = sql.statement.parameters.len();
        let places = if let Self::Decimal(decimal) = self { decimal.fractional_digit_count().max(0) } else { 0 };
        sql.fill(sql.dialect.placeholder(self), &[&number, &(places as usize)]);
    }
}

impl Sql for TableName {
    fn write(&self, sql: &mut Writer<'_>) {
        sql.list(".", self.schema.iter().chain([&self.name]).map(|name| Identifier(name)));
    }
}

impl Sql for Alias {
    fn write(&self, sql: &mut Writer<'_>) {
        // The underscore keeps it apart from the short aliases that an operator's subquery is likely to use.
        sql.put("t_").put(self.0);
    }
}

impl Sql for Slot {
    fn write(&self, sql: &mut Writer<'_>) {
        sql.put("c").put(self.0);
    }
}

impl<F: Fn(&mut Writer<'_>)> Sql for SqlFn<F> {
    fn write(&self, sql: &mut Writer<'_>) {
        self.0(sql);
    }
}

impl<T: Sql> Sql for &T {
    fn write(&self, sql: &mut Writer<'_>) {
        T::write(self, sql);
    }
}
