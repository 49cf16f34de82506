//! The clock of the store in memory, which tests set.

use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::RwLock;
use tokio::time::Instant;

/// The time that was last set, and when. It runs on from there by tokio's clock. Clones share it, and
/// it has a lock of its own, so that reading it waits for no request.
#[derive(Clone, Debug)]
pub struct Clock(Arc<RwLock<(SystemTime, Instant)>>);

impl Default for Clock {
    fn default() -> Self {
        Self(Arc::new((SystemTime::now(), Instant::now()).into()))
    }
}

impl Clock {
    pub fn time(&self) -> SystemTime {
        let (time, when) = *self.0.read();
        time.checked_add(when.elapsed()).unwrap_or(time)
    }

    pub fn set(&self, time: SystemTime) {
        *self.0.write() = (time, Instant::now());
    }
}
