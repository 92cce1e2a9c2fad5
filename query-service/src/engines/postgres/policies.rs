//! Row-level security: which tables and views it really guards for our role, and a transaction's settings for it.

use std::collections::HashMap;

use sqlx::{PgConnection, Row};

use super::errors::classify;
use crate::catalog::Policies;
use crate::database::RunError;
use crate::schema::{Guard, RowSecurity, TableName};

// Whether a table's policies bind our role, or a view's options and the version of its definition.
macro_rules! state {
    () => {
        "CASE WHEN c.relkind = 'v' THEN (c.reloptions, (SELECT xmin FROM pg_rewrite WHERE ev_class = c.oid AND ev_type = '1'))::text
            ELSE row_security_active(c.oid)::text END"
    };
}

const RELATIONS: &str = concat!(
    "SELECT c.oid::int8 AS oid, n.nspname::text AS schema, c.relname::text AS name, c.relkind::text AS kind,
        c.relrowsecurity AS has_policies,
        ",
    state!(),
    " AS state,
        CASE WHEN c.relkind = 'v' THEN EXISTS (SELECT FROM pg_options_to_table(c.reloptions)
                WHERE CASE WHEN option_name = 'security_invoker' THEN option_value::bool END)
            ELSE row_security_active(c.oid) END AS passes_them_on,
        ARRAY(SELECT inhparent::int8 FROM pg_inherits WHERE inhrelid = c.oid
            UNION SELECT d.refobjid::int8 FROM pg_rewrite r
                JOIN pg_depend d ON (d.classid, d.objid, d.refclassid) = ('pg_rewrite'::regclass::oid, r.oid, 'pg_class'::regclass::oid)
            WHERE r.ev_class = c.oid AND r.ev_type = '1' AND d.refobjid <> c.oid) AS shows_rows_of,
        (SELECT min(p.proname::text) FROM pg_rewrite r
            JOIN pg_depend d ON (d.classid, d.objid, d.refclassid) = ('pg_rewrite'::regclass::oid, r.oid, 'pg_proc'::regclass::oid)
            JOIN pg_proc p ON p.oid = d.refobjid AND p.prosecdef AND p.proretset
            WHERE r.ev_class = c.oid AND r.ev_type = '1') AS privileged_function,
        ARRAY(SELECT p.proname || '()' FROM pg_rewrite r
            JOIN pg_depend d ON (d.classid, d.objid, d.refclassid) = ('pg_rewrite'::regclass::oid, r.oid, 'pg_proc'::regclass::oid)
            JOIN pg_proc p ON p.oid = d.refobjid AND p.proretset
            WHERE r.ev_class = c.oid AND r.ev_type = '1') AS row_functions,
        ARRAY(SELECT DISTINCT found[1] FROM pg_policy p,
            regexp_matches(pg_get_expr(p.polqual, p.polrelid), 'current_setting[(]''([^'']+[.][^'']+)''', 'g') found
            WHERE p.polrelid = c.oid AND p.polcmd IN ('r', '*')) AS settings
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = ANY ($1::int8[]::oid[])"
);

const ROLE: &str = "
    SELECT format(CASE WHEN rolsuper THEN 'the role %I is a superuser' WHEN rolbypassrls THEN 'the role %I has BYPASSRLS'
        ELSE 'the role %I owns it, and it lacks FORCE ROW LEVEL SECURITY' END, rolname)
    FROM pg_roles WHERE rolname = current_user";

/// Also counts the relations that are still as they were, so that a migration cannot open one even for a moment.
const ENTER: &str = concat!(
    "SELECT (SELECT count(set_config(name, value, true)) FROM unnest($1::text[], $2::text[]) AS setting (name, value)),
        (SELECT count(*) FROM unnest($3::text[], $4::text[], $5::text[]) AS guard (schema, name, state)
            JOIN pg_namespace n ON n.nspname = guard.schema::name
            JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = guard.name::name
            WHERE guard.state = ",
    state!(),
    ")"
);

struct Relation {
    name: TableName,
    kind: String,
    state: String,
    has_policies: bool,
    /// For a table, whether its policies bind our role. For a view, whether it reads as our role.
    passes_them_on: bool,
    /// A view's tables, or a partition's parent.
    shows_rows_of: Vec<i64>,
    privileged_function: Option<String>,
    /// The users' own functions that give it rows, from tables that the catalog does not tell.
    row_functions: Vec<String>,
    settings: Vec<String>,
}

struct Relations {
    all: HashMap<i64, Relation>,
    /// Why a table's policies would not bind our role.
    exemption: String,
}

/// One for each of `oids`.
pub(super) async fn read(connection: &mut PgConnection, oids: &[i64]) -> Result<Vec<RowSecurity>, sqlx::Error> {
    let mut all = HashMap::new();
    for row in sqlx::query(RELATIONS).bind(oids).fetch_all(&mut *connection).await? {
        let relation = Relation {
            name: TableName { schema: row.try_get("schema")?, name: row.try_get("name")? },
            kind: row.try_get("kind")?,
            state: row.try_get("state")?,
            has_policies: row.try_get("has_policies")?,
            passes_them_on: row.try_get("passes_them_on")?,
            shows_rows_of: row.try_get("shows_rows_of")?,
            privileged_function: row.try_get("privileged_function")?,
            row_functions: row.try_get("row_functions")?,
            settings: row.try_get("settings")?,
        };
        all.insert(row.try_get("oid")?, relation);
    }
    let relations = Relations { all, exemption: sqlx::query_scalar(ROLE).fetch_one(connection).await? };
    let describe = |oid: &i64| {
        let reached = relations.reached_from(*oid, |_| true);
        let settings = reached.iter().flat_map(|relation| &relation.settings).cloned().collect();
        RowSecurity { guards: relations.guards(*oid), unguarded: relations.unguarded(*oid), settings }
    };
    Ok(oids.iter().map(describe).collect())
}

impl Relations {
    /// The relation itself, and all whose rows it shows by way of those that `goes_on` holds for.
    fn reached_from(&self, start: i64, goes_on: impl Fn(&Relation) -> bool) -> Vec<&Relation> {
        let (mut oids, mut reached) = (vec![start], Vec::new());
        let mut next = 0;
        while let Some(oid) = oids.get(next) {
            next += 1;
            let Some(relation) = self.all.get(oid) else { continue };
            reached.push(relation);
            for further in relation.shows_rows_of.iter().filter(|_| goes_on(relation)) {
                if !oids.contains(further) {
                    oids.push(*further);
                }
            }
        }
        reached
    }

    fn unguarded(&self, start: i64) -> Vec<TableName> {
        let reached = self.reached_from(start, |relation| !relation.has_policies);
        let tables =
            reached.iter().filter(|relation| !relation.has_policies && !matches!(relation.kind.as_str(), "v" | "m"));
        let functions = reached.iter().flat_map(|relation| &relation.row_functions);
        let functions = functions.map(|name| TableName { schema: None, name: name.clone() });
        tables.map(|table| table.name.clone()).chain(functions).collect()
    }

    fn guards(&self, start: i64) -> Result<Vec<Guard>, String> {
        // A partition with policies of its own is read under those.
        let reached = self.reached_from(start, |relation| !relation.has_policies);
        for relation in &reached {
            let name = &relation.name;
            if let Some(function) = &relation.privileged_function {
                return Err(format!(
                    "the view {name} reads {function}(), which is SECURITY DEFINER and so may bypass the policies"
                ));
            }
            let mut sources = relation.shows_rows_of.iter().flat_map(|oid| self.reached_from(*oid, |_| true));
            let guarded =
                Some(*relation).filter(|own| own.has_policies).or_else(|| sources.find(|source| source.has_policies));
            let Some(Relation { name: table, .. }) = guarded else { continue };
            return Err(match relation.kind.as_str() {
                _ if relation.passes_them_on => continue,
                _ if relation.has_policies => format!("the policies of {name} would be bypassed: {}", self.exemption),
                "v" => format!("the view {name} would bypass the policies of {table}; give it security_invoker = true"),
                "m" => format!("the materialized view {name} holds rows of {table} outside its policies"),
                _ => format!("{name} is a part of {table}, and reading it directly would bypass the policies"),
            });
        }
        if !reached.iter().any(|relation| relation.has_policies) {
            return Err("row-level security is not enabled on it, so every row would show".to_owned());
        }
        Ok(reached
            .iter()
            .map(|relation| Guard { name: relation.name.clone(), state: relation.state.clone() })
            .collect())
    }
}

/// The settings last until the transaction ends.
pub(super) async fn enter(connection: &mut PgConnection, policies: &Policies, is_kept: bool) -> Result<(), RunError> {
    let (names, values): (Vec<_>, Vec<_>) =
        policies.settings.iter().map(|(name, value)| (name.as_str(), value.as_str())).unzip();
    let (schemas, tables): (Vec<_>, Vec<_>) =
        policies.guards.iter().map(|guard| (guard.name.schema.as_deref(), guard.name.name.as_str())).unzip();
    let states: Vec<_> = policies.guards.iter().map(|guard| guard.state.as_str()).collect();
    let query = sqlx::query(ENTER).persistent(is_kept).bind(names).bind(values).bind(schemas).bind(tables).bind(states);
    let guarding: i64 = query.fetch_one(connection).await.and_then(|row| row.try_get(1)).map_err(classify)?;
    if guarding != policies.guards.len() as i64 {
        return Err(RunError::Other("a table or a view that row-level security relies on has changed".to_owned()));
    }
    Ok(())
}
