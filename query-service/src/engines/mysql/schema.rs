//! Reads tables from `information_schema`, by the views that show a role with only `SELECT` all that it needs.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use sqlx::mysql::MySqlRow;
use sqlx::{AssertSqlSafe, MySqlConnection, Row};

use crate::scale::{Scale, TimeKind};
use crate::schema::{Encoding, ForeignKey, SHORT_TEXT_CHARACTERS, Schema, Storage, Table, TableColumn, TableName};
use crate::value::Type;

// Each names one schema, because only then does MariaDB leave the other schemas' files unopened.
const TABLES: &str = "
    SELECT table_name, table_type, table_comment FROM information_schema.tables
    WHERE table_schema = ? AND table_type <> 'SEQUENCE'";

const COLUMNS: &str = "
    SELECT table_name, column_name, data_type, column_type, is_nullable, extra, privileges, column_comment,
        character_set_name, collation_name
    FROM information_schema.columns WHERE table_schema = ? ORDER BY ordinal_position";

const KEYS: &str = "
    SELECT table_name, constraint_name, column_name, referenced_table_schema, referenced_table_name, referenced_column_name
    FROM information_schema.key_column_usage
    WHERE table_schema = ? AND (constraint_name = 'PRIMARY' OR referenced_table_name IS NOT NULL)
    ORDER BY CAST(table_name AS BINARY), constraint_name, ordinal_position";

/// A part that is an expression has no column's name.
const UNIQUE_KEYS: &str = "
    SELECT table_name, index_name, column_name FROM information_schema.statistics WHERE table_schema = ? AND non_unique = 0
    ORDER BY CAST(table_name AS BINARY), index_name <> 'PRIMARY', index_name, seq_in_index";

/// MariaDB's `JSON` is text with a check.
const JSON_CHECKS: &str = "
    SELECT table_name, constraint_name FROM information_schema.check_constraints
    WHERE constraint_schema = ? AND check_clause = concat('json_valid(`', constraint_name, '`)')";

const SERVER: &str = "
    SELECT database(), CAST(@@lower_case_table_names AS CHAR), @@character_set_database, @@collation_database";

const UNICODE_COLLATIONS: &str =
    "SELECT collation_name FROM information_schema.collations WHERE character_set_name = 'utf8mb4'";

/// Also gives the encoding for computed text.
pub(super) async fn read(
    connection: &mut MySqlConnection,
    names: &[String],
    is_mariadb: bool,
) -> Result<(Schema, Arc<Encoding>), sqlx::Error> {
    let [own, case_folding, charset, collation] =
        texts(connection, SERVER, None).await?.pop().ok_or(sqlx::Error::RowNotFound)?;
    let encodings =
        Encodings(texts(connection, UNICODE_COLLATIONS, None).await?.into_iter().map(|[name]| name).collect());

    let mut schema = Schema { tables: Vec::new(), names_ignore_case: case_folding != "0" };
    for name in names {
        let tables = read_tables(connection, name, &encodings, is_mariadb).await?;
        schema.tables.extend(tables.into_iter().map(|table| Table { on_search_path: *name == own, ..table }));
    }
    schema.tables.sort_by(|a, b| a.name.name.cmp(&b.name.name));
    for name in names {
        let parts: Vec<[String; 6]> = texts(connection, KEYS, Some(name)).await?;
        for key in parts.chunk_by(|a, b| a[..2] == b[..2]) {
            add_key(&mut schema, name, key);
        }
        let parts: Vec<[String; 3]> = texts(connection, UNIQUE_KEYS, Some(name)).await?;
        for key in parts.chunk_by(|a, b| a[..2] == b[..2]) {
            let Some(table) = schema.find(Some(name), &key[0][0]).map(|at| &mut schema.tables[at]) else { continue };
            let position = |[.., part]: &[String; 3]| table.columns.iter().position(|column| column.name == *part);
            let columns: Option<_> = key.iter().map(position).collect();
            table.unique_keys.extend(columns);
        }
    }
    let default = encodings.of(charset, collation).unicode_collation.clone();
    Ok((schema, encodings.of("utf8mb4".to_owned(), default)))
}

/// Null is empty text. MySQL marks some of these columns as binary, though they hold UTF-8.
async fn texts<const N: usize>(
    connection: &mut MySqlConnection,
    sql: &'static str,
    schema: Option<&str>,
) -> Result<Vec<[String; N]>, sqlx::Error> {
    let query = schema.into_iter().fold(sqlx::query(AssertSqlSafe(sql)), |query, name| query.bind(name));
    let text =
        |row: &MySqlRow, index| row.try_get_unchecked::<Option<String>, _>(index).ok().flatten().unwrap_or_default();
    Ok(query.fetch_all(connection).await?.iter().map(|row| std::array::from_fn(|index| text(row, index))).collect())
}

async fn read_tables(
    connection: &mut MySqlConnection,
    schema: &str,
    encodings: &Encodings,
    is_mariadb: bool,
) -> Result<Vec<Table>, sqlx::Error> {
    let mut tables = HashMap::new();
    for [name, kind, comment] in texts(connection, TABLES, Some(schema)).await? {
        let is_view = kind.ends_with("VIEW");
        let mut table = Table::named(TableName { schema: Some(schema.to_owned()), name: name.clone() });
        // A view has no comment. The field says "VIEW", or what is wrong with it.
        match is_view {
            true => table.fault = Some(comment).filter(|comment| !matches!(comment.as_str(), "VIEW" | "")),
            false => table.comment = Some(comment).filter(|comment| !comment.is_empty()),
        }
        tables.insert(name, (table, is_view));
    }
    let holding_json: Vec<[String; 2]> =
        if is_mariadb { texts(connection, JSON_CHECKS, Some(schema)).await? } else { Vec::new() };
    for [table, name, mut kind, declared, nullable, extra, privileges, comment, charset, collation] in
        texts(connection, COLUMNS, Some(schema)).await?
    {
        if holding_json.iter().any(|[of, column]| (of, column) == (&table, &name)) {
            kind = "json".to_owned();
        }
        let Some((table, is_view)) = tables.get_mut(&table) else { continue };
        let encoding = (!collation.is_empty() && charset != "binary").then(|| encodings.of(charset, collation));
        let (storage, ty) = classify(&kind, &declared, encoding);
        let scale = match kind.as_str() {
            // It holds up to 838 hours, and serves for both lengths of time and times of day.
            "time" => Some(Scale::Time(TimeKind::Duration)),
            "enum" if ty.is_ok() => Some(Scale::Labels(labels(&declared).into())),
            _ => None,
        };
        table.columns.push(TableColumn {
            scale,
            name,
            ty,
            storage,
            // The length of a view's column is only the server's estimate.
            is_short: !*is_view && declared_length(&declared).is_some_and(|length| length <= SHORT_TEXT_CHARACTERS),
            nullable: nullable == "YES",
            // Only a role with SHOW VIEW could tell which of a view's columns are expressions.
            derived: *is_view || extra.contains("VIRTUAL"),
            granted: privileges.contains("select"),
            comment: Some(comment).filter(|comment| !comment.is_empty()),
        });
    }
    Ok(tables.into_values().map(|(table, _)| table).collect())
}

/// The `n` of `varchar(n)` or `char(n)`.
fn declared_length(declared: &str) -> Option<i32> {
    declared.trim_start_matches("var").strip_prefix("char(")?.strip_suffix(')')?.parse().ok()
}

/// A key with a table or a column that the role cannot see is left out.
fn add_key(schema: &mut Schema, name: &str, parts: &[[String; 6]]) -> Option<()> {
    let [table, _, _, target_schema, target, _] = parts.first()?;
    let positions = |table: usize, field: usize| -> Option<Vec<usize>> {
        let columns = &schema.tables[table].columns;
        parts
            .iter()
            .map(|part| columns.iter().position(|column| column.name.eq_ignore_ascii_case(&part[field])))
            .collect()
    };
    let table = schema.find(Some(name), table)?;
    let own = positions(table, 2)?;
    if target.is_empty() {
        schema.tables[table].primary_key = own;
    } else {
        let target = schema.find(Some(target_schema), target)?;
        let pairs = own.into_iter().zip(positions(target, 5)?).collect();
        schema.tables[table].add_foreign_key(ForeignKey { target, pairs });
    }
    Some(())
}

fn classify(kind: &str, declared: &str, encoding: Option<Arc<Encoding>>) -> (Storage, Result<Type, String>) {
    let left_out = |what: &str| Err(format!("it is {what}; type = \"string\" would read it as text"));
    let whole = if declared.contains("unsigned") { Storage::Unsigned } else { Storage::Integer };
    match (kind, encoding) {
        ("json", encoding) => (encoding.map_or(Storage::Other, Storage::Encoded), left_out("JSON")),
        // A question mark may stand for an emoji, and a wrong list of values would refuse the right one.
        ("enum", Some(encoding)) if declared.contains('?') => (Storage::Labelled(encoding, Vec::new()), Ok(Type::Text)),
        ("enum", Some(encoding)) => (Storage::Labelled(encoding, labels(declared)), Ok(Type::Text)),
        ("set", Some(encoding)) => (Storage::Labelled(encoding, Vec::new()), Ok(Type::Text)),
        (_, Some(encoding)) => (Storage::Encoded(encoding), Ok(Type::Text)),
        ("tinyint", _) if declared.starts_with("tinyint(1)") => (whole, Ok(Type::Boolean)),
        ("bit", _) if declared == "bit(1)" => (Storage::Unsigned, Ok(Type::Boolean)),
        ("bit", _) => {
            (Storage::Unsigned, Err("it is a field of bits; type = \"number\" would read it as one".to_owned()))
        }
        ("bigint", _) if whole == Storage::Unsigned => (whole, Ok(Type::WideInteger)),
        ("tinyint" | "smallint" | "mediumint" | "int" | "bigint", _) => (whole, Ok(Type::Integer)),
        ("year", _) => (Storage::Year, Ok(Type::Integer)),
        ("decimal", _) => (Storage::Decimal, Ok(Type::Decimal)),
        ("float", _) => (Storage::Single, Ok(Type::Float)),
        ("double", _) => (Storage::Double, Ok(Type::Float)),
        ("date", _) => (Storage::Date, Ok(Type::Date)),
        ("datetime" | "timestamp", _) => (Storage::Timestamp, Ok(Type::Instant)),
        ("uuid", _) => (Storage::Uuid, Ok(Type::Text)),
        ("time" | "inet4" | "inet6", _) => (Storage::Other, Ok(Type::Text)),
        ("binary", _) if declared == "binary(16)" => {
            (Storage::PackedUuid, Err("it is binary; type = \"string\" would read it as a UUID".to_owned()))
        }
        _ if kind.ends_with("binary") || kind.ends_with("blob") => (Storage::Bytes, left_out("binary")),
        _ => (Storage::Bytes, Err(format!("it is of the type {kind}; a computed column can read it"))),
    }
}

/// The labels in `enum('a','it''s')`. The server writes `?` for a character that `utf8mb3` lacks.
fn labels(declared: &str) -> Vec<String> {
    let (mut labels, mut letters) = (Vec::new(), declared.chars().peekable());
    while letters.any(|letter| letter == '\'') {
        let mut label = String::new();
        while let Some(letter) = letters.next() {
            label.push(match letter {
                '\'' if letters.next_if_eq(&'\'').is_none() => break,
                '\\' => match letters.next() {
                    Some('n') => '\n',
                    Some('r') => '\r',
                    Some('0') => '\0',
                    escaped => escaped.unwrap_or('\\'),
                },
                plain => plain,
            });
        }
        labels.push(label);
    }
    labels
}

/// The collations of `utf8mb4`.
struct Encodings(HashSet<String>);

impl Encodings {
    fn of(&self, charset: String, collation: String) -> Arc<Encoding> {
        let rules = collation.split_once('_').map_or("bin", |(_, rules)| rules);
        let unicode_collation = match format!("utf8mb4_{rules}") {
            // MariaDB lists its newest collations apart from any character set.
            namesake if self.0.contains(&namesake) || rules.starts_with("uca") => namesake,
            _ if rules.ends_with("_ci") => "utf8mb4_general_ci".to_owned(),
            _ => "utf8mb4_bin".to_owned(),
        };
        Arc::new(Encoding { charset, collation, unicode_collation })
    }
}
