//! The registry of agents: each one's versions, and who may use it.
//!
//! A change names the version or revision that it builds on, and is made only if that is still the current one.

use std::sync::Arc;

use serde_json::json;
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::query::Query;
use sqlx::{Any, AssertSqlSafe, Row};

use crate::connection::Connection;
use crate::store::{Store, with_timeout};
use crate::{Error, Person, Result, digest, now};

const VERSIONS_KEPT: i64 = 200;

const ACCESS: &str = "owner, owner_tenant, visibility, shares, share_tenants, access_revision";

/// The agents' part of the store.
#[derive(Clone)]
pub struct AgentStore {
    pub(crate) store: Arc<Store>,
}

/// An agent's current version.
pub struct StoredAgent {
    /// The name in its manifest.
    pub name: String,
    /// Counts from 1.
    pub version: i64,
    /// That version's JSON.
    pub manifest: String,
    /// Who may use it.
    pub access: AgentAccess,
}

/// Who may use and edit an agent, beside the admins.
#[derive(Clone)]
pub struct AgentAccess {
    /// With an empty subject, nobody.
    pub owner: Person,
    /// Whether it is for its owner and its shares alone.
    pub is_private: bool,
    /// Who may use it though it is private.
    pub shares: Vec<Person>,
    /// Rises with each change.
    pub revision: i64,
}

/// One save of a manifest.
pub struct AgentVersion {
    /// Counts from 1.
    pub number: i64,
    /// When it was saved, by [`now`].
    pub at: i64,
    /// A subject, or empty if it came from the file.
    pub author: String,
}

impl AgentStore {
    /// Every agent that has ever been registered, or the one with this name.
    pub async fn agents(&self, only: Option<&str>) -> Result<Vec<StoredAgent>> {
        let one = if only.is_some() { "AND name = $2" } else { "" };
        let select = format!(
            "SELECT name, version, manifest, {ACCESS} \
             FROM cortex_agents JOIN cortex_agent_versions USING (project, name, version) WHERE project = $1 {one}"
        );
        let select = sqlx::query(AssertSqlSafe(select)).bind(&self.store.project);
        let select = only.into_iter().fold(select, |select, name| select.bind(name));
        with_timeout(async { select.fetch_all(self.store.pool().await?).await?.iter().map(registered).collect() }).await
    }

    /// Makes a file's manifest the next version, unless it is what last came from the file. Says whether it did.
    pub async fn import_agent(&self, name: &str, manifest: &str) -> Result<bool> {
        const UPSERT: &str = "INSERT INTO cortex_agents VALUES ($1, $2, $3, 1, '', 'everyone', '[]', 1, '', '[]') \
            ON CONFLICT (project, name) DO UPDATE SET file_digest = $3, version = cortex_agents.version + 1 \
            WHERE cortex_agents.file_digest <> $3";
        let upsert = sqlx::query(UPSERT).bind(&self.store.project).bind(name).bind(digest(manifest));
        with_timeout(self.add_version(upsert, name, "", manifest)).await
    }

    /// Saves the version after `base`. Says false, and changes nothing, if there is one already.
    pub async fn save_agent(&self, name: &str, base: i64, author: &str, manifest: &str) -> Result<bool> {
        const ADVANCE: &str =
            "UPDATE cortex_agents SET version = version + 1 WHERE project = $1 AND name = $2 AND version = $3";
        let advance = sqlx::query(ADVANCE).bind(&self.store.project).bind(name).bind(base);
        with_timeout(self.add_version(advance, name, author, manifest)).await
    }

    /// Says false, and changes nothing, unless `access.revision` is the current one.
    pub async fn set_agent_access(&self, name: &str, access: &AgentAccess) -> Result<bool> {
        with_timeout(async {
            set_access(&mut self.store.pool().await?.acquire().await?, &self.store.project, name, access).await
        })
        .await
    }

    /// Newest first.
    pub async fn agent_versions(&self, name: &str) -> Result<Vec<AgentVersion>> {
        const SELECT: &str =
            "SELECT version, at, author FROM cortex_agent_versions WHERE project = $1 AND name = $2 ORDER BY 1 DESC";
        let select = sqlx::query_as(SELECT).bind(&self.store.project).bind(name);
        let rows = with_timeout(async { Ok(select.fetch_all(self.store.pool().await?).await?) }).await?;
        Ok(rows.into_iter().map(|(number, at, author)| AgentVersion { number, at, author }).collect())
    }

    /// One version's JSON.
    pub async fn agent_version(&self, name: &str, version: i64) -> Result<Option<String>> {
        const SELECT: &str =
            "SELECT manifest FROM cortex_agent_versions WHERE project = $1 AND name = $2 AND version = $3";
        let select = sqlx::query_scalar(SELECT).bind(&self.store.project).bind(name).bind(version);
        with_timeout(async { Ok(select.fetch_optional(self.store.pool().await?).await?) }).await
    }

    /// Adds it only if `advance` gives the agent's row a new number, and says whether it did.
    async fn add_version(
        &self,
        advance: Query<'_, Any, AnyArguments>,
        name: &str,
        author: &str,
        manifest: &str,
    ) -> Result<bool> {
        const INSERT: &str = "INSERT INTO cortex_agent_versions \
            SELECT project, name, version, $3, $4, $5 FROM cortex_agents WHERE project = $1 AND name = $2";
        const PRUNE: &str = "DELETE FROM cortex_agent_versions WHERE project = $1 AND name = $2 \
            AND version <= (SELECT version FROM cortex_agents WHERE project = $1 AND name = $2) - $3";
        let mut transaction = self.store.begin().await?;
        let is_next = advance.execute(&mut *transaction).await?.rows_affected() == 1;
        if is_next {
            let insert = sqlx::query(INSERT).bind(&self.store.project).bind(name).bind(now());
            insert.bind(author).bind(manifest).execute(&mut *transaction).await?;
            let prune = sqlx::query(PRUNE).bind(&self.store.project).bind(name).bind(VERSIONS_KEPT);
            prune.execute(&mut *transaction).await?;
        }
        transaction.commit().await?;
        Ok(is_next)
    }
}

/// Gives a tenant to each owner and share that has none, where `tenant_of` knows one for the subject.
pub(crate) async fn assign_tenants<'t>(
    connection: &mut Connection,
    project: &str,
    tenant_of: impl Fn(&str) -> Option<&'t String>,
) -> Result<()> {
    let select = sqlx::query(AssertSqlSafe(format!("SELECT name, {ACCESS} FROM cortex_agents WHERE project = $1")));
    for row in select.bind(project).fetch_all(&mut *connection).await? {
        let (mut access, mut has_changed) = (access(&row)?, false);
        for person in access.shares.iter_mut().chain([&mut access.owner]) {
            if let Some(tenant) =
                tenant_of(&person.subject).filter(|_| person.tenant.is_empty() && !person.subject.is_empty())
            {
                (person.tenant, has_changed) = (tenant.clone(), true);
            }
        }
        if has_changed {
            set_access(connection, project, &row.try_get::<String, _>("name")?, &access).await?;
        }
    }
    Ok(())
}

async fn set_access(connection: &mut Connection, project: &str, name: &str, access: &AgentAccess) -> Result<bool> {
    const UPDATE: &str = "UPDATE cortex_agents SET owner = $1, owner_tenant = $2, visibility = $3, shares = $4, \
        share_tenants = $5, access_revision = access_revision + 1 WHERE project = $6 AND name = $7 AND access_revision = $8";
    let (subjects, tenants): (Vec<_>, Vec<_>) =
        access.shares.iter().map(|share| (&share.subject, &share.tenant)).unzip();
    let update = sqlx::query(UPDATE).bind(&access.owner.subject).bind(&access.owner.tenant);
    let update = update.bind(if access.is_private { "private" } else { "everyone" });
    let update = update.bind(json!(subjects).to_string()).bind(json!(tenants).to_string());
    Ok(update.bind(project).bind(name).bind(access.revision).execute(connection).await?.rows_affected() == 1)
}

fn registered(row: &AnyRow) -> Result<StoredAgent> {
    let (name, version) = (row.try_get("name")?, row.try_get("version")?);
    Ok(StoredAgent { name, version, manifest: row.try_get("manifest")?, access: access(row)? })
}

fn access(row: &AnyRow) -> Result<AgentAccess> {
    let list = |column| -> Result<Vec<String>> {
        let damaged = |error| Error::Unavailable(format!("an agent's shares are damaged: {error}"));
        serde_json::from_str(&row.try_get::<String, _>(column)?).map_err(damaged)
    };
    let tenants = list("share_tenants")?.into_iter().chain(std::iter::repeat(String::new()));
    Ok(AgentAccess {
        owner: Person { subject: row.try_get("owner")?, tenant: row.try_get("owner_tenant")? },
        is_private: row.try_get::<String, _>("visibility")? != "everyone",
        shares: list("shares")?.into_iter().zip(tenants).map(|(subject, tenant)| Person { subject, tenant }).collect(),
        revision: row.try_get("access_revision")?,
    })
}
