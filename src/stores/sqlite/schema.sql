CREATE TABLE IF NOT EXISTS hotcount_format (
    version INTEGER PRIMARY KEY
);
CREATE TABLE IF NOT EXISTS hotcount_names (
    name TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    key_type TEXT NOT NULL,
    value_column TEXT NOT NULL,
    key_column TEXT NOT NULL
) WITHOUT ROWID;
-- Times are milliseconds since 1970. Here, expires_at is reserved.
CREATE TABLE IF NOT EXISTS hotcount_counters (
    name TEXT NOT NULL,
    key TEXT NOT NULL,
    value INTEGER NOT NULL,
    expires_at INTEGER,
    PRIMARY KEY (name, key)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS hotcount_ledger (
    writer TEXT NOT NULL PRIMARY KEY,
    batch INTEGER NOT NULL,
    receipt TEXT NOT NULL,
    expires_at INTEGER NOT NULL
);
CREATE TABLE IF NOT EXISTS hotcount_requests (
    name TEXT NOT NULL,
    key TEXT NOT NULL,
    id TEXT NOT NULL,
    record TEXT NOT NULL,
    expires_at INTEGER NOT NULL,
    PRIMARY KEY (name, key, id)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS hotcount_requests_expiry ON hotcount_requests (expires_at);
INSERT INTO hotcount_format SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM hotcount_format);
