//! A grant is one user's access, handed to one holder. Revoking it ends every secret that was issued under it.

use std::time::Duration;

use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row};

use super::AuthStore;
use crate::connection::Connection;
use crate::secret::seal;
use crate::store::with_timeout;
use crate::{Error, Person, Result, SignIn, after, digest, now, random};

/// The longest that anything is kept: ten years.
pub const MAX_LIFETIME_HOURS: u64 = 3650 * 24;

const MARK: &str = "cx_";
const PREFIX_BYTES: usize = 6;
const MAX_LABEL: usize = 100;
const MAX_SUBJECT: usize = 255;
const MAX_CLAIMS_BYTES: usize = 64 * 1024;

/// Of each kind, for one person.
const MAX_LIVE: i64 = 100;

pub(crate) const COLUMNS: &str = "g.prefix, g.kind, g.subject, g.claims, g.label, g.client_id, g.audience, g.created_at, \
                                  g.expires_at, g.tenant, g.vouched_until, g.is_known, g.sign_in";

/// How a grant came about.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GrantKind {
    /// It was minted for a headless client.
    Token,
    /// The user allowed an OAuth client.
    Consent,
    /// The user signed in with a browser.
    Session,
}

/// Whose access a grant holds, and for whom.
#[derive(Clone, Debug, Default)]
pub struct GrantTerms {
    /// Whom it is for.
    pub person: Person,
    /// A JSON object: those that the person signed in with, or that the operator gave.
    pub claims: String,
    /// How long the claims stand if the host cannot ask again, by [`now`].
    pub vouched_until: i64,
    /// Whether the application knows the user. An operator may also mint for a user whom it does not.
    pub is_known: bool,
    /// The provider's refresh token, if the person signed in there and it gave one.
    pub sign_in: Option<SignIn>,
    /// What people know it by.
    pub label: String,
    /// The OAuth client, if any.
    pub client_id: String,
    /// The resources that it is good for, with spaces between them. Empty means each of the project's.
    pub audience: String,
}

/// A grant as it is stored.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Grant {
    /// Its id, with which each of its secrets starts. It is no secret itself.
    pub prefix: String,
    /// How it came about.
    pub kind: GrantKind,
    /// What it allows.
    pub terms: GrantTerms,
    /// By [`now`].
    pub created_at: i64,
    /// By [`now`].
    pub expires_at: i64,
}

/// What a secret may be used as.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// An access token.
    Bearer,
    /// An authorization code.
    Code,
    /// A refresh token.
    Refresh,
    /// A browser's cookie.
    Session,
}

impl Purpose {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Bearer => "bearer",
            Self::Code => "code",
            Self::Refresh => "refresh",
            Self::Session => "session",
        }
    }
}

impl GrantKind {
    /// Its name in the store, and in lists.
    pub fn name(self) -> &'static str {
        match self {
            Self::Token => "token",
            Self::Consent => "oauth",
            Self::Session => "session",
        }
    }
}

impl Grant {
    /// Whether this could be a secret of ours, and so is no JWT.
    pub fn is_secret(text: &str) -> bool {
        text.starts_with(MARK)
    }

    pub(crate) fn read(row: &AnyRow) -> Result<Self> {
        let name: String = row.try_get(1)?;
        let kind =
            [GrantKind::Token, GrantKind::Consent, GrantKind::Session].into_iter().find(|kind| kind.name() == name);
        let kind = kind.ok_or_else(|| Error::Unavailable(format!("a grant is of the unknown kind {name:?}")))?;
        let text = |column: usize| row.try_get::<String, _>(column);
        let terms = GrantTerms {
            person: Person { subject: text(2)?, tenant: text(9)? },
            claims: text(3)?,
            vouched_until: row.try_get(10)?,
            is_known: row.try_get::<i64, _>(11)? != 0,
            sign_in: Some(text(12)?).filter(|id| !id.is_empty()).map(|id| SignIn { id, key: String::new() }),
            label: text(4)?,
            client_id: text(5)?,
            audience: text(6)?,
        };
        Ok(Self { prefix: text(0)?, kind, terms, created_at: row.try_get(7)?, expires_at: row.try_get(8)? })
    }
}

impl GrantTerms {
    fn check(&self) -> Result<()> {
        let is_plain = |text: &str, most| text.chars().count() <= most && !text.contains(char::is_control);
        let fault = if self.label.trim().is_empty() || !is_plain(&self.label, MAX_LABEL) {
            format!("A label has 1 to {MAX_LABEL} characters, on one line.")
        } else if !is_plain(&self.person.subject, MAX_SUBJECT) {
            format!("The claim 'sub' has at most {MAX_SUBJECT} characters, on one line.")
        } else if self.claims.len() > MAX_CLAIMS_BYTES {
            format!("The claims are larger than {} KiB.", MAX_CLAIMS_BYTES / 1024)
        } else {
            return Ok(());
        };
        Err(Error::Refused(fault))
    }
}

impl AuthStore {
    /// Makes a grant, and gives its first secret: a bearer, an authorization code or a cookie's value.
    ///
    /// `binding` comes back with that secret's [`ValidSecret`](crate::Credential). A person's oldest sessions and
    /// consents make room for new ones. Tokens do not, since something may depend on them.
    pub async fn grant(
        &self,
        kind: GrantKind,
        terms: &GrantTerms,
        lifetime: Duration,
        binding: &str,
    ) -> Result<String> {
        const OLDEST: &str = "SELECT prefix FROM cortex_grants WHERE project = $1 AND subject = $2 AND kind = $3 \
                              AND expires_at > $4 AND tenant = $6 ORDER BY created_at DESC LIMIT 1000 OFFSET $5";
        terms.check()?;
        let (prefix, expires_at) = (format!("{MARK}{}", random::<PREFIX_BYTES>()), after(lifetime));
        with_timeout(async {
            let mut transaction = self.store.begin().await?;
            let Person { subject, tenant } = &terms.person;
            let oldest =
                sqlx::query_scalar(OLDEST).bind(&self.store.project).bind(subject).bind(kind.name()).bind(now());
            let surplus: Vec<String> = oldest.bind(MAX_LIVE - 1).bind(tenant).fetch_all(&mut *transaction).await?;
            // Tokens with no subject are the operator's.
            for old in surplus.iter().filter(|_| !subject.is_empty()) {
                if kind == GrantKind::Token {
                    return Err(Error::Refused(format!("A user has at most {MAX_LIVE} tokens. Revoke one first.")));
                }
                delete(&mut transaction, old).await?;
            }
            let insert = sqlx::query(
                "INSERT INTO cortex_grants VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)",
            );
            let texts = [subject, &terms.claims, &terms.label, &terms.client_id, &terms.audience];
            let insert = insert.bind(&prefix).bind(&self.store.project).bind(kind.name());
            let insert = texts.into_iter().fold(insert, |insert, text| insert.bind(text));
            let insert = insert.bind(now()).bind(expires_at).bind(tenant).bind(terms.vouched_until);
            let sign_in = terms.sign_in.as_ref().map_or("", |sign_in| &sign_in.id);
            insert.bind(i64::from(terms.is_known)).bind(sign_in).execute(&mut *transaction).await?;
            let purpose = match kind {
                GrantKind::Token => Purpose::Bearer,
                GrantKind::Consent => Purpose::Code,
                GrantKind::Session => Purpose::Session,
            };
            let secret = issue(&mut transaction, (&prefix, terms), purpose, binding, 0, expires_at).await?;
            transaction.commit().await?;
            Ok(secret)
        })
        .await
    }

    /// The live grants, newest first: those of one subject in any tenant, or everyone's.
    pub async fn grants(&self, subject: Option<&str>) -> Result<Vec<Grant>> {
        self.grants_where(if subject.is_some() { "subject = $3" } else { "1 = 1" }, subject.as_slice()).await
    }

    /// One person's live tokens and consents, newest first.
    pub async fn grants_of(&self, person: &Person) -> Result<Vec<Grant>> {
        let condition = "subject = $3 AND tenant = $4 AND kind <> 'session'";
        self.grants_where(condition, &[&person.subject, &person.tenant]).await
    }

    /// Whether it has neither expired nor been revoked.
    pub async fn is_live(&self, grant: &Grant) -> Result<bool> {
        Ok(!self.grants_where("prefix = $3", &[&grant.prefix]).await?.is_empty())
    }

    /// Stores what has been learnt since it was made: that the application knows its user, or their tenant.
    pub async fn update_grant(&self, grant: &Grant, is_known: bool, tenant: &str) -> Result<()> {
        let update = sqlx::query("UPDATE cortex_grants SET is_known = $1, tenant = $2 WHERE prefix = $3");
        let update = update.bind(i64::from(is_known)).bind(tenant).bind(&grant.prefix);
        with_timeout(async { Ok(update.execute(self.store.pool().await?).await.map(drop)?) }).await
    }

    /// Ends one grant. Whether the caller may is for the caller to check.
    pub async fn revoke(&self, grant: &Grant) -> Result<()> {
        with_timeout(async { delete(&mut self.store.pool().await?.acquire().await?, &grant.prefix).await }).await
    }

    /// Ends a subject's tokens, consents and sessions, in one tenant or in all. Says how many there were.
    pub async fn revoke_subject(&self, subject: &str, tenant: Option<&str>) -> Result<u64> {
        const DELETE: &str =
            "DELETE FROM cortex_grants WHERE project = $1 AND subject = $2 AND expires_at > $3 AND $4 IN ('', tenant)";
        let delete =
            sqlx::query(DELETE).bind(&self.store.project).bind(subject).bind(now()).bind(tenant.unwrap_or_default());
        with_timeout(async { Ok(delete.execute(self.store.pool().await?).await?.rows_affected()) }).await
    }

    async fn grants_where(&self, condition: &str, values: &[&str]) -> Result<Vec<Grant>> {
        let select = format!(
            "SELECT {COLUMNS} FROM cortex_grants g WHERE project = $1 AND expires_at > $2 AND {condition} ORDER BY created_at DESC"
        );
        let select = sqlx::query(AssertSqlSafe(select)).bind(&self.store.project).bind(now());
        let select = values.iter().fold(select, |select, value| select.bind(*value));
        with_timeout(async { select.fetch_all(self.store.pool().await?).await?.iter().map(Grant::read).collect() })
            .await
    }
}

pub(crate) async fn issue(
    connection: &mut Connection,
    (prefix, terms): (&str, &GrantTerms),
    purpose: Purpose,
    binding: &str,
    generation: i64,
    expires_at: i64,
) -> Result<String> {
    let secret = format!("{prefix}_{}", random::<32>());
    let insert = sqlx::query("INSERT INTO cortex_secrets VALUES ($1, $2, $3, $4, $5, 0, $6, $7)");
    let insert = insert.bind(digest(&secret)).bind(prefix).bind(purpose.name()).bind(binding);
    let sealed_key = terms.sign_in.as_ref().map(|sign_in| seal(&sign_in.key, &secret)).unwrap_or_default();
    insert.bind(generation).bind(expires_at).bind(sealed_key).execute(connection).await?;
    Ok(secret)
}

pub(crate) async fn delete(connection: &mut Connection, prefix: &str) -> Result<()> {
    sqlx::query("DELETE FROM cortex_grants WHERE prefix = $1").bind(prefix).execute(connection).await?;
    Ok(())
}
