CREATE TABLE IF NOT EXISTS hotcount_counters (
    name String,
    key String,
    value Int128,
    writes UInt64 DEFAULT 1,
    note SimpleAggregateFunction(max, String),
    expires_at SimpleAggregateFunction(max, DateTime64(3, 'UTC'))
)
ENGINE = SummingMergeTree
ORDER BY (name, key)
SETTINGS non_replicated_deduplication_window = 10000,
    fsync_after_insert = 1,
    fsync_part_directory = 1,
    min_rows_to_fsync_after_merge = 1
COMMENT 'hotcount format 1'
