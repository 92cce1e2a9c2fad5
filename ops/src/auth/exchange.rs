//! Trades a code or a refresh token for new tokens. A second use means that it was stolen, and ends the grant.
//!
//! But clients share a refresh token between calls and between processes, and race to use it. So for a while it can be
//! used again, until one of the tokens that it gave has been used in turn.

use std::time::Duration;

use super::grants::{delete, issue};
use super::{AuthStore, clients};
use crate::connection::Connection;
use crate::store::with_timeout;
use crate::{Purpose, Result, ValidSecret, after, now};

/// How many used refresh tokens a grant remembers. An older one is refused without ending the grant.
const REMEMBERED: i64 = 1000;

const GRACE_MILLISECONDS: i64 = 10 * 60 * 1000;
const MAX_USES: i64 = 100;

/// What a client is given.
#[non_exhaustive]
pub struct TokenPair {
    /// The bearer.
    pub access: String,
    /// How long that lasts.
    pub lifetime: Duration,
    /// Good for one exchange.
    pub refresh: String,
}

impl AuthStore {
    /// `None` if it has been used or revoked. A grant's lifetime counts from the exchange of its code.
    pub async fn exchange(
        &self,
        used: &ValidSecret,
        access_lifetime: Duration,
        grant_lifetime: Duration,
    ) -> Result<Option<TokenPair>> {
        let (prefix, generation) = (&used.grant.prefix, used.generation + 1);
        let ends_at = if used.purpose == Purpose::Code.name() { after(grant_lifetime) } else { used.grant.expires_at };
        with_timeout(async {
            let mut transaction = self.store.begin().await?;
            // This locks the grant first, as a revocation does.
            let extend = sqlx::query("UPDATE cortex_grants SET expires_at = $1 WHERE prefix = $2");
            extend.bind(ends_at).bind(prefix).execute(&mut *transaction).await?;
            let spend =
                sqlx::query("UPDATE cortex_secrets SET is_used = $1, expires_at = $2 WHERE hash = $3 AND is_used = 0");
            let is_first =
                spend.bind(now()).bind(ends_at).bind(&used.hash).execute(&mut *transaction).await?.rows_affected() == 1;
            if !is_first && !is_in_grace(&mut transaction, used).await? {
                delete(&mut transaction, prefix).await?;
                transaction.commit().await?;
                tracing::warn!(grant = prefix, "a code or a refresh token was used twice, so its grant is revoked");
                return Ok(None);
            }
            let forget = sqlx::query("DELETE FROM cortex_secrets WHERE prefix = $1 AND generation < $2");
            forget.bind(prefix).bind(generation - REMEMBERED).execute(&mut *transaction).await?;
            clients::keep(&mut transaction, &used.grant.terms.client_id, ends_at).await?;

            let lifetime = access_lifetime.min(Duration::from_millis((ends_at - now()).max(0) as u64));
            let grant = (prefix.as_str(), &used.grant.terms);
            let access = issue(&mut transaction, grant, Purpose::Bearer, "", generation, after(lifetime)).await?;
            let refresh = issue(&mut transaction, grant, Purpose::Refresh, &used.hash, generation, ends_at).await?;
            transaction.commit().await?;
            Ok(Some(TokenPair { access, lifetime, refresh }))
        })
        .await
    }
}

/// A refresh token's binding is the hash of the one that it was traded for.
async fn is_in_grace(connection: &mut Connection, used: &ValidSecret) -> Result<bool> {
    const SELECT: &str = "SELECT count(*) FROM cortex_secrets WHERE hash = $1 AND purpose = 'refresh' AND is_used > $2 \
        AND (SELECT count(*) FROM cortex_secrets WHERE prefix = $3 AND binding = $1) < $4 \
        AND NOT EXISTS (SELECT 1 FROM cortex_secrets WHERE prefix = $3 AND binding = $1 AND is_used BETWEEN 1 AND $5)";
    let select = sqlx::query_scalar::<_, i64>(SELECT).bind(&used.hash).bind(now() - GRACE_MILLISECONDS);
    Ok(select.bind(&used.grant.prefix).bind(MAX_USES).bind(used.presented_at).fetch_one(connection).await? == 1)
}
