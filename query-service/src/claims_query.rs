//! `database.claims_query`: asks the database what a user's claims are now.

use serde_json::{Map, Value as Json};

use crate::answer::Answer;
use crate::catalog::{Catalog, Context, Template};
use crate::claims::{ClaimType, Claims};
use crate::names::{quoted, suggestion};
use crate::sql::{Dialect, Statement, claims_query};
use crate::value::Type;
use crate::zone::Zone;

const MAX_ROW_BYTES: usize = 512 << 10;

pub(crate) struct ClaimsQuery {
    pub(crate) template: Template,
    /// Each column's name, with that of the claim that it replaces.
    columns: Vec<(String, String)>,
}

impl ClaimsQuery {
    pub(crate) fn parse(sql: &str, context: Context<'_>) -> Result<Self, String> {
        let (template, columns) = Template::parse_query(sql, context)?;
        if template.claims().next().is_none() {
            return Err(
                "it reads no claim, so it would give every user the same ones; add WHERE id = {{sub}}".to_owned()
            );
        }
        let names = || context.claims.iter().map(|(name, _)| name);
        // A misspelt column must not pass, since the claim that it was meant for would stay as it was.
        let with_claim = |column: String| {
            let claim = names()
                .find(|name| *name == column)
                .or_else(|| names().find(|name| name.eq_ignore_ascii_case(&column)));
            let offer = || suggestion(&column, "declared claims", names());
            let claim =
                claim.ok_or_else(|| format!("its column {} is no declared claim. {}", quoted(&column), offer()))?;
            Ok((column, claim.to_owned()))
        };
        let named = columns.into_iter().filter(|column| !column.is_empty());
        Ok(Self { template, columns: named.map(with_claim).collect::<Result<_, String>>()? })
    }

    pub(crate) fn statement(
        &self,
        catalog: &Catalog,
        claims: &Claims<'_>,
        dialect: &dyn Dialect,
    ) -> (Statement, Answer) {
        let statement =
            claims_query(&self.template, self.columns.iter().map(|(column, _)| column.as_str()), claims, dialect);
        let keys = self.columns.iter().map(|(_, claim)| (claim.as_str(), Type::Text));
        (
            Statement { policies: catalog.settings_alone(claims), ..statement },
            Answer::new(keys, Zone::default(), 2, MAX_ROW_BYTES),
        )
    }
}

/// The payload with the one row's claims in it. `None` ends the user's access.
pub(crate) fn updated(mut payload: Json, rows_json: &[u8], catalog: &Catalog) -> Option<Json> {
    let [row]: [Map<String, Json>; 1] = serde_json::from_slice(rows_json).ok()?;
    for (name, cell) in row {
        let (_, declared) = catalog.claims.find(&name).ok()?;
        let value = match (cell.as_str(), declared.ty) {
            (None, _) => Json::Null,
            (Some(text), _) if declared.list => serde_json::from_str(text).ok()?,
            (Some(text), ClaimType::Integer) => text.parse::<i64>().ok()?.into(),
            (Some("1" | "t" | "true"), ClaimType::Boolean) => true.into(),
            (Some("0" | "f" | "false"), ClaimType::Boolean) => false.into(),
            (Some(_), _) => cell,
        };
        *member(&mut payload, &declared.pointer)? = value;
    }
    catalog.claims.read(&payload).is_ok().then_some(payload)
}

/// Adds the objects that are missing on the way.
fn member<'p>(payload: &'p mut Json, pointer: &str) -> Option<&'p mut Json> {
    pointer.split('/').skip(1).try_fold(payload, |at, step| {
        let key = step.replace("~1", "/").replace("~0", "~");
        match at {
            Json::Array(entries) => entries.get_mut(key.parse::<usize>().ok()?),
            Json::Object(_) | Json::Null => Some(&mut at[key]),
            _ => None,
        }
    })
}
