//! The README's code is compiled and run as the crate's doc examples, whose hidden lines it lacks.

/// Each block's code, without comments or spacing.
fn blocks<'a>(lines: impl Iterator<Item = &'a str>, opening: &str) -> Vec<String> {
    let (mut blocks, mut lines) = (Vec::new(), lines.map(str::trim));
    while lines.any(|line| line == opening) {
        let shown = lines.by_ref().take_while(|line| *line != "```");
        let code = shown.filter(|line| !line.starts_with("# ")).map(without_comment);
        blocks.push(code.flat_map(str::split_whitespace).collect());
    }
    blocks
}

fn without_comment(line: &str) -> &str {
    line.split_once(" // ").map_or(line, |(code, _)| code)
}

#[test]
fn each_rust_block_is_a_doc_example() {
    let crate_docs = include_str!("../src/lib.rs").lines().filter_map(|l| l.strip_prefix("//!"));
    let compiled = blocks(crate_docs, "```");
    let shown = blocks(include_str!("../README.md").lines(), "```rust");
    assert!(!shown.is_empty());
    for block in shown {
        assert!(compiled.contains(&block), "src/lib.rs has no example with this code: {block}");
    }
}
