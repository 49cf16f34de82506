CREATE TABLE hotcount_format (
    version integer PRIMARY KEY
);
CREATE TABLE hotcount_names (
    name text COLLATE "C" PRIMARY KEY,
    kind text NOT NULL,
    key_type text NOT NULL,
    value_column text NOT NULL,
    key_column text NOT NULL
);
CREATE TABLE hotcount_counters (
    name text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    value bigint,
    expires_at timestamptz,
    PRIMARY KEY (name, key)
) WITH (fillfactor = 70);
CREATE TABLE hotcount_ledger (
    writer text COLLATE "C" PRIMARY KEY,
    batch bigint NOT NULL,
    receipt text NOT NULL,
    expires_at timestamptz NOT NULL
);
CREATE TABLE hotcount_requests (
    name text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    record text NOT NULL,
    expires_at timestamptz NOT NULL,
    PRIMARY KEY (name, key, id)
);
CREATE INDEX hotcount_requests_expiry ON hotcount_requests (expires_at);
CREATE TABLE posts (id integer PRIMARY KEY, likes integer);

INSERT INTO posts VALUES (1, 5);
INSERT INTO hotcount_format VALUES (1);
INSERT INTO hotcount_names VALUES
    ('views', 'counters', 'text', '', ''),
    ('blobs', 'counters', 'bytes', '', ''),
    ('sale', 'stock', 'integer', '', ''),
    ('likes', 'counters', 'integer', '"public"."posts"."likes"', '"id"');
INSERT INTO hotcount_counters VALUES
    ('views', '/home', 42, NULL),
    ('blobs', '00ff', 7, NULL),
    ('sale', '-3', 8, NULL);
INSERT INTO hotcount_ledger VALUES (
    '000000000000000000000000000000ab',
    6,
    '[["1","deferred"],["2",{"rejected":"missing_row"}],["3",{"answered":[{"value":4},"yes",{"refused":"id_reused"}]}]]',
    '3000-01-01 00:00:00+00'
);
INSERT INTO hotcount_requests VALUES
    ('views', '/home', 'r-1', '{"added":[2,40]}', '3000-01-01 00:00:00+00'),
    ('sale', '-3', 'p-1', '{"put":10}', '3000-01-01 00:00:00+00'),
    ('sale', '-3', 'o-1', '{"taken":2}', '3000-01-01 00:00:00+00'),
    ('sale', '-3', 'o-2', '"released"', '3000-01-01 00:00:00+00');
