//! Keeps the views that a shutdown could not store in a file, for the next start.

use std::error::Error;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use hotcount::{Engine, Unflushed};

use crate::common::complain;

/// With the 5 s for open requests, it fits the 10 s that Docker allows before it kills.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(4);
const SUFFIX: &str = ".json";

/// Stores the engine's views, or saves them in a file whose name has this prefix.
pub async fn shut_down(engine: &Engine, dir: &Path, prefix: &str) -> Result<(), String> {
    let Err(error) = engine.shutdown(SHUTDOWN_PATIENCE).await else { return Ok(()) };
    Err(format!("{error}\n{}", save(error.unflushed(), dir, prefix)))
}

/// Returns what to tell the operator.
fn save(unflushed: &Unflushed, dir: &Path, prefix: &str) -> String {
    // A name of its own, since copies may share the directory.
    let path = dir.join(format!("{prefix}{:016x}{SUFFIX}", rand::random::<u64>()));
    let (bytes, shown) = (unflushed.to_bytes(), path.display());
    match write_whole(&path, &bytes) {
        Ok(()) => format!("saved them in {shown}; the next start replays it"),
        Err(error) => format!(
            "cannot write {shown}: {error}; put the next line in that file\n{}",
            String::from_utf8_lossy(&bytes)
        ),
    }
}

/// By a rename, so that a copy that starts meanwhile never reads half of it.
fn write_whole(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let partial = path.with_extension("partial");
    let mut file = File::create(&partial)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    fs::rename(partial, path)
}

pub fn find(dir: &Path, prefix: &str) -> Result<Vec<PathBuf>, String> {
    let entries = fs::read_dir(dir)
        .map_err(|error| format!("cannot read --unflushed-dir {}: {error}", dir.display()))?;
    let ours = |name: &str| name.starts_with(prefix) && name.ends_with(SUFFIX);
    let saved = entries.flatten().filter(|entry| entry.file_name().to_str().is_some_and(ours));
    Ok(saved.map(|entry| entry.path()).collect())
}

/// A file that fails is kept, and does not stop the service from counting new views.
pub async fn replay(engine: &Engine, path: &Path) {
    match try_replay(engine, path).await {
        Ok(()) => complain(&format!("replayed {}", path.display())),
        Err(error) => complain(&format!("warning: keeping {}: {error:#}", path.display())),
    }
}

/// Two copies may do this at once: a replay applies once, and either may remove the file.
async fn try_replay(engine: &Engine, path: &Path) -> Result<(), Box<dyn Error>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        read => read?,
    };
    engine.replay(&Unflushed::from_bytes(&bytes)?).await?;
    match fs::remove_file(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
        _ => Ok(()),
    }
}
