-- A person is a subject together with a tenant. An empty tenant is one that is not known, and is nobody's.
ALTER TABLE cortex_grants ADD COLUMN tenant TEXT NOT NULL DEFAULT '';
ALTER TABLE cortex_audit ADD COLUMN tenant TEXT NOT NULL DEFAULT '';
ALTER TABLE cortex_ledger ADD COLUMN tenant TEXT NOT NULL DEFAULT '';
ALTER TABLE cortex_agents ADD COLUMN owner_tenant TEXT NOT NULL DEFAULT '';
-- A JSON list, in step with `shares`.
ALTER TABLE cortex_agents ADD COLUMN share_tenants TEXT NOT NULL DEFAULT '[]';
DROP INDEX cortex_audit_by_subject;
DROP INDEX cortex_ledger_by_subject;
CREATE INDEX cortex_audit_by_person ON cortex_audit (project, subject, tenant, id);
CREATE INDEX cortex_ledger_by_person ON cortex_ledger (project, subject, tenant, id);

-- The claims that make up a project's tenants, as a JSON list.
CREATE TABLE cortex_tenancies (
    project TEXT PRIMARY KEY,
    claims TEXT NOT NULL
);

-- What the grants showed of each subject. It is used and emptied once the project's tenancy is known.
CREATE TABLE cortex_former_claims (
    project TEXT NOT NULL,
    subject TEXT NOT NULL,
    claims TEXT NOT NULL
);
INSERT INTO cortex_former_claims SELECT DISTINCT project, subject, claims FROM cortex_grants;

-- Its claims stand until `vouched_until`, unless the host can ask again. `is_known` is 1 if the application knows the user.
ALTER TABLE cortex_grants ADD COLUMN vouched_until BIGINT NOT NULL DEFAULT 0;
ALTER TABLE cortex_grants ADD COLUMN is_known BIGINT NOT NULL DEFAULT 0;
ALTER TABLE cortex_grants ADD COLUMN sign_in TEXT NOT NULL DEFAULT '';
UPDATE cortex_grants SET vouched_until = expires_at;

-- The key of the grant's sign-in, sealed with the secret itself. From now on `is_used` is the time of the first use.
ALTER TABLE cortex_secrets ADD COLUMN sealed_key TEXT NOT NULL DEFAULT '';

-- A provider's refresh token, which a session shares with all that is made in it.
CREATE TABLE cortex_sign_ins (
    id TEXT PRIMARY KEY,
    sealed_token TEXT NOT NULL,
    claims TEXT NOT NULL,
    fresh_until BIGINT NOT NULL,
    leased_until BIGINT NOT NULL
);

-- Whoever may hold audit entries that are yet to be written. `batch` is the number of the last that was.
CREATE TABLE cortex_audit_writers (
    id TEXT PRIMARY KEY,
    project TEXT NOT NULL,
    process TEXT NOT NULL,
    batch BIGINT NOT NULL,
    seen_at BIGINT NOT NULL
);
