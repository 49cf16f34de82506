//! Tells when a connection has stopped answering, as one does whose packets are being dropped.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// How long a connection may owe a reply before the next request should use a new one. Requests
/// themselves wait as long as the engine lets them.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// A request that is dropped sooner than this was cancelled by its caller, and proves nothing.
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Silence(Mutex<Option<Unanswered>>);

struct Unanswered {
    since: Instant,
    timed_out: bool,
}

impl Silence {
    /// Awaits a request. Call `end` afterwards if its result came from the server.
    pub async fn during<T>(&self, request: impl Future<Output = T>) -> T {
        self.0.lock().get_or_insert(Unanswered { since: Instant::now(), timed_out: false });
        let dropped = Dropped(self);
        let result = request.await;
        std::mem::forget(dropped);
        result
    }

    pub fn end(&self) {
        *self.0.lock() = None;
    }

    pub fn is_too_long(&self) -> bool {
        let unanswered = self.0.lock();
        unanswered.as_ref().is_some_and(|u| u.timed_out || u.since.elapsed() > LONGEST_WAIT)
    }
}

/// Notes a request whose future was dropped, which is how the engine's timeout ends one.
struct Dropped<'a>(&'a Silence);

impl Drop for Dropped<'_> {
    fn drop(&mut self) {
        if let Some(unanswered) = &mut *self.0.0.lock() {
            unanswered.timed_out |= unanswered.since.elapsed() >= SHORTEST_TIMEOUT;
        }
    }
}
