//! What the table holds for a key: its value, its deadline and, if it is hot, its shards and view.

use std::sync::Arc;

use super::gate::{Gate, fence_writers};
use super::pin::Pin;
use super::view::View;
use crate::keyed::clock::{Now, Tick};
use crate::shards::sync::{AtomicI64, AtomicU64, Relaxed};
use crate::shards::{Masked, Packed, slot};

/// The deadline of a key that is gone, but whose entry stays because a handle pins it.
pub(super) const VACANT: Tick = 0;

/// What a kind of keyed counter keeps under the lock.
pub(crate) trait Value: Default {
    /// What a thread may do with its shard, fixed when the shard is lent or renewed.
    type Grant: Clone + Default;

    /// Whether every key has a lifetime, which makes reading the clock the common case.
    const ALWAYS_EXPIRES: bool = false;

    /// Whether most writes only share the lock, which makes it worth a bias.
    const SHARES_LOCK: bool = false;

    /// Takes back a shard that has counted to `count`.
    fn settle(&mut self, grant: &Self::Grant, count: i64);

    /// False if the owner only ever reads, which spares a recall the heavy fence.
    fn may_write(_grant: &Self::Grant) -> bool {
        true
    }
}

/// One thread's part of one hot key. A thread's shards lie together, apart from other threads'.
///
/// Relaxed unless a view reads it: the key's lock or the gate's fences order what needs it.
#[derive(Default)]
pub(super) struct Shard {
    /// Written by the owner alone.
    pub(super) count: AtomicI64,
    pub(super) gate: Gate,
    /// The count that a recall saw, for an owner whose write raced with it.
    pub(super) recalled_at: AtomicI64,
    /// When the shard was lent, or last finished an interval of `CALLS_PER_INTERVAL` calls.
    pub(super) interval_start: AtomicU64,
    /// How long an interval takes, smoothed; 0 until the first one ends.
    pub(super) interval_nanos: AtomicU64,
}

pub(super) type Slab = Masked<Arc<[Shard]>>;

/// An entry's record of a shard that it has lent.
pub(super) struct Loan<T> {
    pub(super) slab: Slab,
    pub(super) index: usize,
    /// The thread slot whose holder writes the shard.
    pub(super) owner: usize,
    pub(super) grant: T,
}

impl<T> Loan<T> {
    pub(super) fn shard(&self) -> &Shard {
        &self.slab[self.index]
    }
}

#[repr(align(8))]
pub(super) struct Hot<T> {
    deadline: Tick,
    pub(super) hash: u64,
    pub(super) loans: Vec<Loan<T>>,
    /// Whether the partition's schedule lists this entry for cooling.
    pub(super) listed: bool,
    /// Whether the schedule lists it as pinned.
    pub(super) listed_as_pinned: bool,
    pub(super) pin: Option<Arc<Pin>>,
    pub(super) handles: usize,
    /// The view for readers, if there is one. Its gate is open whenever the lock is free.
    view: Option<Arc<View>>,
}

pub(crate) struct Entry<V: Value> {
    /// The key's value, without what the shards have counted. A view holds a copy, so a `Sum`
    /// changes only by `Entry::add`.
    pub(crate) value: V,
    /// A cold key's deadline, or all that a hot key has. A cold add's time goes mostly to the
    /// cache miss on its row, so rows are kept small.
    rest: Packed<Hot<V::Grant>>,
}

impl<V: Value> Entry<V> {
    pub(super) fn new(deadline: Tick) -> Self {
        Self { value: V::default(), rest: Packed::from_number(deadline) }
    }

    #[inline(always)]
    pub(crate) fn deadline(&self) -> Tick {
        self.rest.get().map_or_else(|deadline| deadline, |hot| hot.deadline)
    }

    /// Records the deadline, and leaves the gates as they are.
    #[inline]
    pub(super) fn note_deadline(&mut self, deadline: Tick) {
        match self.hot_mut() {
            Some(hot) => hot.deadline = deadline,
            None => self.rest = Packed::from_number(deadline),
        }
    }

    pub(super) fn is_vacant(&self) -> bool {
        self.deadline() == VACANT
    }

    #[inline(always)]
    pub(super) fn hot(&self) -> Option<&Hot<V::Grant>> {
        self.rest.get().ok()
    }

    pub(super) fn is_hot_with(&self, hash: u64) -> bool {
        self.hot().is_some_and(|hot| hot.hash == hash)
    }

    #[inline(always)]
    pub(super) fn hot_mut(&mut self) -> Option<&mut Hot<V::Grant>> {
        self.rest.get_mut()
    }

    #[inline(always)]
    pub(super) fn is_live(&self, now: &mut Now<'_>) -> bool {
        now.is_before(self.deadline())
    }

    pub(super) fn loans(&self) -> &[Loan<V::Grant>] {
        self.hot().map_or(&[], |hot| &hot.loans)
    }

    pub(super) fn pin(&self) -> Option<&Pin> {
        self.hot()?.pin.as_deref()
    }

    #[inline(always)]
    pub(super) fn view(&self) -> Option<&Arc<View>> {
        self.hot()?.view.as_ref()
    }

    /// The key's view, made with this `base` if it has none.
    pub(super) fn open_view(&mut self, hash: u64, base: i64) -> Arc<View> {
        let Hot { deadline, loans, pin, view, .. } = self.make_hot(hash);
        Arc::clone(view.get_or_insert_with(|| {
            let shards = loans.iter().map(|loan| (loan.slab.clone(), loan.index)).collect();
            let view = View::new(base, shards, pin.clone());
            view.gate.open_until(*deadline);
            Arc::new(view)
        }))
    }

    fn close_view(&self) {
        if let Some(view) = self.view() {
            view.gate.close();
        }
    }

    /// Closes and settles the key's view. This must come before any change to the key's deadline,
    /// shards or pin.
    #[inline(always)]
    pub(super) fn end_view(&mut self) {
        if self.view().is_some() {
            self.settle_view();
        }
    }

    #[cold]
    fn settle_view(&mut self) {
        self.close_view();
        if let Some(view) = self.hot_mut().and_then(|hot| hot.view.take()) {
            self.value.settle(&V::Grant::default(), view.added.load(Relaxed));
        }
    }

    /// Whether a shard or the view is closed, and waits for `settle_closed`.
    pub(super) fn has_closed(&self) -> bool {
        let mut gates = self.loans().iter().map(|loan| &loan.shard().gate);
        gates.any(Gate::is_closed) || self.view().is_some_and(|view| view.gate.is_closed())
    }

    pub(super) fn make_hot(&mut self, hash: u64) -> &mut Hot<V::Grant> {
        if let Err(deadline) = self.rest.get() {
            let (loans, pin, handles, view) = (Vec::new(), None, 0, None);
            let hot = Hot {
                deadline,
                hash,
                loans,
                listed: false,
                listed_as_pinned: false,
                pin,
                handles,
                view,
            };
            self.rest = Packed::from_box(Box::new(hot));
        }
        self.hot_mut().expect("it was made hot above")
    }

    pub(super) fn make_cold(&mut self) {
        self.rest = Packed::from_number(self.deadline());
    }

    /// The grant of each lent shard.
    pub(crate) fn grants(&self) -> impl ExactSizeIterator<Item = &V::Grant> {
        self.loans().iter().map(|loan| &loan.grant)
    }

    /// The grant and present count of each lent shard.
    pub(crate) fn shards(&self) -> impl ExactSizeIterator<Item = (&V::Grant, i64)> {
        let loans = self.loans().iter();
        loans.map(|loan| (&loan.grant, loan.shard().count.load(Relaxed)))
    }

    /// What shards, handles and the view have counted that `value` does not hold yet.
    #[inline]
    pub(crate) fn unsettled(&self) -> i64 {
        if self.hot().is_none() {
            return 0;
        }
        let viewed = self.view().map_or(0, |view| view.added.load(Relaxed));
        let pinned = self.pin().map_or(0, Pin::sum);
        self.shards().fold(viewed.wrapping_add(pinned), |sum, (_, count)| sum.wrapping_add(count))
    }

    /// Takes back the shards whose grants are `wanted`, with all that they have counted.
    pub(crate) fn recall(&mut self, wanted: impl Fn(&V::Grant) -> bool) {
        if self.close_loans(|loan| wanted(&loan.grant)) {
            fence_writers();
        }
        self.settle_closed();
    }

    /// The first half of a recall. True if the heavy fence must come before the second.
    ///
    /// A thread needs no fence against itself, nor against an earlier holder of its slot.
    pub(super) fn close_loans(&self, wanted: impl Fn(&Loan<V::Grant>) -> bool) -> bool {
        let mut writers = false;
        for loan in self.loans().iter().filter(|loan| wanted(loan)) {
            self.close_view();
            let was_open = loan.shard().gate.close();
            writers |= was_open && V::may_write(&loan.grant) && loan.owner != slot::current();
        }
        writers
    }

    /// Like `close_loans`, for every shard, the pin and the view.
    pub(super) fn close_all(&self) -> bool {
        self.close_view();
        let pinned = self.pin().is_some_and(Pin::close);
        self.close_loans(|_| true) || pinned
    }

    /// The second half of a recall, under the same hold of the lock as the first.
    pub(super) fn settle_closed(&mut self) {
        if self.view().is_some_and(|view| view.gate.is_closed()) {
            self.settle_view();
        }
        let Some(hot) = self.rest.get_mut() else { return };
        for loan in hot.loans.extract_if(.., |loan| loan.shard().gate.is_closed()) {
            let count = loan.shard().count.load(Relaxed);
            loan.shard().recalled_at.store(count, Relaxed);
            self.value.settle(&loan.grant, count);
        }
    }

    /// The second half of `close_all`: leaves the entry vacant and returns its whole value.
    pub(super) fn vacate_closed(&mut self) -> V {
        self.settle_closed();
        if let Some(count) = self.pin().map(|pin| pin.counter.take()) {
            self.value.settle(&V::Grant::default(), count);
        }
        self.note_deadline(VACANT);
        std::mem::take(&mut self.value)
    }
}
