//! One engine, and one add that a fault keeps it from storing.

use std::time::{Duration, Instant};

use hotcount::{Engine, store};
use tokio::task::JoinSet;

use crate::database::engine::{Counting, PATIENCE};

const POLL: Duration = Duration::from_millis(20);

pub struct Trial(Counting<i64>);

impl Trial {
    /// Stores a first add, so that the fault meets an engine that has been writing.
    pub async fn start(url: &str, timeout: Duration) -> Self {
        let builder = Engine::builder(store::connect(url).await.expect("a store")).timeout(timeout);
        let trial = Self(Counting::start(builder).await);
        trial.add();
        trial.0.engine.flush().await.expect("a flush");
        trial
    }

    /// Reads twenty times at once.
    pub async fn fill_pool(&self) {
        let read = |_| {
            let counters = self.0.counters.clone();
            async move { counters.top(1).await.expect("a read") }
        };
        (0..20).map(read).collect::<JoinSet<_>>().join_all().await;
    }

    pub fn add(&self) {
        self.0.counters.inc(&0).expect("room");
    }

    fn is_held_up(&self) -> bool {
        self.0.engine.stats().pending_keys > 0
    }

    pub fn assert_held_up(&self) {
        assert!(self.is_held_up(), "the fault did not stop the write");
    }

    /// Waits for the engine to store the add, and then checks the count.
    pub async fn recovery_since(self, healed: Instant) -> Duration {
        while self.is_held_up() {
            assert!(healed.elapsed() < PATIENCE, "no recovery: {:?}", self.0.engine.stats());
            tokio::time::sleep(POLL).await;
        }
        let took = healed.elapsed();
        self.0.finish(2).await;
        took
    }
}
