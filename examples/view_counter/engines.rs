//! Starts and ends the service's two engines, whose journals share `--unflushed-dir`.

use std::error::Error;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use hotcount::{Engine, Unflushed, store};

use crate::common::complain;
use crate::options::Options;

/// With the 5 s for open requests, it fits the 10 s that Docker allows before it kills.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(4);

fn folder(options: &Options) -> &Path {
    options.unflushed_dir.as_deref().unwrap_or(Path::new("."))
}

pub async fn start(store: store::Connection, options: &Options) -> Result<Engine, store::Error> {
    let builder = Engine::builder(store).flush_every(Duration::from_millis(options.flush_ms));
    match builder.clone().journal(folder(options)).start().await {
        // A service may run in a folder that it cannot write, and then has the default journal.
        Err(error) if !error.is_retryable() && options.unflushed_dir.is_none() => {
            builder.start().await
        }
        started => started,
    }
}

pub async fn shut_down(engine: &Engine) -> Result<(), String> {
    engine.shutdown(SHUTDOWN_PATIENCE).await.map_err(|error| match error.journal() {
        Some(_) => error.to_string(),
        None => {
            let saved = String::from_utf8_lossy(&error.unflushed().to_bytes()).into_owned();
            format!(
                "{error}\nput the next line in --unflushed-dir, as unflushed-NAME.json\n{saved}"
            )
        }
    })
}

/// Replays the folder's files of saved counts. One that fails is kept, and does not stop the service.
pub async fn replay_saved(engine: &Engine, options: &Options) {
    let is_saved = |name: &str| name.starts_with("unflushed-") && name.ends_with(".json");
    let entries = fs::read_dir(folder(options)).into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_name().to_str().is_some_and(is_saved)) {
        let path = entry.path();
        match replay(engine, &path).await {
            Ok(()) => complain(&format!("replayed {}", path.display())),
            Err(error) => complain(&format!("warning: keeping {}: {error:#}", path.display())),
        }
    }
}

/// Two copies may do this at once: a replay applies once, and either may remove the file.
async fn replay(engine: &Engine, path: &Path) -> Result<(), Box<dyn Error>> {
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
