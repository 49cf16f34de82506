//! A view as one thread keeps it.
//!
//! Every shard of a key makes its reads slower. So a thread that reads a key far more than it adds
//! to it goes without a shard of that key.

use std::sync::Arc;

use super::sets::{CALLS_PER_INTERVAL, Sets};
use super::shard::COOL_AFTER;
use super::view::View;
use crate::keyed::clock::Nanos;

/// A thread goes without a shard while it makes more than this many reads for each add.
const READS_PER_ADD: u32 = 2;

/// A thread gives its shard back at this lead, and may borrow one again at 0. The gap is wide
/// enough that the chance of sampling seldom crosses it.
const MAX_READ_LEAD: u32 = 8 * CALLS_PER_INTERVAL;

/// A view that was closed before it had served an interval of calls cost more than it saved. The
/// thread then lets this many samples pass before it asks for another.
const SAMPLES_AFTER_SHORT_VIEW: u32 = 16;

pub(super) type Views<K> = Sets<K, LentView>;

pub(super) struct LentView {
    view: Arc<View>,
    interval_start: Nanos,
    /// This thread's recent reads of the key, less `READS_PER_ADD` for each of its adds.
    read_lead: u32,
    /// How many samples must pass before a closed view is replaced.
    samples_to_skip: u32,
}

impl LentView {
    pub(super) fn new(view: Arc<View>, now: Nanos) -> Self {
        Self { view, interval_start: now, read_lead: 0, samples_to_skip: 0 }
    }

    #[inline(always)]
    pub(super) fn view(&self) -> &View {
        &self.view
    }

    /// Counts a sample that found the view closed. True if it is too soon to replace the view.
    pub(super) fn skips_sample(&mut self) -> bool {
        let left = self.samples_to_skip;
        self.samples_to_skip = left.saturating_sub(1);
        left > 0
    }

    pub(super) fn replace(&mut self, view: Arc<View>, now: Nanos) {
        (self.view, self.samples_to_skip) = (view, SAMPLES_AFTER_SHORT_VIEW);
        self.interval_start = now;
    }

    pub(super) fn busy_since(&self, now: Nanos) -> Option<Nanos> {
        let is_cool = now.saturating_sub(self.interval_start) >= COOL_AFTER;
        let is_of_use = !self.view.gate.is_closed() || self.samples_to_skip > 0;
        (!is_cool && is_of_use).then_some(self.interval_start)
    }

    /// Notes the end of an interval of reads. True if the thread should give its shard back.
    pub(super) fn note_interval(&mut self, now: Nanos) -> bool {
        (self.interval_start, self.samples_to_skip) = (now, 0);
        self.read_lead = (self.read_lead + CALLS_PER_INTERVAL).min(MAX_READ_LEAD);
        self.read_lead == MAX_READ_LEAD
    }

    /// Notes the thread's adds to the key. True if its reads were still in the lead.
    pub(super) fn note_adds(&mut self, adds: u32) -> bool {
        let lead = self.read_lead;
        self.read_lead = lead.saturating_sub(READS_PER_ADD * adds);
        lead > 0
    }
}
