CREATE TABLE hotcount_counters (
    name String,
    key String,
    value Int128,
    writes UInt64 DEFAULT 1,
    note SimpleAggregateFunction(max, String),
    expires_at SimpleAggregateFunction(max, DateTime64(3, 'UTC'))
)
ENGINE = SummingMergeTree
ORDER BY (name, key)
SETTINGS non_replicated_deduplication_window = 10000
COMMENT 'hotcount format 1';
INSERT INTO hotcount_counters (name, key, value, note, expires_at) VALUES
    ('', 'name:views', 9223372036854775812, 'counters with text keys', 0),
    ('', 'name:likes', 7, 'counters with integer keys', 0),
    ('', 'name:hashes', 3, 'counters with bytes keys', 0),
    ('', 'writer:000000000000000000000000000000ab', 0, '00000000000000000000 []', '2200-01-01 00:00:00'),
    ('', 'writer:000000000000000000000000000000ab', 0, '00000000000000000002 [["full",{"rejected":"overflow"}]]', 0),
    ('views', 'full', 9223372036854775807, '', 0),
    ('views', '/home', 37, '', 0),
    ('views', '/home', 5, '', 0),
    ('likes', '-12', 7, '', 0),
    ('hashes', '01ff', 3, '', 0);
