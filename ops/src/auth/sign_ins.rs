//! A provider's refresh token, by which the host asks again about a person who signed in there.
//!
//! It is stored sealed. Its key is stored only under the secrets of the grants that rest on it, so the store alone does
//! not give it away. A provider may take each token only once, so one gateway at a time gets to use it.

use std::fmt;
use std::time::Duration;

use super::AuthStore;
use crate::secret::{seal, unseal};
use crate::store::with_timeout;
use crate::{Result, after, now, random};

/// Longer than a provider is waited for.
const LEASE: Duration = Duration::from_secs(30);

/// Refers to one stored refresh token.
#[derive(Clone)]
pub struct SignIn {
    pub(crate) id: String,
    /// Empty unless the grant was found by one of its secrets.
    pub(crate) key: String,
}

/// The latest answer from the provider.
pub struct ProviderSession {
    /// For the next time.
    pub refresh_token: String,
    /// A JSON object.
    pub claims: String,
    /// When to ask again, by [`now`].
    pub fresh_until: i64,
}

/// Whether a sign-in needs refreshing.
pub enum SignInState {
    /// These claims hold.
    Fresh(String),
    /// The caller alone may ask the provider now, and must then renew or end it.
    Due(ProviderSession),
    /// Someone else is asking.
    Leased,
    /// The provider no longer vouches for the person.
    Ended,
}

impl fmt::Debug for SignIn {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.id)
    }
}

impl AuthStore {
    /// It is deleted once no grant rests on it.
    pub async fn keep_sign_in(&self, first: &ProviderSession) -> Result<SignIn> {
        let sign_in = SignIn { id: random::<16>(), key: random::<32>() };
        let insert = sqlx::query("INSERT INTO cortex_sign_ins VALUES ($1, $2, $3, $4, $5)").bind(&sign_in.id);
        let insert = insert.bind(seal(&first.refresh_token, &sign_in.key)).bind(&first.claims);
        let insert = insert.bind(first.fresh_until).bind(now());
        with_timeout(async { Ok(insert.execute(self.store.pool().await?).await?) }).await?;
        Ok(sign_in)
    }

    /// Takes the lease if the provider is to be asked.
    pub async fn sign_in_state(&self, sign_in: &SignIn) -> Result<SignInState> {
        const SELECT: &str =
            "SELECT sealed_token, claims, fresh_until, leased_until FROM cortex_sign_ins WHERE id = $1";
        const TAKE: &str =
            "UPDATE cortex_sign_ins SET leased_until = $1 WHERE id = $2 AND leased_until = $3 AND sealed_token = $4";
        with_timeout(async {
            let pool = self.store.pool().await?;
            let found: Option<(String, String, i64, i64)> =
                sqlx::query_as(SELECT).bind(&sign_in.id).fetch_optional(pool).await?;
            let Some((sealed, claims, fresh_until, leased_until)) = found else { return Ok(SignInState::Ended) };
            if fresh_until > now() {
                return Ok(SignInState::Fresh(claims));
            }
            let Some(refresh_token) = unseal(&sealed, &sign_in.key) else { return Ok(SignInState::Ended) };
            let take = sqlx::query(TAKE).bind(after(LEASE)).bind(&sign_in.id).bind(leased_until).bind(&sealed);
            let is_ours = leased_until <= now() && take.execute(pool).await?.rows_affected() == 1;
            Ok(if is_ours {
                SignInState::Due(ProviderSession { refresh_token, claims, fresh_until })
            } else {
                SignInState::Leased
            })
        })
        .await
    }

    /// Stores what the provider said, and gives the lease back.
    pub async fn renew_sign_in(&self, sign_in: &SignIn, said: &ProviderSession) -> Result<()> {
        const UPDATE: &str = "UPDATE cortex_sign_ins SET sealed_token = $1, claims = $2, fresh_until = $3, leased_until = $4 WHERE id = $5";
        let update = sqlx::query(UPDATE).bind(seal(&said.refresh_token, &sign_in.key)).bind(&said.claims);
        let update = update.bind(said.fresh_until).bind(0_i64).bind(&sign_in.id);
        with_timeout(async { Ok(update.execute(self.store.pool().await?).await.map(drop)?) }).await
    }

    /// Ends every grant that rests on it.
    pub async fn end_sign_in(&self, sign_in: &SignIn) -> Result<()> {
        with_timeout(async {
            for delete in ["DELETE FROM cortex_sign_ins WHERE id = $1", "DELETE FROM cortex_grants WHERE sign_in = $1"]
            {
                sqlx::query(delete).bind(&sign_in.id).execute(self.store.pool().await?).await?;
            }
            Ok(())
        })
        .await
    }
}
