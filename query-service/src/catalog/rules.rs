//! Who sees which rows: `scope`, `scope_via`, `rls`, `public` and `require`. A dataset with no rule does not start.

use cortex_host_config::{Location, Problems};

use super::draft::Draft;
use super::relations::Relations;
use super::template::Context;
use super::{DatasetId, Field, KeyPair, RelationKind, RowSecurityRule, SessionSettings, Template, VisibleThrough};
use crate::claims::DeclaredClaims;
use crate::names::{quoted, suggestion};
use crate::schema::{Schema, Table, TableName};
use crate::settings::DatasetSettings;

pub(super) fn check_settings(
    dataset: &DatasetSettings,
    claims: &DeclaredClaims,
    location: &Location,
    problems: &mut Problems,
) {
    let has_rule = dataset.scope.is_some() || dataset.scope_via.is_some() || dataset.rls || dataset.public;
    if !has_rule
        && !["scope", "scope_via", "rls", "public"].iter().any(|key| problems.is_unreadable(&location.key(key)))
    {
        problems.add(
            location.clone(),
            "it does not say who sees its rows; set scope, scope_via, rls = true or public = true",
        );
    }
    if let Some(require) = &dataset.require {
        claims.requirement(require, &location.key("require"), problems);
    }
}

pub(super) fn set_own(draft: &mut Draft<'_>, table: &Table, context: Context<'_>, problems: &mut Problems) {
    if let Some(scope) = &draft.settings.scope {
        match Template::parse(scope, table, context) {
            Ok(template) => {
                let DatasetSettings { public, rls, scope_via, .. } = draft.settings;
                if template.claims().next().is_none() && !public && !rls && scope_via.is_none() {
                    let message = "it reads no claim, so every user would see the same rows; compare a column with one, as \
                                   in tenant_id = {{tenant_id}}, or add public = true if that is meant";
                    problems.add(draft.location.key("scope"), message);
                }
                draft.dataset.rows.scope = Some(template);
            }
            Err(message) => problems.add(draft.location.key("scope"), message),
        }
    }
    let is_restricted = draft.settings.scope.is_some() || draft.settings.scope_via.is_some();
    if is_restricted && draft.dataset.columns.values().any(|column| matches!(column.field, Field::Derived(_))) {
        let note =
            "the database may work this view's expressions out for hidden rows too, so see that they cannot fail";
        problems.note(&draft.location, note);
    }
    if let Some(require) = &draft.settings.require {
        draft.dataset.require = context.claims.requirement(require, &draft.location.key("require"), problems);
    }
}

pub(super) fn set_row_security(
    draft: &mut Draft<'_>,
    table: &Table,
    session: &SessionSettings,
    problems: &mut Problems,
) {
    match (&table.row_security.guards, draft.settings.rls) {
        (Ok(guards), true) => {
            draft.dataset.rows.row_security =
                Some(RowSecurityRule { guards: guards.clone(), claims: session.claims() });
            for name in table.row_security.settings.iter().filter(|name| !session.has(name)) {
                problems
                    .note(&draft.location, format!("a policy reads {}, which [database] settings lacks", quoted(name)));
            }
        }
        (Err(reason), true) => problems.add(draft.location.key("rls"), reason),
        (Ok(_), false) => {
            problems.note(
                &draft.location,
                "its table has policies, which get no settings without rls = true and may hide every row",
            );
        }
        (Err(_), false) => {}
    }
}

/// Policies are no rule for the rows that a view takes from elsewhere, unless anyone may read those anyway.
pub(super) fn check_unguarded(drafts: &[Draft<'_>], schema: &Schema, problems: &mut Problems) {
    let is_open = |DatasetSettings { public, scope, scope_via, rls, require, .. }: &DatasetSettings| {
        *public && !rls && scope.is_none() && scope_via.is_none() && require.is_none()
    };
    let is_public =
        |table: &TableName| drafts.iter().any(|draft| draft.dataset.rows.table == *table && is_open(draft.settings));
    for draft in drafts.iter().filter(|draft| draft.dataset.rows.row_security.is_some()) {
        let has_own_rule = draft.settings.scope_via.is_some()
            || draft.dataset.rows.scope.iter().flat_map(Template::claims).next().is_some();
        let mut unguarded = schema.tables[draft.table].row_security.unguarded.iter();
        if !has_own_rule && let Some(table) = unguarded.find(|table| !is_public(table)) {
            let message = format!(
                "this view also takes rows from {table}, which no policy guards; give that policies, make it a public \
                 dataset, or add a scope here"
            );
            problems.add(draft.location.key("rls"), message);
        }
    }
}

/// Gives each dataset with a `scope_via` the whole rule of the dataset that it leads to.
pub(super) fn follow_scope_via(drafts: &mut [Draft<'_>], unpublished: &[Relations], problems: &mut Problems) {
    let mut steps = Vec::new();
    for (draft, unpublished) in drafts.iter().zip(unpublished) {
        let step = draft.settings.scope_via.as_ref().map(|name| step(draft, name, unpublished)).transpose();
        steps.push(step.unwrap_or_else(|message| {
            problems.add(draft.location.key("scope_via"), message);
            None
        }));
    }
    // A dataset is finished once its target is, so whatever is still waiting at the end leads into a cycle.
    while let Some(id) = steps.iter().position(|step| step.as_ref().is_some_and(|(target, _)| steps[*target].is_none()))
    {
        let Some((target, keys)) = steps[id].take() else { break };
        let (rows, require) = (drafts[target].dataset.rows.clone(), drafts[target].dataset.require.clone());
        drafts[id].dataset.rows.via = Some(Box::new(VisibleThrough { keys, target: rows }));
        drafts[id].dataset.scoped_via = Some(target);
        drafts[id].dataset.require.extend(&require);
    }
    for start in (0..drafts.len()).filter(|id| steps[*id].is_some()) {
        let mut walk = vec![start];
        while let Some((next, _)) = walk.last().and_then(|last| steps[*last].as_ref()) {
            let seen = walk.contains(next);
            walk.push(*next);
            if seen {
                break;
            }
        }
        let names: Vec<_> = walk.iter().map(|id| drafts[*id].dataset.name.as_str()).collect();
        problems.add(drafts[start].location.key("scope_via"), format!("it leads into a cycle: {}", names.join(" -> ")));
    }
}

fn step(draft: &Draft<'_>, name: &str, unpublished: &Relations) -> Result<(DatasetId, Vec<KeyPair>), String> {
    let references = || {
        let all = draft.dataset.relations.iter().chain(unpublished);
        all.filter(|(_, relation)| matches!(relation.kind, RelationKind::Reference))
    };
    let (_, relation) = references().find(|(known, _)| *known == name).ok_or_else(|| {
        let offer = suggestion(name, "references", references().map(|(known, _)| known.as_str()));
        format!("{} is not a relation that refers to one row of a dataset. {offer}", quoted(name))
    })?;
    if relation.keys.iter().any(|pair| pair.local.field.table_name().and(pair.remote.field.table_name()).is_none()) {
        return Err(format!("{} joins on a computed column; write the rule as a scope", quoted(name)));
    }
    Ok((relation.dataset, relation.keys.clone()))
}
