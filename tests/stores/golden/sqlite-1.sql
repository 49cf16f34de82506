CREATE TABLE hotcount_format (
    version INTEGER PRIMARY KEY
);
CREATE TABLE hotcount_names (
    name TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    key_type TEXT NOT NULL,
    value_column TEXT NOT NULL,
    key_column TEXT NOT NULL
) WITHOUT ROWID;
CREATE TABLE hotcount_counters (
    name TEXT NOT NULL,
    key TEXT NOT NULL,
    value INTEGER NOT NULL,
    expires_at INTEGER,
    PRIMARY KEY (name, key)
) WITHOUT ROWID;
CREATE TABLE hotcount_ledger (
    writer TEXT NOT NULL PRIMARY KEY,
    batch INTEGER NOT NULL,
    receipt TEXT NOT NULL,
    expires_at INTEGER NOT NULL
);
CREATE TABLE hotcount_requests (
    name TEXT NOT NULL,
    key TEXT NOT NULL,
    id TEXT NOT NULL,
    record TEXT NOT NULL,
    expires_at INTEGER NOT NULL,
    PRIMARY KEY (name, key, id)
) WITHOUT ROWID;
CREATE INDEX hotcount_requests_expiry ON hotcount_requests (expires_at);
CREATE TABLE posts (id integer PRIMARY KEY, likes integer);

INSERT INTO posts VALUES (1, 5);
INSERT INTO hotcount_format VALUES (1);
INSERT INTO hotcount_names VALUES
    ('views', 'counters', 'text', '', ''),
    ('blobs', 'counters', 'bytes', '', ''),
    ('sale', 'stock', 'integer', '', ''),
    ('likes', 'counters', 'integer', '"main"."posts"."likes"', '"id"');
INSERT INTO hotcount_counters VALUES
    ('views', '/home', 42, NULL),
    ('blobs', '00ff', 7, NULL),
    ('sale', '-3', 8, NULL);
INSERT INTO hotcount_ledger VALUES (
    '000000000000000000000000000000ab',
    6,
    '[["1","deferred"],["2",{"rejected":"missing_row"}],["3",{"answered":[{"value":4},"yes",{"refused":"id_reused"}]}]]',
    32503680000000
);
INSERT INTO hotcount_requests VALUES
    ('views', '/home', 'r-1', '{"added":[2,40]}', 32503680000000),
    ('sale', '-3', 'p-1', '{"put":10}', 32503680000000),
    ('sale', '-3', 'o-1', '{"taken":2}', 32503680000000),
    ('sale', '-3', 'o-2', '"released"', 32503680000000);
