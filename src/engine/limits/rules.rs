//! How a limit's calls are retried, recorded and abandoned.

use std::time::Duration;

use super::limiter::KEEP_ROWS;
use crate::Period;
use crate::engine::client::backoff::Backoff;
use crate::engine::name::rules::Rules;
use crate::stores::contract::Name;

/// The longest pause between a limit's attempts. Its callers do not wait out an outage, so a longer
/// one would fail them when the store is back.
const LONGEST_PAUSE_MILLIS: usize = 200;

pub(super) struct LimitRules(pub(super) Period);

impl Rules for LimitRules {
    /// A key's record of its leases is needed until its period ends, and no longer.
    fn keep_ids(&self) -> Option<Duration> {
        let length = Duration::from_millis(self.0.usual_millis().cast_unsigned());
        Some(length + length / 8 + KEEP_ROWS)
    }

    fn backoff(&self) -> Backoff {
        Backoff::up_to(LONGEST_PAUSE_MILLIS)
    }

    fn report_abandoned_calls(&self, name: &Name) {
        let name = &name.name;
        tracing::warn!(
            name,
            "leases or refunds may stay counted, since the store did not take them back"
        );
    }
}
