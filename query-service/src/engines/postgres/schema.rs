//! Reads tables from `pg_catalog`. `information_schema` hides foreign keys from a role that may only read.

use std::collections::HashMap;

use sqlx::postgres::PgRow;
use sqlx::{AssertSqlSafe, Executor, PgConnection, Row, SqlSafeStr, Statement};

use super::dialect::Postgres;
use crate::scale::{Scale, TimeKind};
use crate::schema::{ForeignKey, NamedType, SHORT_TEXT_CHARACTERS, Schema, Storage, Table, TableColumn, TableName};
use crate::value::Type;

/// Objects from 16384 on are the users' own. A table's `xmin` would also change when it is truncated or rewritten.
pub(super) const VERSION: &str = "
    WITH own AS (SELECT * FROM pg_class WHERE oid >= 16384 AND relkind IN ('r', 'p', 'v', 'm', 'f') AND relpersistence <> 't')
    SELECT sum(hashtextextended(fact COLLATE \"C\", 0))::text FROM (
        SELECT (oid, relname, relnamespace, relowner, relacl, relrowsecurity, relforcerowsecurity, reloptions,
            relhassubclass)::text FROM own
        UNION ALL SELECT (indexrelid, indisvalid)::text FROM pg_index JOIN own ON own.oid = indrelid WHERE indisunique
        UNION ALL SELECT (attrelid, attnum, a.xmin)::text FROM pg_attribute a JOIN own ON own.oid = attrelid WHERE attnum > 0
        UNION ALL SELECT c.oid::text FROM pg_constraint c JOIN own ON own.oid = conrelid WHERE contype IN ('p', 'f')
        UNION ALL SELECT (r.oid, r.xmin)::text FROM pg_rewrite r JOIN own ON own.oid = ev_class
        UNION ALL SELECT (objoid, objsubid, description)::text FROM pg_description WHERE objoid >= 16384
        UNION ALL SELECT (oid, xmin)::text FROM pg_proc WHERE oid >= 16384
        UNION ALL SELECT (e.oid, enumlabel, enumsortorder, typname, typnamespace)::text FROM pg_enum e JOIN pg_type t ON t.oid = enumtypid
        UNION ALL SELECT (nspname, nspacl)::text FROM pg_namespace WHERE nspname !~ '^pg_'
        UNION ALL SELECT (oid, rolsuper, rolbypassrls)::text FROM pg_roles WHERE pg_has_role(oid, 'USAGE')
    ) AS facts (fact)";

const TABLES: &str = "
    SELECT c.oid::int8, n.nspname::text, c.relname::text, pg_table_is_visible(c.oid), obj_description(c.oid, 'pg_class'),
        c.relispartition
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname <> 'information_schema' AND n.nspname !~ '^pg_'
    ORDER BY c.relname, n.nspname";

const COLUMNS: &str = "
    WITH RECURSIVE resolved (oid, base) AS (
        SELECT oid, oid FROM pg_type WHERE typtype <> 'd'
        UNION ALL
        SELECT d.oid, resolved.base FROM pg_type d JOIN resolved ON resolved.oid = d.typbasetype
    )
    SELECT a.attrelid::int8 AS relation, a.attnum AS number, a.attname::text AS name, NOT a.attnotnull AS nullable,
        t.typname::text AS type_name, t.typtype = 'e' AS is_enum, t.typcategory = 'A' AS is_array,
        tn.nspname::text AS type_schema, has_schema_privilege(tn.oid, 'USAGE') AS may_name_type,
        ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder) AS labels,
        a.attgenerated = 'v' OR c.relkind = 'v' AS derived,
        has_column_privilege(c.oid, a.attnum, 'SELECT') AND has_schema_privilege(c.relnamespace, 'USAGE') AS granted,
        a.atttypmod >= 0 AS has_precision, d.description AS comment,
        CASE WHEN t.typname IN ('varchar', 'bpchar') AND a.atttypmod >= 4 THEN a.atttypmod - 4 END AS length
    FROM pg_attribute a
    JOIN pg_class c ON c.oid = a.attrelid
    JOIN resolved ON resolved.oid = a.atttypid
    JOIN pg_type t ON t.oid = resolved.base
    JOIN pg_namespace tn ON tn.oid = t.typnamespace
    LEFT JOIN pg_description d ON (d.objoid, d.classoid, d.objsubid) = (c.oid, 'pg_class'::regclass::oid, a.attnum::int4)
    WHERE a.attrelid = ANY ($1::int8[]::oid[]) AND a.attnum > 0 AND NOT a.attisdropped
    ORDER BY a.attrelid, a.attnum";

const VIEWS: &str =
    "SELECT oid::int8, pg_get_viewdef(oid) FROM pg_class WHERE relkind = 'v' AND oid = ANY ($1::int8[]::oid[])";

/// Partitions have copies of their parent's keys, which are left out.
const KEYS: &str = "
    SELECT conrelid::int8, conkey, confrelid::int8, confkey FROM pg_constraint
    WHERE contype IN ('p', 'f') AND conparentid = 0 ORDER BY conrelid, conkey, confrelid";

/// An index does not cover the tables that inherit from its own, and under another collation it is unique in another sense.
const UNIQUE_KEYS: &str = "
    SELECT indrelid::int8, (indkey::int2[])[0:indnkeyatts - 1] FROM pg_index i JOIN pg_class c ON c.oid = indrelid
    WHERE indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL AND NOT (relhassubclass AND relkind = 'r')
        AND indrelid >= 16384 AND NOT EXISTS (
            SELECT FROM generate_series(0, indnkeyatts - 1) n JOIN pg_attribute ON (attrelid, attnum) = (indrelid, indkey[n])
            WHERE attcollation <> indcollation[n])
    ORDER BY indrelid, indisprimary DESC, indexrelid";

/// A table and a column's number in it.
type ColumnId = (i64, i16);

/// A table and its columns, then those referred to. A primary key refers to none.
type Key = (i64, Vec<i16>, i64, Option<Vec<i16>>);

/// A collation to map case with, if the database's own leaves `é` alone, and whether any collation is inexact.
const COLLATIONS: &str = "
    SELECT
        CASE WHEN getdatabaseencoding() <> 'UTF8' OR upper(chr(233)) <> chr(233) THEN NULL ELSE (
            SELECT collname::text FROM pg_collation
            WHERE collname IN ('pg_c_utf8', 'C.utf8', 'C.UTF-8', 'en_US.utf8', 'und-x-icu')
            ORDER BY collname = 'und-x-icu', collname LIMIT 1) END,
        EXISTS (SELECT FROM pg_collation WHERE NOT collisdeterministic)";

/// In one transaction, which gives one state of the catalog and keeps a pooler from changing the session.
pub(super) async fn read(connection: &mut PgConnection) -> Result<(Schema, Postgres), sqlx::Error> {
    connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL statement_timeout = '1min'; SET LOCAL jit = off").await?;
    let (better, has_inexact_collations): (Option<String>, bool) =
        sqlx::query_as(COLLATIONS).fetch_one(&mut *connection).await?;
    let schema = read_tables(connection).await?;
    connection.execute("ROLLBACK").await?;
    Ok((schema, Postgres { case_collation: better.unwrap_or_else(|| "default".to_owned()), has_inexact_collations }))
}

async fn read_tables(connection: &mut PgConnection) -> Result<Schema, sqlx::Error> {
    let found: Vec<(i64, String, String, bool, Option<String>, bool)> =
        sqlx::query_as(TABLES).fetch_all(&mut *connection).await?;
    let oids: Vec<i64> = found.iter().map(|table| table.0).collect();
    let table_at: HashMap<i64, usize> = oids.iter().copied().zip(0..).collect();
    let mut tables: Vec<_> = (found.into_iter().zip(super::policies::read(connection, &oids).await?))
        .map(|((_, schema, name, on_search_path, comment, is_partition), row_security)| Table {
            is_partition,
            row_security,
            on_search_path,
            comment,
            ..Table::named(TableName { schema: Some(schema), name })
        })
        .collect();

    let mut column_at = HashMap::<ColumnId, usize>::new();
    for row in sqlx::query(COLUMNS).bind(&oids).fetch_all(&mut *connection).await? {
        let relation = row.try_get("relation")?;
        let columns = &mut tables[table_at[&relation]].columns;
        column_at.insert((relation, row.try_get("number")?), columns.len());
        columns.push(column(&row)?);
    }

    let origins = view_origins(connection, &oids).await?;
    for column in origins.keys() {
        // Views cannot be read if they form a cycle, but they can be declared so.
        let chain = std::iter::successors(Some(column), |column| origins.get(column)).take(origins.len() + 1);
        let find = |column: &ColumnId| Some((*table_at.get(&column.0)?, *column_at.get(column)?));
        if let (Some(view), Some(origin)) = (find(column), chain.last().and_then(find)) {
            tables[view.0].columns[view.1].derived = tables[origin.0].columns[origin.1].derived;
        }
    }

    let unique_keys: Vec<(i64, Vec<i16>)> = sqlx::query_as(UNIQUE_KEYS).fetch_all(&mut *connection).await?;
    let keys: Vec<Key> = sqlx::query_as(KEYS).fetch_all(connection).await?;
    let positions = |relation: i64, numbers: &[i16]| -> Option<Vec<usize>> {
        numbers.iter().map(|number| column_at.get(&(relation, *number)).copied()).collect()
    };
    for (relation, numbers) in unique_keys {
        if let Some(table) = table_at.get(&relation) {
            tables[*table].unique_keys.extend(positions(relation, &numbers));
        }
    }
    for (relation, own, target, theirs) in keys {
        let (Some(table), Some(own)) = (table_at.get(&relation), positions(relation, &own)) else { continue };
        match (table_at.get(&target), theirs.map(|theirs| positions(target, &theirs))) {
            (_, None) => tables[*table].primary_key = own,
            (Some(target), Some(Some(theirs))) => {
                tables[*table]
                    .add_foreign_key(ForeignKey { target: *target, pairs: own.into_iter().zip(theirs).collect() });
            }
            _ => {}
        }
    }
    Ok(Schema { tables, names_ignore_case: false })
}

/// For each view's column that is another column unchanged, that column. Describing the view's query tells.
async fn view_origins(connection: &mut PgConnection, oids: &[i64]) -> Result<HashMap<ColumnId, ColumnId>, sqlx::Error> {
    let views: Vec<(i64, String)> = sqlx::query_as(VIEWS).bind(oids).fetch_all(&mut *connection).await?;
    let mut origins = HashMap::new();
    connection.execute("SAVEPOINT described").await?;
    for (view, definition) in views {
        // This fails if the query names a schema that is closed to us. The view's columns then stay derived.
        let described = connection.prepare(AssertSqlSafe(definition).into_sql_str()).await;
        connection.execute("ROLLBACK TO described").await?;
        let Ok(described) = described else { continue };
        for (column, number) in described.columns().iter().zip(1..) {
            if let Some((table, origin)) = column.relation_id().zip(column.relation_attribute_no()) {
                origins.insert((view, number), (table.0.into(), origin));
            }
        }
    }
    Ok(origins)
}

fn column(row: &PgRow) -> Result<TableColumn, sqlx::Error> {
    let (schema, name): (String, String) = (row.try_get("type_schema")?, row.try_get("type_name")?);
    let named = NamedType {
        name: row
            .try_get::<bool, _>("may_name_type")?
            .then(|| TableName { schema: Some(schema.clone()), name: name.clone() }),
        labels: row.try_get("labels")?,
    };
    let left_out = |what: &str| (Storage::Other, Err(format!("it is {what}; type = \"string\" would read it as text")));
    let (storage, ty) = match (schema == "pg_catalog", name.as_str()) {
        _ if row.try_get("is_enum")? => (Storage::Enum(named), Ok(Type::Text)),
        _ if row.try_get("is_array")? => left_out("an array"),
        (true, "int2" | "int4" | "int8") => (Storage::Integer, Ok(Type::Integer)),
        (true, "numeric") if row.try_get("has_precision")? => (Storage::BoundedDecimal, Ok(Type::Decimal)),
        (true, "numeric") => (Storage::Decimal, Ok(Type::Decimal)),
        (true, "money") => (Storage::Money, Ok(Type::Decimal)),
        (true, "float4") => (Storage::Single, Ok(Type::Float)),
        (true, "float8") => (Storage::Double, Ok(Type::Float)),
        (true, "bool") => (Storage::Boolean, Ok(Type::Boolean)),
        (true, "text" | "varchar") => (Storage::Text, Ok(Type::Text)),
        (true, "bpchar") => (Storage::PaddedText, Ok(Type::Text)),
        (false, "citext") => (Storage::CaselessText(named), Ok(Type::Text)),
        (true, "uuid") => (Storage::Uuid, Ok(Type::Text)),
        (true, "date") => (Storage::Date, Ok(Type::Date)),
        (true, "timestamp") => (Storage::Timestamp, Ok(Type::Instant)),
        (true, "timestamptz") => (Storage::TimestampWithZone, Ok(Type::Instant)),
        (true, "inet") => (Storage::Address, Ok(Type::Text)),
        (true, "time" | "timetz" | "interval" | "name" | "char" | "cidr" | "macaddr" | "macaddr8") => {
            (Storage::Other, Ok(Type::Text))
        }
        (true, "bytea" | "bit" | "varbit") => left_out("binary"),
        (true, "json" | "jsonb") => left_out("JSON"),
        _ => left_out(&format!("of the type {name}")),
    };
    let scale = match (&storage, name.as_str()) {
        (Storage::Enum(named), _) => Some(Scale::Labels(named.labels.as_slice().into())),
        _ if ty.is_err() => None,
        (_, "interval") => Some(Scale::Time(TimeKind::Duration)),
        (_, "time") => Some(Scale::Time(TimeKind::TimeOfDay)),
        (_, "timetz") => Some(Scale::Time(TimeKind::TimeOfDayWithOffset)),
        _ => None,
    };
    Ok(TableColumn {
        scale,
        name: row.try_get("name")?,
        ty,
        storage,
        is_short: row.try_get::<Option<i32>, _>("length")?.is_some_and(|length| length <= SHORT_TEXT_CHARACTERS),
        nullable: row.try_get("nullable")?,
        derived: row.try_get("derived")?,
        granted: row.try_get("granted")?,
        comment: row.try_get("comment")?,
    })
}
