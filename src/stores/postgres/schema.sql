CREATE TABLE IF NOT EXISTS hotcount_format (
    version integer PRIMARY KEY
);
CREATE TABLE IF NOT EXISTS hotcount_names (
    name text COLLATE "C" PRIMARY KEY,
    kind text NOT NULL,
    key_type text NOT NULL,
    value_column text NOT NULL,
    key_column text NOT NULL
);
-- value is NULL only inside the transaction that creates the row. expires_at is reserved.
-- The spare room in each page lets updates leave the index alone.
CREATE TABLE IF NOT EXISTS hotcount_counters (
    name text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    value bigint,
    expires_at timestamptz,
    PRIMARY KEY (name, key)
) WITH (fillfactor = 70);
CREATE TABLE IF NOT EXISTS hotcount_ledger (
    writer text COLLATE "C" PRIMARY KEY,
    batch bigint NOT NULL,
    receipt text NOT NULL,
    expires_at timestamptz NOT NULL
);
CREATE TABLE IF NOT EXISTS hotcount_requests (
    name text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    record text NOT NULL,
    expires_at timestamptz NOT NULL,
    PRIMARY KEY (name, key, id)
);
CREATE INDEX IF NOT EXISTS hotcount_requests_expiry ON hotcount_requests (expires_at);
INSERT INTO hotcount_format SELECT 1 WHERE NOT EXISTS (SELECT FROM hotcount_format);
