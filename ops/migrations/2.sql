-- `shares` is a JSON list of subjects. `file_digest` is that of the last manifest that came from a file.
CREATE TABLE cortex_agents (
    project TEXT NOT NULL,
    name TEXT NOT NULL,
    file_digest TEXT NOT NULL,
    version BIGINT NOT NULL,
    owner TEXT NOT NULL,
    visibility TEXT NOT NULL,
    shares TEXT NOT NULL,
    access_revision BIGINT NOT NULL,
    PRIMARY KEY (project, name)
);

-- `author` is empty for a version that came from a file.
CREATE TABLE cortex_agent_versions (
    project TEXT NOT NULL,
    name TEXT NOT NULL,
    version BIGINT NOT NULL,
    at BIGINT NOT NULL,
    author TEXT NOT NULL,
    manifest TEXT NOT NULL,
    PRIMARY KEY (project, name, version)
);

-- `record` is a JSON object.
CREATE TABLE cortex_ledger (
    id {serial},
    project TEXT NOT NULL,
    at BIGINT NOT NULL,
    subject TEXT NOT NULL,
    agent TEXT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX cortex_ledger_by_subject ON cortex_ledger (subject, id);

CREATE TABLE cortex_handovers (
    hash TEXT PRIMARY KEY,
    message TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
