-- The demo's schema is written for SQLite, and PostgreSQL lacks only this.
CREATE DOMAIN datetime AS timestamptz;
