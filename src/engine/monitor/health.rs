//! Whether one kind of request to the store is failing, since when, and why.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::stores::Error;

#[derive(Default)]
pub(crate) struct Health(Mutex<Option<Failure>>);

struct Failure {
    since: Instant,
    latest: Error,
}

impl Health {
    pub(crate) fn fail(&self, error: &Error) {
        let mut failure = self.0.lock();
        let since = failure.as_ref().map_or_else(Instant::now, |failure| failure.since);
        *failure = Some(Failure { since, latest: error.clone() });
    }

    pub(crate) fn recover(&self) {
        *self.0.lock() = None;
    }

    pub(crate) fn failing_for(&self) -> Option<Duration> {
        self.0.lock().as_ref().map(|failure| failure.since.elapsed())
    }

    /// The latest error, unless a request has succeeded since.
    pub(crate) fn error(&self) -> Option<Error> {
        self.0.lock().as_ref().map(|failure| failure.latest.clone())
    }
}
