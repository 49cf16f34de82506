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
pub struct Liveness(Mutex<State>);

#[derive(Default)]
struct State {
    /// When the first request since the last reply was sent.
    unanswered_since: Option<Instant>,
    /// A request has timed out. Other replies do not undo that, since they may have come before the
    /// fault or over another of the client's sockets.
    timed_out: bool,
}

impl Liveness {
    /// Awaits a request. Call `note_reply` afterwards if its result came from the server.
    pub async fn during<T>(&self, request: impl Future<Output = T>) -> T {
        let sent = Instant::now();
        self.0.lock().unanswered_since.get_or_insert(sent);
        let dropped = Dropped { liveness: self, sent };
        let result = request.await;
        std::mem::forget(dropped);
        result
    }

    pub fn note_reply(&self) {
        self.0.lock().unanswered_since = None;
    }

    /// Gives the connection another chance.
    pub fn reset(&self) {
        *self.0.lock() = State::default();
    }

    pub fn is_unresponsive(&self) -> bool {
        let state = self.0.lock();
        state.timed_out
            || state.unanswered_since.is_some_and(|since| since.elapsed() > LONGEST_WAIT)
    }
}

/// Notes a request whose future was dropped, which is how the engine's timeout ends one.
struct Dropped<'a> {
    liveness: &'a Liveness,
    sent: Instant,
}

impl Drop for Dropped<'_> {
    fn drop(&mut self) {
        self.liveness.0.lock().timed_out |= self.sent.elapsed() >= SHORTEST_TIMEOUT;
    }
}
