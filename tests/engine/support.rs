//! An engine on a link of its own, with one name open.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use hotcount::store::{Error, ErrorKind, Key};
use hotcount::{Engine, EngineBuilder, StoredCounters};
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::task::JoinHandle;

use crate::link::{Fault, Link, Refusal};

pub const SECOND: Duration = Duration::from_secs(1);
pub const HOUR: Duration = Duration::from_secs(3600);

pub type Outcome = Result<(), Error>;

#[derive(Clone)]
pub struct Rig {
    pub link: Link,
    pub engine: Engine,
    pub views: StoredCounters<String>,
    rejects: Arc<Mutex<Vec<(String, i64, ErrorKind)>>>,
}

impl Rig {
    /// Unless told otherwise, it flushes only on request, and has no journal.
    pub async fn on(link: Link, options: impl FnOnce(EngineBuilder) -> EngineBuilder) -> Self {
        let rejects = Arc::new(Mutex::new(Vec::new()));
        let seen = Arc::clone(&rejects);
        let builder =
            Engine::builder(link.connection()).flush_every(1000 * HOUR).no_journal().on_reject(
                move |add| seen.lock().push((add.key.to_string(), add.delta, add.cause.kind())),
            );
        let engine = options(builder).start().await.unwrap();
        Self { link, views: engine.counters("views").await.unwrap(), engine, rejects }
    }

    pub async fn with(options: impl FnOnce(EngineBuilder) -> EngineBuilder) -> Self {
        Self::on(Link::default(), options).await
    }

    pub async fn new() -> Self {
        Self::with(|builder| builder).await
    }

    pub async fn replica(&self) -> Self {
        Self::on(self.link.another(), |builder| builder).await
    }

    pub fn stored(&self, key: &str) -> i64 {
        self.link.value("views", &text(key))
    }

    pub fn rejects(&self) -> Vec<(String, i64, ErrorKind)> {
        self.rejects.lock().clone()
    }

    pub fn next_batch(&self, fault: Fault) {
        self.link.plan().on_apply.push_back(fault);
    }

    pub fn set_down(&self, down: bool) {
        self.link.plan().down = down;
    }

    pub fn refuse_writes(&self, refusal: Option<Refusal>) {
        self.link.plan().refusing_writes = refusal;
    }

    pub fn lock_row(&self, key: &str) {
        self.link.database().locked_rows().insert(text(key));
    }

    pub fn unlock_rows(&self) {
        self.link.database().locked_rows().clear();
    }

    /// Runs `work` on a task, and gives it a millisecond to get as far as it can.
    pub async fn begin<T: Send + 'static, F>(&self, work: impl FnOnce(Self) -> F) -> JoinHandle<T>
    where
        F: Future<Output = T> + Send + 'static,
    {
        let task = tokio::spawn(work(self.clone()));
        wait(1).await;
        task
    }

    pub async fn begin_flush(&self) -> JoinHandle<Outcome> {
        self.begin(|rig| async move { rig.engine.flush().await }).await
    }

    /// Sends one batch into `fault`, and drops the flush before it can retry.
    pub async fn flush_into(&self, fault: Fault) {
        self.next_batch(fault);
        self.begin_flush().await.abort();
    }
}

pub fn journals(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|end| end == "journal")).collect()
}

/// A folder with the journals as a crash at this instant would leave them.
pub fn copy_journals(folder: &Path) -> TempDir {
    let copy = TempDir::new().unwrap();
    for journal in journals(folder) {
        // The engine may delete one meanwhile, or append to it.
        if let Ok(content) = fs::read(&journal) {
            fs::write(copy.path().join(journal.file_name().unwrap()), content).unwrap();
        }
    }
    copy
}

pub fn text(key: &str) -> Key {
    Key::Text(key.to_owned())
}

pub async fn wait(millis: u64) {
    tokio::time::sleep(Duration::from_millis(millis)).await;
}

pub fn kind<T>(result: Result<T, Error>) -> Result<T, ErrorKind> {
    result.map_err(|error| error.kind())
}
