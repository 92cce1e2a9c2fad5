//! Questions that wait for a person's yes. Each is about one call, is answered by its owner alone, and counts once.

use std::time::Duration;

use super::RunStore;
use crate::store::with_timeout;
use crate::{Error, Result, after, digest, now, random};

const MAX_OPEN: i64 = 100;

/// The state of a request for approval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ApprovalState {
    /// Nobody has answered yet.
    Open,
    /// The call may run, this once.
    Given,
    /// The person said no.
    Declined,
    /// There is no such question about this call, or not any more.
    Unknown,
}

impl RunStore {
    /// Opens a question about `call`, and gives the ticket that it is known by.
    pub async fn request_approval(&self, owner: &str, call: &str, timeout: Duration) -> Result<String> {
        const OPEN: &str =
            "SELECT count(*) FROM cortex_approvals WHERE project = $1 AND owner = $2 AND expires_at > $3";
        let (ticket, owner, project) = (random::<24>(), digest(owner), &self.store.project);
        with_timeout(async {
            let pool = self.store.pool().await?;
            let open: i64 = sqlx::query_scalar(OPEN).bind(project).bind(&owner).bind(now()).fetch_one(pool).await?;
            if open >= MAX_OPEN {
                return Err(Error::Refused(format!("{MAX_OPEN} calls are waiting for approval already.")));
            }
            let insert = sqlx::query("INSERT INTO cortex_approvals VALUES ($1, $2, $3, $4, '', $5)");
            let insert = insert.bind(digest(&ticket)).bind(project).bind(&owner).bind(digest(call));
            Ok(insert.bind(after(timeout)).execute(pool).await?)
        })
        .await?;
        Ok(ticket)
    }

    /// Records the first answer to one of the owner's questions. Says whether this was it.
    pub async fn answer_approval(&self, owner: &str, ticket: &str, is_yes: bool) -> Result<bool> {
        const UPDATE: &str = "UPDATE cortex_approvals SET answer = $1 \
                              WHERE hash = $2 AND project = $3 AND owner = $4 AND answer = '' AND expires_at > $5";
        let update = sqlx::query(UPDATE).bind(if is_yes { "yes" } else { "no" }).bind(digest(ticket));
        let update = update.bind(&self.store.project).bind(digest(owner)).bind(now());
        with_timeout(async { Ok(update.execute(self.store.pool().await?).await?.rows_affected() == 1) }).await
    }

    /// Removes one of the owner's questions. Says whether it was still there, and so whether nobody took its answer.
    pub async fn withdraw_approval(&self, owner: &str, ticket: &str) -> Result<bool> {
        let delete = sqlx::query("DELETE FROM cortex_approvals WHERE hash = $1 AND project = $2 AND owner = $3");
        let delete = delete.bind(digest(ticket)).bind(&self.store.project).bind(digest(owner));
        with_timeout(async { Ok(delete.execute(self.store.pool().await?).await?.rows_affected() == 1) }).await
    }

    /// Takes the answer away, if there is one. Of several who try at once, one gets it.
    pub async fn take_approval(&self, owner: &str, ticket: &str, call: &str) -> Result<ApprovalState> {
        const SELECT: &str = "SELECT answer FROM cortex_approvals \
                              WHERE hash = $1 AND project = $2 AND owner = $3 AND call_hash = $4 AND expires_at > $5";
        let select = sqlx::query_scalar::<_, String>(SELECT).bind(digest(ticket)).bind(&self.store.project);
        let select = select.bind(digest(owner)).bind(digest(call)).bind(now());
        with_timeout(async {
            let pool = self.store.pool().await?;
            let answer = match select.fetch_optional(pool).await?.as_deref() {
                None => return Ok(ApprovalState::Unknown),
                Some("") => return Ok(ApprovalState::Open),
                Some("yes") => ApprovalState::Given,
                Some(_) => ApprovalState::Declined,
            };
            let delete = sqlx::query("DELETE FROM cortex_approvals WHERE hash = $1").bind(digest(ticket));
            Ok(if delete.execute(pool).await?.rows_affected() == 1 { answer } else { ApprovalState::Unknown })
        })
        .await
    }
}
