//! The pauses between retries.

use std::time::Duration;

use crate::shards::random;

/// Pauses that double, each cut by up to half at random so that replicas do not retry in step.
pub(crate) struct Backoff {
    millis: usize,
    longest: usize,
}

impl Backoff {
    const FIRST_MILLIS: usize = 10;
    /// The longest pause is short enough that a store that is back is noticed well within a call's
    /// timeout.
    const LONGEST_MILLIS: usize = 2000;

    pub(crate) fn new() -> Self {
        Self::up_to(Self::LONGEST_MILLIS)
    }

    pub(crate) fn up_to(longest_millis: usize) -> Self {
        Self { millis: Self::FIRST_MILLIS, longest: longest_millis }
    }

    pub(crate) async fn pause(&mut self) {
        let millis = self.millis - random::below(self.millis / 2);
        self.millis = (2 * self.millis).min(self.longest);
        tokio::time::sleep(Duration::from_millis(millis as u64)).await;
    }
}
