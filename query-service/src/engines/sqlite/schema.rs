//! Reads tables through SQLite's pragmas. A column's declared type decides its type in the language.

use sqlx::{AssertSqlSafe, Column, Executor, SqlSafeStr, SqliteConnection, Statement};

use super::dialect::Sqlite;
use crate::scale::{Scale, TimeKind};
use crate::schema::{Affinity, Collation, ForeignKey, Schema, Storage, Table, TableColumn, TableName};
use crate::sql::{Identifier, Writer};
use crate::value::Type;

const TABLES: &str = "
    SELECT name, type = 'view', sql LIKE '%COLLATE%' FROM sqlite_schema
    WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\\_%' ESCAPE '\\' ORDER BY name";

/// `hidden` is 1 for a virtual table's own columns, and 2 for a generated column that is not stored.
const COLUMNS: &str =
    "SELECT name, type, \"notnull\", pk, hidden = 2 FROM pragma_table_xinfo(?) WHERE hidden <> 1 ORDER BY cid";

/// A primary key with no index of its own is the row id.
const KEY_IS_ROW_ID: &str = "SELECT NOT EXISTS (SELECT 1 FROM pragma_index_list(?) WHERE origin = 'pk')";

/// A part that is an expression has no name.
const UNIQUE_KEYS: &str = "
    SELECT list.name, part.name, upper(part.coll) FROM pragma_index_list(?) AS list, pragma_index_xinfo(list.name) AS part
    WHERE list.\"unique\" AND NOT list.partial AND part.key ORDER BY list.origin <> 'pk', list.name, part.seqno";

const FOREIGN_KEYS: &str = "SELECT id, \"table\", \"from\", \"to\" FROM pragma_foreign_key_list(?) ORDER BY id, seq";

/// No pragma gives a column's collation. A union takes it from its first part, so the count of survivors tells.
const COLLATION_PROBE: &str = "
    SELECT count(*) FROM (
        SELECT @1 FROM @0 WHERE 0
        UNION SELECT 'a' UNION SELECT 'A' UNION SELECT 'b' UNION SELECT 'b ' UNION SELECT 'b  ')";

pub(super) async fn read(connection: &mut SqliteConnection) -> Result<Schema, sqlx::Error> {
    let found: Vec<(String, bool, bool)> = sqlx::query_as(TABLES).fetch_all(&mut *connection).await?;
    let mut schema = Schema { tables: Vec::new(), names_ignore_case: true };
    for (name, is_view, names_a_collation) in found {
        let mut table = Table::named(TableName { schema: None, name });
        // A view over a dropped table, or a virtual table whose module we lack, must not stop the others.
        if let Err(error) = read_columns(connection, &mut table, is_view, is_view || names_a_collation).await {
            table.fault = Some(error.to_string());
        }
        schema.tables.push(table);
    }
    for position in 0..schema.tables.len() {
        let name = &schema.tables[position].name.name;
        let pairs: Vec<KeyPart> = sqlx::query_as(FOREIGN_KEYS).bind(name).fetch_all(&mut *connection).await?;
        for parts in pairs.chunk_by(|a, b| a.0 == b.0) {
            if let Some(key) = foreign_key(&schema, &schema.tables[position], parts) {
                schema.tables[position].add_foreign_key(key);
            }
        }
    }
    Ok(schema)
}

async fn read_columns(
    connection: &mut SqliteConnection,
    table: &mut Table,
    is_view: bool,
    may_have_collations: bool,
) -> Result<(), sqlx::Error> {
    let name = &table.name.name;
    let found: Vec<(String, String, bool, i64, bool)> =
        sqlx::query_as(COLUMNS).bind(name).fetch_all(&mut *connection).await?;
    let key_is_row_id: bool = sqlx::query_scalar(KEY_IS_ROW_ID).bind(name).fetch_one(&mut *connection).await?;
    let mut primary_key: Vec<_> = (0..found.len()).filter(|position| found[*position].3 > 0).collect();
    primary_key.sort_by_key(|position| found[*position].3);
    table.primary_key = primary_key;

    for (name, declared, not_null, key_position, generated) in found {
        let declared = declared.to_ascii_uppercase();
        let about_column = |form| {
            let mut sql = Writer::new(&Sqlite, None);
            sql.fill(form, &[&table.name, &Identifier(&name)]);
            AssertSqlSafe(sql.finish().text)
        };
        let mut collation = Collation::Binary;
        if may_have_collations {
            collation = match sqlx::query_scalar(about_column(COLLATION_PROBE)).fetch_one(&mut *connection).await {
                Ok(4_i64) => Collation::NoCase,
                Ok(3) => Collation::RightTrim,
                Ok(_) => Collation::Binary,
                Err(_) => Collation::Unknown,
            };
        }
        let is_expression = is_view && {
            let prepared = connection.prepare(about_column("SELECT @1 FROM @0").into_sql_str()).await?;
            prepared.columns().iter().all(|column| column.origin().table_column().is_none())
        };
        let is_row_id = key_position > 0 && key_is_row_id && declared == "INTEGER";
        table.columns.push(TableColumn {
            name,
            ty: language_type(&declared),
            scale: scale(&declared),
            storage: if is_row_id { Storage::Integer } else { Storage::Loose(affinity(&declared), collation) },
            nullable: !(not_null || is_row_id),
            // SQLite does not enforce a declared length.
            is_short: false,
            derived: generated || is_expression,
            granted: true,
            comment: None,
        });
    }
    read_unique_keys(connection, table).await
}

async fn read_unique_keys(connection: &mut SqliteConnection, table: &mut Table) -> Result<(), sqlx::Error> {
    let row_id = table.columns.iter().position(|column| column.storage == Storage::Integer);
    table.unique_keys.extend(row_id.map(|column| vec![column]));
    let parts: Vec<(String, Option<String>, String)> =
        sqlx::query_as(UNIQUE_KEYS).bind(&table.name.name).fetch_all(connection).await?;
    for key in parts.chunk_by(|a, b| a.0 == b.0) {
        // An index may tell apart what its column takes for equal.
        let position = |(_, name, collation): &(String, Option<String>, String)| {
            let position = table.columns.iter().position(|column| Some(&column.name) == name.as_ref())?;
            match table.columns[position].storage {
                Storage::Loose(_, Collation::NoCase) if collation != "NOCASE" => None,
                Storage::Loose(_, Collation::RightTrim) if collation != "RTRIM" => None,
                _ => Some(position),
            }
        };
        let columns: Option<_> = key.iter().map(position).collect();
        table.unique_keys.extend(columns);
    }
    Ok(())
}

fn scale(declared: &str) -> Option<Scale> {
    Some(Scale::Time(match declared.split([' ', '(']).next()? {
        "INTERVAL" => TimeKind::Duration,
        "TIME" => TimeKind::TimeOfDay,
        "TIMETZ" => TimeKind::TimeOfDayWithOffset,
        _ => return None,
    }))
}

/// The key's number, the table referred to, and one pair of columns. No referred column means the primary key's.
type KeyPart = (i64, String, String, Option<String>);

/// SQLite accepts a key to a table or a column that does not exist. Such a key is `None`.
fn foreign_key(schema: &Schema, table: &Table, parts: &[KeyPart]) -> Option<ForeignKey> {
    let target = schema.find(None, &parts.first()?.1)?;
    let position =
        |table: &Table, name: &str| table.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name));
    let referred = &schema.tables[target];
    let pair = |(index, (_, _, from, to)): (usize, &KeyPart)| {
        let to = match to {
            Some(name) => position(referred, name)?,
            None => *referred.primary_key.get(index).filter(|_| referred.primary_key.len() == parts.len())?,
        };
        Some((position(table, from)?, to))
    };
    Some(ForeignKey { target, pairs: parts.iter().enumerate().map(pair).collect::<Option<_>>()? })
}

fn language_type(declared: &str) -> Result<Type, String> {
    let has = |parts: &[&str]| parts.iter().any(|part| declared.contains(part));
    match declared {
        "" | "ANY" => Err("it has no declared type; give it one with type = …".to_owned()),
        _ if has(&["BLOB", "BINARY", "BYTEA"]) => Err("it is binary".to_owned()),
        _ if has(&["JSON"]) => Err("it is JSON; type = \"string\" would read it as text".to_owned()),
        _ if has(&["BOOL"]) || declared == "BIT" => Ok(Type::Boolean),
        _ if has(&["DATETIME", "TIMESTAMP"]) => Ok(Type::Instant),
        _ if has(&["DATE"]) => Ok(Type::Date),
        _ if has(&["INT"]) && !has(&["POINT", "INTERVAL"]) => Ok(Type::Integer),
        _ if has(&["REAL", "FLOA", "DOUB"]) => Ok(Type::Float),
        _ if has(&["DEC", "NUMERIC", "NUMBER", "MONEY"]) || declared == "NUM" => Ok(Type::Decimal),
        _ => Ok(Type::Text),
    }
}

fn affinity(declared: &str) -> Affinity {
    let has = |parts: &[&str]| parts.iter().any(|part| declared.contains(part));
    match declared {
        _ if has(&["INT"]) => Affinity::Numeric,
        _ if has(&["CHAR", "CLOB", "TEXT"]) => Affinity::Text,
        _ if has(&["BLOB"]) || matches!(declared, "" | "ANY") => Affinity::None,
        _ => Affinity::Numeric,
    }
}
