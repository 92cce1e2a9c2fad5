//! OAuth clients that have registered themselves. Anyone may, so those that no person has allowed are few and brief.

use std::time::Duration;

use super::AuthStore;
use crate::connection::Connection;
use crate::store::with_timeout;
use crate::{Result, after, digest, now, random};

const MAX_UNUSED: i64 = 10_000;
const UNUSED_LIFETIME: Duration = Duration::from_hours(7 * 24);

/// Counted from the end of its last grant.
const USED_LIFETIME_MILLISECONDS: i64 = 90 * 24 * 3_600_000;

/// An OAuth client. It chose its own name, so that proves nothing.
#[derive(Clone, Debug)]
pub struct Client {
    /// Its `client_id`.
    pub id: String,
    /// What it calls itself.
    pub name: String,
    /// None has a space in it.
    pub redirect_uris: Vec<String>,
    secret_hash: String,
}

impl Client {
    /// A client that has no secret.
    pub fn public(id: String, name: String, redirect_uris: Vec<String>) -> Self {
        Self { id, name, redirect_uris, secret_hash: String::new() }
    }

    /// Whether it has no secret, or this one.
    pub fn accepts(&self, secret: &str) -> bool {
        self.secret_hash.is_empty() || self.secret_hash == digest(secret)
    }
}

impl AuthStore {
    /// Gives the new client's id.
    pub async fn register_client(&self, name: &str, redirect_uris: &[String], secret: Option<&str>) -> Result<String> {
        const MAKE_ROOM: &str = "DELETE FROM cortex_clients WHERE id IN (SELECT id FROM cortex_clients \
                                 WHERE project = $1 AND is_used = 0 ORDER BY expires_at DESC LIMIT 100 OFFSET $2)";
        let (id, project) = (random::<16>(), &self.store.project);
        with_timeout(async {
            let mut transaction = self.store.begin().await?;
            sqlx::query(MAKE_ROOM).bind(project).bind(MAX_UNUSED - 1).execute(&mut *transaction).await?;
            let insert = sqlx::query("INSERT INTO cortex_clients VALUES ($1, $2, $3, $4, $5, 0, $6)");
            let insert = insert.bind(&id).bind(project).bind(name).bind(redirect_uris.join(" "));
            let insert = insert.bind(secret.map(digest).unwrap_or_default()).bind(after(UNUSED_LIFETIME));
            insert.execute(&mut *transaction).await?;
            Ok(transaction.commit().await?)
        })
        .await?;
        Ok(id)
    }

    /// A registered client.
    pub async fn client(&self, id: &str) -> Result<Option<Client>> {
        const SELECT: &str = "SELECT id, name, redirect_uris, secret_hash FROM cortex_clients \
                              WHERE id = $1 AND project = $2 AND expires_at > $3";
        // PostgreSQL would fail on a NUL.
        if !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(None);
        }
        let select = sqlx::query_as::<_, (_, _, String, _)>(SELECT).bind(id).bind(&self.store.project).bind(now());
        let found = with_timeout(async { Ok(select.fetch_optional(self.store.pool().await?).await?) }).await?;
        Ok(found.map(|(id, name, uris, secret_hash)| Client {
            id,
            name,
            redirect_uris: uris.split(' ').map(str::to_owned).collect(),
            secret_hash,
        }))
    }
}

pub(crate) async fn keep(connection: &mut Connection, id: &str, grant_ends_at: i64) -> Result<()> {
    let update =
        sqlx::query("UPDATE cortex_clients SET is_used = 1, expires_at = $1 WHERE id = $2 AND expires_at < $1");
    update.bind(grant_ends_at + USED_LIFETIME_MILLISECONDS).bind(id).execute(connection).await?;
    Ok(())
}
