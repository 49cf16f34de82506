//! The settings that exact counts depend on, whatever the server's or the client's defaults are.

/// A block size of far more rows than a batch has, so that no batch is split.
const ONE_BLOCK: &str = "1000000";

/// Releases add and drop settings, and refuse unknown ones, so a server is sent those that it has.
pub const PINNED: &[(&str, &str)] = &[
    // An insert is stored when it returns, and a failure is never sent under status 200.
    ("async_insert", "0"),
    ("send_progress_in_http_headers", "0"),
    // A batch is one block.
    ("max_block_size", "65536"),
    ("max_insert_block_size", ONE_BLOCK),
    ("max_insert_block_size_bytes", "0"),
    ("min_insert_block_size_rows", ONE_BLOCK),
    ("min_insert_block_size_bytes", "0"),
    ("max_insert_threads", "1"),
    // Two attempts at a batch neither run together nor both count.
    ("replace_running_query", "0"),
    ("insert_deduplicate", "1"),
    ("deduplicate_insert", "enable"),
    ("deduplicate_insert_select", "enable_when_possible"),
    // A read is fresh, and from one snapshot.
    ("use_query_cache", "0"),
    ("select_sequential_consistency", "1"),
    ("allow_experimental_parallel_reading_from_replicas", "0"),
    // A result is whole, or an error.
    ("limit", "0"),
    ("offset", "0"),
    ("group_by_overflow_mode", "throw"),
    ("read_overflow_mode", "throw"),
    ("read_overflow_mode_leaf", "throw"),
    ("result_overflow_mode", "throw"),
    ("set_overflow_mode", "throw"),
    ("sort_overflow_mode", "throw"),
    ("timeout_overflow_mode", "throw"),
    // A result has the rows and types that were asked for.
    ("aggregate_functions_null_for_empty", "0"),
    ("empty_result_for_aggregation_by_empty_set", "0"),
    ("output_format_binary_encode_types_in_binary_format", "0"),
];

/// One row, which lists those of [`PINNED`] that the server has.
pub fn known() -> String {
    let names = super::statements::list(PINNED.iter().map(|(name, _)| name));
    format!("SELECT groupArray(name) FROM system.settings WHERE name IN ({names})")
}
