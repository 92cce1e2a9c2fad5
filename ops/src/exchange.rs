//! Trades a code or a refresh token for new tokens, once. A second use means that it was stolen, and ends the grant.

use std::time::Duration;

use crate::grants::{delete, issue};
use crate::store::in_time;
use crate::{Credential, Ops, Purpose, Result, after, clients, now};

/// How many used refresh tokens a grant remembers. An older one is refused without ending the grant.
const REMEMBERED: i64 = 1000;

/// What a client is given.
#[non_exhaustive]
pub struct Tokens {
    /// The bearer.
    pub access: String,
    /// How long that lasts.
    pub lifetime: Duration,
    /// Good for one exchange.
    pub refresh: String,
}

impl Ops {
    /// `None` if it has been used or revoked. A grant's lifetime counts from the exchange of its code.
    pub async fn exchange(
        &self,
        used: &Credential,
        access_lifetime: Duration,
        grant_lifetime: Duration,
    ) -> Result<Option<Tokens>> {
        let (prefix, generation) = (&used.grant.prefix, used.generation + 1);
        let ends_at = if used.purpose == Purpose::Code.name() { after(grant_lifetime) } else { used.grant.expires_at };
        in_time(async {
            let mut transaction = self.store.begin().await?;
            // This locks the grant first, as a revocation does.
            let extend = sqlx::query("UPDATE cortex_grants SET expires_at = $1 WHERE prefix = $2");
            extend.bind(ends_at).bind(prefix).execute(&mut *transaction).await?;
            let spend =
                sqlx::query("UPDATE cortex_secrets SET is_used = 1, expires_at = $1 WHERE hash = $2 AND is_used = 0");
            if spend.bind(ends_at).bind(&used.hash).execute(&mut *transaction).await?.rows_affected() == 0 {
                delete(&mut transaction, prefix).await?;
                transaction.commit().await?;
                tracing::warn!(grant = prefix, "a code or a refresh token was used twice, so its grant is revoked");
                return Ok(None);
            }
            let forget = sqlx::query("DELETE FROM cortex_secrets WHERE prefix = $1 AND generation < $2");
            forget.bind(prefix).bind(generation - REMEMBERED).execute(&mut *transaction).await?;
            clients::keep(&mut transaction, &used.grant.terms.client_id, ends_at).await?;

            let lifetime = access_lifetime.min(Duration::from_millis((ends_at - now()).max(0) as u64));
            let access = issue(&mut transaction, prefix, Purpose::Bearer, "", generation, after(lifetime)).await?;
            let refresh = issue(&mut transaction, prefix, Purpose::Refresh, "", generation, ends_at).await?;
            transaction.commit().await?;
            Ok(Some(Tokens { access, lifetime, refresh }))
        })
        .await
    }
}
