//! A file of real requests.

use std::path::Path;

/// The keys of a trace file, one a line. Blank lines, outer spaces and a byte-order mark are dropped.
pub fn read(path: &Path) -> Result<Vec<String>, String> {
    let text = std::fs::read_to_string(path).map_err(|cause| {
        format!("cannot read the trace {} as UTF-8 text: {cause}", path.display())
    })?;
    let lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']);
    let keys: Vec<String> =
        lines.map(str::trim).filter(|line| !line.is_empty()).map(String::from).collect();
    if keys.is_empty() {
        Err(format!("the trace {} holds no keys", path.display()))
    } else {
        Ok(keys)
    }
}
