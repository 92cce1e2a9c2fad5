-- Times are milliseconds since 1970. No secret is stored, only its SHA-256.

CREATE TABLE cortex_grants (
    prefix TEXT PRIMARY KEY,
    project TEXT NOT NULL,
    kind TEXT NOT NULL,
    subject TEXT NOT NULL,
    claims TEXT NOT NULL,
    label TEXT NOT NULL,
    client_id TEXT NOT NULL,
    audience TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX cortex_grants_by_subject ON cortex_grants (project, subject);
CREATE INDEX cortex_grants_by_expiry ON cortex_grants (expires_at);

CREATE TABLE cortex_secrets (
    hash TEXT PRIMARY KEY,
    prefix TEXT NOT NULL REFERENCES cortex_grants ON DELETE CASCADE,
    purpose TEXT NOT NULL,
    binding TEXT NOT NULL,
    generation BIGINT NOT NULL,
    is_used BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX cortex_secrets_by_grant ON cortex_secrets (prefix, generation);
CREATE INDEX cortex_secrets_by_expiry ON cortex_secrets (expires_at);

CREATE TABLE cortex_clients (
    id TEXT PRIMARY KEY,
    project TEXT NOT NULL,
    name TEXT NOT NULL,
    redirect_uris TEXT NOT NULL,
    secret_hash TEXT NOT NULL,
    is_used BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX cortex_clients_by_age ON cortex_clients (project, is_used, expires_at);

CREATE TABLE cortex_approvals (
    hash TEXT PRIMARY KEY,
    project TEXT NOT NULL,
    owner TEXT NOT NULL,
    call_hash TEXT NOT NULL,
    answer TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX cortex_approvals_by_owner ON cortex_approvals (project, owner);

CREATE TABLE cortex_audit (
    id {serial},
    project TEXT NOT NULL,
    at BIGINT NOT NULL,
    subject TEXT NOT NULL,
    protocol TEXT NOT NULL,
    client TEXT NOT NULL,
    action TEXT NOT NULL,
    target TEXT NOT NULL,
    outcome TEXT NOT NULL,
    count BIGINT NOT NULL,
    milliseconds BIGINT NOT NULL,
    trace_id TEXT NOT NULL,
    input TEXT NOT NULL,
    statement TEXT NOT NULL
);
CREATE INDEX cortex_audit_by_subject ON cortex_audit (subject, id);
