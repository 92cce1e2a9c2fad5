//! The two databases that the store can be in, and the SQL that differs between them.

use std::path::PathBuf;

#[derive(Clone)]
pub(crate) enum Engine {
    Sqlite(PathBuf),
    Postgres,
}

impl Engine {
    /// A table with a `value` for each entry of the JSON list in `$1`. It keeps a batch of any size to one statement.
    pub(crate) fn entries_of_list(&self) -> &'static str {
        match self {
            Self::Sqlite(_) => "jsonb_each($1)",
            Self::Postgres => "jsonb_array_elements(CAST($1 AS jsonb))",
        }
    }

    pub(crate) fn serial_key(&self) -> &'static str {
        match self {
            Self::Sqlite(_) => "INTEGER PRIMARY KEY",
            Self::Postgres => "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
        }
    }
}
