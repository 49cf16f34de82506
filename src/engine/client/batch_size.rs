//! How many keys go in a batch: as many as the store commits in about half a second.
//!
//! That is how long their rows stay locked. A slow trigger or link makes batches shrink, down to one
//! key, and they grow again when it is gone.

use std::time::Duration;

/// The size of a first batch. It is small enough that a store which takes a millisecond a row is
/// not held for long.
pub(crate) const FIRST: usize = 500;

const TARGET: Duration = Duration::from_millis(500);

/// In a batch's size, this many acknowledged calls count as one key.
pub(crate) const CALLS_PER_KEY: usize = 4;

/// The most that one batch's result makes the next larger or smaller.
const MAX_STEP: usize = 8;

#[derive(Clone, Copy, Debug)]
pub(crate) struct BatchSize {
    keys: usize,
    /// What `keys` was after the last batch that succeeded.
    last_good: usize,
    /// Whether the last batch succeeded.
    is_good: bool,
    /// Half of a size that failed when it was grown to. It creeps up with each success, so that a
    /// database with a limit on a statement's time is not overshot again at once.
    ceiling: usize,
    largest: usize,
}

/// The times that a batch's duration is judged by.
#[derive(Clone, Copy)]
pub(crate) struct Timing {
    /// What a batch costs however few its keys. Making it smaller cannot save that.
    pub(crate) overhead: Duration,
    pub(crate) timeout: Duration,
}

impl BatchSize {
    pub(crate) fn new(largest: usize) -> Self {
        let keys = FIRST.min(largest);
        Self { keys, last_good: keys, is_good: false, ceiling: largest, largest }
    }

    pub(crate) fn keys(self) -> usize {
        self.keys
    }

    /// The size before the current run of failures, which an outage cuts down to one key.
    pub(crate) fn last_good(self) -> usize {
        self.last_good
    }

    pub(crate) fn after_success(&mut self, keys: usize, took: Duration, timing: Timing) {
        let ratio = |a: Duration, b: Duration| a.div_duration_f64(b.max(Duration::from_nanos(1)));
        let target = TARGET.max(timing.overhead).min(timing.timeout / 4);
        // The overhead is only an estimate, so growth must also be safe if all of the time grows.
        let safe_growth = ratio(timing.timeout / 2, took).clamp(1.0, MAX_STEP as f64);
        let factor = ratio(target, took.saturating_sub(timing.overhead)).min(safe_growth);
        let fitting = (keys as f64 * factor) as usize;
        // A quick batch of a few keys says nothing against a larger one.
        self.succeed(if factor < 1.0 && keys > 0 { fitting } else { fitting.max(self.keys) });
    }

    /// Notes the success of a batch whose time says nothing of its size, as when it waited for a
    /// lock or shared a transaction. It only undoes what failures have cut.
    pub(crate) fn after_untimed_success(&mut self, keys: usize) {
        self.succeed((keys * MAX_STEP).min(FIRST).max(self.keys));
    }

    fn succeed(&mut self, wanted: usize) {
        self.ceiling = (self.ceiling + self.ceiling / 16 + 1).min(self.largest);
        self.keys = wanted.clamp(1, self.ceiling);
        (self.last_good, self.is_good) = (self.keys, true);
    }

    /// Makes the next batch smaller, because a failure may be the database's own limit on a
    /// statement's time. If it was an outage instead, the smaller size costs only a few quick
    /// batches afterwards.
    pub(crate) fn after_failure(&mut self, keys: usize, timed_out: bool) {
        if std::mem::take(&mut self.is_good) && keys == self.keys && !timed_out {
            self.ceiling = (keys / 2).max(1);
        }
        if keys > 1 {
            self.keys = self.keys.min(keys / if timed_out { MAX_STEP } else { 2 }).max(1);
        }
    }
}
