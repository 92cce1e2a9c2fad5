//! What the database says about its tables, in terms that every engine shares.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::scale::Scale;
use crate::value::Type;

#[derive(Deserialize, Serialize)]
pub(crate) struct Schema {
    /// In order of name, so that derived names do not depend on the engine.
    pub(crate) tables: Vec<Table>,
    pub(crate) names_ignore_case: bool,
}

/// A table or a view.
#[derive(Deserialize, Serialize)]
pub(crate) struct Table {
    pub(crate) name: TableName,
    /// Whether its bare name finds it.
    pub(crate) on_search_path: bool,
    pub(crate) comment: Option<String>,
    pub(crate) columns: Vec<TableColumn>,
    /// Positions in `columns`, as are all keys here.
    pub(crate) primary_key: Vec<usize>,
    /// The sets of columns in which no two rows compare as equal, the primary key among them.
    pub(crate) unique_keys: Vec<Vec<usize>>,
    pub(crate) foreign_keys: Vec<ForeignKey>,
    /// Why its columns could not be listed.
    pub(crate) fault: Option<String>,
    pub(crate) is_partition: bool,
    pub(crate) row_security: RowSecurity,
}

/// How PostgreSQL's policies apply when our role reads a table or a view.
#[derive(Deserialize, Serialize)]
pub(crate) struct RowSecurity {
    /// All that it reads, or why the policies would not restrict its rows.
    pub(crate) guards: Result<Vec<Guard>, String>,
    /// The tables without policies, and the functions, from which a view also takes rows.
    pub(crate) unguarded: Vec<TableName>,
    /// The settings that the policies name outright.
    pub(crate) settings: Vec<String>,
}

/// A table or a view, with the state in which it was found to keep to the policies.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Guard {
    pub(crate) name: TableName,
    pub(crate) state: String,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct TableName {
    pub(crate) schema: Option<String>,
    pub(crate) name: String,
}

/// A row with the most keys that a query may have is still narrow if each is a text of this length.
pub(crate) const SHORT_TEXT_CHARACTERS: i32 = 512;

#[derive(Deserialize, Serialize)]
pub(crate) struct TableColumn {
    pub(crate) name: String,
    /// Its type in the language, or why it is left out unless the configuration gives it one.
    pub(crate) ty: Result<Type, String>,
    pub(crate) storage: Storage,
    pub(crate) scale: Option<Scale>,
    /// The database holds its text to [`SHORT_TEXT_CHARACTERS`] or fewer.
    pub(crate) is_short: bool,
    pub(crate) nullable: bool,
    /// The database works it out on each read, as for an expression in a view, so reading it can fail.
    pub(crate) derived: bool,
    pub(crate) granted: bool,
    pub(crate) comment: Option<String>,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct ForeignKey {
    /// A position in `Schema::tables`.
    pub(crate) target: usize,
    /// Each referring column with the column that it refers to.
    pub(crate) pairs: Vec<(usize, usize)>,
}

/// How the database holds a column. A dialect decides from this how to read it and how to reach its index.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) enum Storage {
    Integer,
    /// Arithmetic on it fails below zero, until it is converted.
    Unsigned,
    /// It takes a number below 100 that it is compared with for a year of two digits.
    Year,
    Decimal,
    /// PostgreSQL's with a stated precision, which can hold no infinity.
    BoundedDecimal,
    Single,
    Double,
    Money,
    Boolean,
    Text,
    PaddedText,
    /// Text whose own type ignores case.
    CaselessText(NamedType),
    /// Text in a character set of its own.
    Encoded(Arc<Encoding>),
    /// An enum or a set, which compares as such text but sorts by position. It has the enum's labels.
    Labelled(Arc<Encoding>, Vec<String>),
    Bytes,
    /// Sixteen bytes.
    PackedUuid,
    Uuid,
    /// An IP address, whose cast to text would add a mask.
    Address,
    Enum(NamedType),
    Date,
    Timestamp,
    TimestampWithZone,
    /// Any other type that can be read as text.
    Other,
    /// Any cell may hold any type.
    Loose(Affinity, Collation),
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct NamedType {
    /// Absent when the connection's role may not name the type.
    pub(crate) name: Option<TableName>,
    pub(crate) labels: Vec<String>,
}

/// A MySQL column's character set and collation.
#[derive(Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Encoding {
    pub(crate) charset: String,
    pub(crate) collation: String,
    /// The collation of `utf8mb4` that is most like it.
    pub(crate) unicode_collation: String,
}

/// What SQLite converts a value to as it stores or compares it: <https://sqlite.org/datatype3.html#affinity>.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) enum Affinity {
    Numeric,
    Text,
    None,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) enum Collation {
    Binary,
    NoCase,
    RightTrim,
    /// The application's own, which we lack. The text compares as bytes.
    Unknown,
}

impl Schema {
    pub(crate) fn find(&self, schema: Option<&str>, name: &str) -> Option<usize> {
        let same = |a: &str, b: &str| if self.names_ignore_case { a.eq_ignore_ascii_case(b) } else { a == b };
        self.tables.iter().position(|table| {
            same(&table.name.name, name)
                && schema
                    .map_or(table.on_search_path, |schema| same(table.name.schema.as_deref().unwrap_or("main"), schema))
        })
    }
}

impl Table {
    pub(crate) fn named(name: TableName) -> Self {
        let (columns, primary_key, unique_keys, foreign_keys) = Default::default();
        let guards = Err("only PostgreSQL has row-level security; write a scope".to_owned());
        let row_security = RowSecurity { guards, unguarded: Vec::new(), settings: Vec::new() };
        Self {
            name,
            on_search_path: true,
            comment: None,
            columns,
            primary_key,
            unique_keys,
            foreign_keys,
            fault: None,
            is_partition: false,
            row_security,
        }
    }

    /// Keeps the keys in the order of their columns, and drops one that is declared twice.
    pub(crate) fn add_foreign_key(&mut self, key: ForeignKey) {
        let repeats = |known: &ForeignKey| {
            (known.target, known.pairs.len()) == (key.target, key.pairs.len())
                && key.pairs.iter().all(|pair| known.pairs.contains(pair))
        };
        if !self.foreign_keys.iter().any(repeats) {
            let position = self.foreign_keys.partition_point(|known| known.pairs <= key.pairs);
            self.foreign_keys.insert(position, key);
        }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.schema {
            Some(schema) => write!(out, "{schema}.{}", self.name),
            None => out.write_str(&self.name),
        }
    }
}
