CREATE TABLE hotcount_format (
    version integer NOT NULL PRIMARY KEY
) ENGINE = InnoDB;
CREATE TABLE hotcount_names (
    name varbinary(128) NOT NULL PRIMARY KEY,
    kind varbinary(32) NOT NULL,
    key_type varbinary(32) NOT NULL,
    value_column varbinary(1024) NOT NULL,
    key_column varbinary(1024) NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
CREATE TABLE hotcount_counters (
    name varbinary(128) NOT NULL,
    `key` varbinary(2048) NOT NULL,
    value bigint,
    expires_at datetime(6),
    PRIMARY KEY (name, `key`)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
CREATE TABLE hotcount_ledger (
    writer varbinary(32) NOT NULL,
    part integer NOT NULL,
    batch bigint NOT NULL,
    receipt mediumblob NOT NULL,
    expires_at datetime(6),
    PRIMARY KEY (writer, part)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
CREATE TABLE hotcount_requests (
    name varbinary(128) NOT NULL,
    `key` varbinary(2048) NOT NULL,
    id varbinary(128) NOT NULL,
    record varbinary(255) NOT NULL,
    expires_at datetime(6) NOT NULL,
    PRIMARY KEY (name, `key`, id),
    INDEX hotcount_requests_expiry (expires_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
CREATE TABLE posts (id integer PRIMARY KEY, likes integer);

INSERT INTO posts VALUES (1, 5);
INSERT INTO hotcount_format VALUES (1);
INSERT INTO hotcount_names VALUES
    ('views', 'counters', 'text', '', ''),
    ('blobs', 'counters', 'bytes', '', ''),
    ('sale', 'stock', 'integer', '', ''),
    ('likes', 'counters', 'integer', '"posts"."likes"', '"id"');
INSERT INTO hotcount_counters VALUES
    ('views', '/home', 42, NULL),
    ('blobs', '00ff', 7, NULL),
    ('sale', '-3', 8, NULL);
INSERT INTO hotcount_ledger VALUES
    ('000000000000000000000000000000ab', 0, 6,
     '[["1","deferred"],["2",{"rejected":"missing_row"}],["3",{"answ', '3000-01-01 00:00:00'),
    ('000000000000000000000000000000ab', 1, 6,
     'ered":[{"value":4},"yes",{"refused":"id_reused"}]}]]', NULL);
INSERT INTO hotcount_requests VALUES
    ('views', '/home', 'r-1', '{"added":[2,40]}', '3000-01-01 00:00:00'),
    ('sale', '-3', 'p-1', '{"put":10}', '3000-01-01 00:00:00'),
    ('sale', '-3', 'o-1', '{"taken":2}', '3000-01-01 00:00:00'),
    ('sale', '-3', 'o-2', '"released"', '3000-01-01 00:00:00');
