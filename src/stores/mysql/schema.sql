CREATE TABLE IF NOT EXISTS hotcount_format (
    version integer NOT NULL PRIMARY KEY
) ENGINE = InnoDB;
-- Text is UTF-8 in binary columns, which no collation merges or pads. Times are in UTC.
CREATE TABLE IF NOT EXISTS hotcount_names (
    name varbinary(128) NOT NULL PRIMARY KEY,
    kind varbinary(32) NOT NULL,
    key_type varbinary(32) NOT NULL,
    value_column varbinary(1024) NOT NULL,
    key_column varbinary(1024) NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
-- value is NULL only inside the transaction that creates the row. expires_at is reserved.
CREATE TABLE IF NOT EXISTS hotcount_counters (
    name varbinary(128) NOT NULL,
    `key` varbinary(2048) NOT NULL,
    value bigint,
    expires_at datetime(6),
    PRIMARY KEY (name, `key`)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
-- Part 0 is the entry. A long receipt goes on in parts 1, 2 and so on, which have no expires_at.
CREATE TABLE IF NOT EXISTS hotcount_ledger (
    writer varbinary(32) NOT NULL,
    part integer NOT NULL,
    batch bigint NOT NULL,
    receipt mediumblob NOT NULL,
    expires_at datetime(6),
    PRIMARY KEY (writer, part)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
CREATE TABLE IF NOT EXISTS hotcount_requests (
    name varbinary(128) NOT NULL,
    `key` varbinary(2048) NOT NULL,
    id varbinary(128) NOT NULL,
    record varbinary(255) NOT NULL,
    expires_at datetime(6) NOT NULL,
    PRIMARY KEY (name, `key`, id),
    INDEX hotcount_requests_expiry (expires_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
INSERT IGNORE INTO hotcount_format (version) VALUES (1);
