//! Waiting, and engines whose timers stay out of a test's way.

use std::time::Duration;

use hotcount::store::Connection;
use hotcount::{Engine, EngineBuilder};

pub const HOUR: Duration = Duration::from_secs(3600);

/// Only there to turn a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// An engine that flushes only when told to, and waits for a busy machine.
pub fn builder(store: Connection) -> EngineBuilder {
    Engine::builder(store).no_journal().flush_every(HOUR).timeout(PATIENCE)
}

pub async fn until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    let waited = tokio::time::timeout(PATIENCE, waiting).await;
    waited.unwrap_or_else(|_| panic!("gave up waiting for {what}"));
}
