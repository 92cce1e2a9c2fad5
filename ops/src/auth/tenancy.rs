//! Keeps each project's tenancy, and gives a tenant to what was stored without one.

use std::collections::{BTreeMap, BTreeSet};

use sqlx::AssertSqlSafe;

use super::AuthStore;
use crate::connection::Connection;
use crate::paging::LOGS;
use crate::store::with_timeout;
use crate::{Error, Person, Result, Tenancy, agents};

const SELECT: &str = "SELECT claims FROM cortex_tenancies WHERE project = $1";

impl AuthStore {
    /// The tenancy that was last recorded. It creates no store.
    pub async fn tenancy(&self) -> Result<Option<Tenancy>> {
        if !self.store.exists() {
            return Ok(None);
        }
        with_timeout(async { stored(&mut self.store.pool().await?.acquire().await?, &self.store.project).await }).await
    }

    /// Reads the tenancy without migrating the store. A store of an earlier format has none.
    pub async fn tenancy_without_migrating(&self) -> Option<Tenancy> {
        let read =
            async { stored(&mut self.store.pool_without_migrating()?.acquire().await?, &self.store.project).await };
        with_timeout(read).await.ok().flatten()
    }

    /// Records the tenancy. One with other claims than the last is refused unless the operator has stated it.
    ///
    /// In a large store the first time takes long, so there is no time limit.
    pub async fn settle_tenancy(&self, tenancy: &Tenancy, is_stated: bool) -> Result<()> {
        let (project, mut transaction) = (&self.store.project, self.store.begin().await?);
        let json = serde_json::json!(tenancy).to_string();
        let insert = sqlx::query("INSERT INTO cortex_tenancies VALUES ($1, $2) ON CONFLICT DO NOTHING");
        if insert.bind(project).bind(&json).execute(&mut *transaction).await?.rows_affected() == 1 {
            adopt_former_rows(&mut transaction, project, tenancy).await?;
        }
        let before = stored(&mut transaction, project).await?.unwrap_or_default();
        if before.names() != tenancy.names() {
            if !is_stated {
                return Err(Error::Refused(tenancy.unstated_change(&before)));
            }
            let forget = sqlx::query("UPDATE cortex_grants SET tenant = '' WHERE project = $1");
            forget.bind(project).execute(&mut *transaction).await?;
        }
        let update = sqlx::query("UPDATE cortex_tenancies SET claims = $1 WHERE project = $2");
        update.bind(&json).bind(project).execute(&mut *transaction).await?;
        let select = sqlx::query_as("SELECT prefix, claims FROM cortex_grants WHERE project = $1 AND tenant = ''");
        let grants: Vec<(String, String)> = select.bind(project).fetch_all(&mut *transaction).await?;
        for (prefix, claims) in grants {
            let update = sqlx::query("UPDATE cortex_grants SET tenant = $1 WHERE prefix = $2");
            update.bind(tenancy.tenant_of(&claims)).bind(prefix).execute(&mut *transaction).await?;
        }
        transaction.commit().await?;
        Ok(())
    }

    /// Gives this person the entries, agents and shares that have their `sub` and no known tenant.
    pub async fn assign_tenant(&self, person: &Person) -> Result<()> {
        with_timeout(async {
            let mut transaction = self.store.begin().await?;
            let tenants = BTreeMap::from([(person.subject.clone(), person.tenant.clone())]);
            assign(&mut transaction, &self.store.project, &tenants).await?;
            Ok(transaction.commit().await?)
        })
        .await
    }
}

impl Tenancy {
    /// Why the host will not go from one to the other by itself.
    pub fn unstated_change(&self, before: &Self) -> String {
        format!(
            "the rules now make a tenant of the claims {0:?}, and it was of {1:?}, which would change whose tokens and \
             entries are whose; under [tenancy], state claims = {1:?} to keep it, or claims = {0:?} to change it",
            self.names(),
            before.names(),
        )
    }
}

async fn stored(connection: &mut Connection, project: &str) -> Result<Option<Tenancy>> {
    let json: Option<String> = sqlx::query_scalar(SELECT).bind(project).fetch_optional(connection).await?;
    let damaged = |error| Error::Unavailable(format!("the project's tenancy is damaged: {error}"));
    json.map(|json| serde_json::from_str(&json).map_err(damaged)).transpose()
}

/// Rows from before format 3 have only a `sub`. They go to a tenant only if the grants showed no other for it.
async fn adopt_former_rows(connection: &mut Connection, project: &str, tenancy: &Tenancy) -> Result<()> {
    let select = sqlx::query_as("DELETE FROM cortex_former_claims WHERE project = $1 RETURNING subject, claims");
    let former: Vec<(String, String)> = select.bind(project).fetch_all(&mut *connection).await?;
    if tenancy.names().is_empty() {
        let only = tenancy.tenant_of("");
        for table in LOGS {
            let update = sqlx::query(AssertSqlSafe(format!(
                "UPDATE {table} SET tenant = $1 WHERE project = $2 AND tenant = ''"
            )));
            update.bind(&only).bind(project).execute(&mut *connection).await?;
        }
        return agents::assign_tenants(connection, project, |_| Some(&only)).await;
    }
    let mut shown = BTreeMap::<_, BTreeSet<_>>::new();
    for (subject, claims) in former {
        shown.entry(subject.clone()).or_default().insert(Person { subject, tenant: tenancy.tenant_of(&claims) });
    }
    let certain = shown.into_values().filter(|people| people.len() == 1).flatten().filter(Person::has_tenant);
    assign(connection, project, &certain.map(|person| (person.subject, person.tenant)).collect()).await
}

async fn assign(connection: &mut Connection, project: &str, tenants: &BTreeMap<String, String>) -> Result<()> {
    for (subject, tenant) in tenants.iter().filter(|(subject, _)| !subject.is_empty()) {
        for table in LOGS {
            let update = format!("UPDATE {table} SET tenant = $1 WHERE project = $2 AND subject = $3 AND tenant = ''");
            sqlx::query(AssertSqlSafe(update))
                .bind(tenant)
                .bind(project)
                .bind(subject)
                .execute(&mut *connection)
                .await?;
        }
    }
    agents::assign_tenants(connection, project, |subject| tenants.get(subject)).await
}
