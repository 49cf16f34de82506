//! Unpacks the source of the release that has this package's version.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

const ARCHIVE: &str = concat!("../../compat/", env!("CARGO_PKG_VERSION"), "/source.tar.xz");

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed={ARCHIVE}");
    let packed = fs::read(ARCHIVE).map_err(|cause| format!("cannot read {ARCHIVE}: {cause}"))?;
    let (out, mut unpacked) = (PathBuf::from(env::var("OUT_DIR")?), Vec::new());
    // Every system has `tar`, but not every one has the `xz` that it would call.
    lzma_rs::xz_decompress(&mut packed.as_slice(), &mut unpacked)?;
    fs::write(out.join("source.tar"), unpacked)?;
    let tar = Command::new("tar").args(["-xf", "source.tar"]).current_dir(&out).status();
    if !tar.map_err(|cause| format!("cannot run tar: {cause}"))?.success() {
        return Err(format!("tar could not unpack {ARCHIVE}").into());
    }

    // `include!` accepts no inner attributes, and the crate's documentation is one.
    let root = fs::read_to_string(out.join("src/lib.rs"))?;
    let items = root.lines().filter(|line| !line.starts_with("//!") && !line.starts_with("#!["));
    Ok(fs::write(out.join("src/items.rs"), items.collect::<Vec<_>>().join("\n"))?)
}
