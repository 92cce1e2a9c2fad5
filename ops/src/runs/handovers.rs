//! Messages that one gateway leaves for another: a run's next update, or that its client has cancelled it.

use std::time::Duration;

use super::RunStore;
use crate::store::with_timeout;
use crate::{Result, after, digest, now};

impl RunStore {
    /// Leaves a message for whoever knows `key`, unless there is one already.
    pub async fn hand_over(&self, key: &str, message: &str, lifetime: Duration) -> Result<()> {
        let insert = sqlx::query("INSERT INTO cortex_handovers VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
        let insert = insert.bind(self.handover_hash(key)).bind(message).bind(after(lifetime));
        with_timeout(async { Ok(insert.execute(self.store.pool().await?).await.map(drop)?) }).await
    }

    /// Takes the message away, if there is one.
    pub async fn take_over(&self, key: &str) -> Result<Option<String>> {
        const SELECT: &str = "SELECT message FROM cortex_handovers WHERE hash = $1 AND expires_at > $2";
        let hash = self.handover_hash(key);
        with_timeout(async {
            let pool = self.store.pool().await?;
            let message = sqlx::query_scalar(SELECT).bind(&hash).bind(now()).fetch_optional(pool).await?;
            if message.is_some() {
                sqlx::query("DELETE FROM cortex_handovers WHERE hash = $1").bind(&hash).execute(pool).await?;
            }
            Ok(message)
        })
        .await
    }

    fn handover_hash(&self, key: &str) -> String {
        digest(&format!("{} {key}", self.store.project))
    }
}
