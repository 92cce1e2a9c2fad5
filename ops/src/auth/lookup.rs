//! Finds what a secret stands for. Nothing is cached, so a revocation holds from the next request on every gateway.
//!
//! Requests that wait at the same time share one statement. Each joins a statement that starts after it has asked.

use std::collections::HashMap;
use std::sync::Arc;

use sqlx::{AssertSqlSafe, Row, SqlSafeStr, SqlStr};
use tokio::sync::{mpsc, oneshot};

use super::AuthStore;
use super::grants::{COLUMNS, Purpose};
use crate::connection::Connection;
use crate::secret::unseal;
use crate::store::{Store, with_timeout};
use crate::{Error, Grant, Result, digest, now};

const MAX_BATCH: usize = 1024;

/// A secret that has neither expired nor been revoked. A code or a refresh token may have been used already.
#[derive(Clone, Debug)]
pub struct ValidSecret {
    /// What it was issued under.
    pub grant: Grant,
    /// What it was issued with.
    pub binding: String,
    pub(crate) hash: String,
    pub(crate) purpose: String,
    pub(crate) generation: i64,
    /// When it was asked for, by [`now`].
    pub(crate) presented_at: i64,
    sealed_key: String,
}

type Lookup = (String, oneshot::Sender<Result<Option<ValidSecret>>>);

#[derive(Clone)]
pub(crate) struct Lookups(mpsc::Sender<Lookup>);

impl AuthStore {
    /// `None` for a secret that is unknown, expired, revoked, another project's or for another purpose.
    pub async fn find(&self, secret: &str, purpose: Purpose) -> Result<Option<ValidSecret>> {
        if !Grant::is_secret(secret) {
            return Ok(None);
        }
        let ((answer, answered), presented_at) = (oneshot::channel(), now());
        let stopped = || Error::Unavailable("its reader has stopped".to_owned());
        self.lookups.0.send((digest(secret), answer)).await.map_err(|_| stopped())?;
        let found = answered.await.map_err(|_| stopped())??.filter(|found| found.purpose == purpose.name());
        Ok(found.map(|mut found| {
            if let Some(sign_in) = &mut found.grant.terms.sign_in {
                sign_in.key = unseal(&found.sealed_key, secret).unwrap_or_default();
            }
            ValidSecret { presented_at, ..found }
        }))
    }
}

impl Lookups {
    pub(crate) fn start(store: Arc<Store>) -> Self {
        let (sender, mut asked) = mpsc::channel::<Lookup>(MAX_BATCH);
        // Without the cast, SQLite plans the statement anew each time that the project is bound.
        let select = format!(
            "SELECT {COLUMNS}, s.hash, s.purpose, s.binding, s.generation, s.sealed_key FROM {} AS wanted \
             CROSS JOIN cortex_secrets s CROSS JOIN cortex_grants g WHERE s.hash = wanted.value ->> 0 \
             AND g.prefix = s.prefix AND g.project = CAST($2 AS TEXT) AND s.expires_at > $3 AND g.expires_at > $3",
            store.engine.entries_of_list(),
        );
        let mut reader = Reader { store, select: AssertSqlSafe(Arc::new(select)).into_sql_str(), connection: None };
        tokio::spawn(async move {
            let mut batch = Vec::new();
            while asked.recv_many(&mut batch, MAX_BATCH).await > 0 {
                let hashes: Vec<_> = batch.iter().map(|(hash, _)| [hash]).collect();
                let found = with_timeout(reader.read(&serde_json::to_string(&hashes).unwrap_or_default())).await;
                for (hash, answer) in batch.drain(..) {
                    let _ = answer.send(found.as_ref().map(|found| found.get(&hash).cloned()).map_err(Error::clone));
                }
            }
        });
        Self(sender)
    }
}

/// It keeps a connection of its own, because the pool tests one each time that it is lent and returned.
struct Reader {
    store: Arc<Store>,
    select: SqlStr,
    connection: Option<Connection>,
}

impl Reader {
    async fn read(&mut self, hashes: &str) -> Result<HashMap<String, ValidSecret>> {
        // The server may have closed it since.
        if let Some(kept) = self.connection.take()
            && let Ok(found) = self.read_on(kept, hashes).await
        {
            return Ok(found);
        }
        let fresh = self.store.pool().await?.acquire().await?;
        self.read_on(fresh, hashes).await
    }

    async fn read_on(&mut self, mut connection: Connection, hashes: &str) -> Result<HashMap<String, ValidSecret>> {
        let select = sqlx::query(self.select.clone()).bind(hashes).bind(&self.store.project).bind(now());
        let rows = select.fetch_all(&mut connection).await?;
        self.connection = Some(connection);
        let credential = |row| {
            let (grant, hash): (_, String) = (Grant::read(row)?, row.try_get(13)?);
            let (purpose, binding, generation) = (row.try_get(14)?, row.try_get(15)?, row.try_get(16)?);
            let sealed_key = row.try_get(17)?;
            Ok((hash.clone(), ValidSecret { grant, binding, hash, purpose, generation, presented_at: 0, sealed_key }))
        };
        rows.iter().map(credential).collect()
    }
}
