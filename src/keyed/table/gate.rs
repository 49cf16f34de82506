//! Lets one thread stop another's plain stores, and know which of them it saw.
//!
//! The writer stores, fences, and looks at the gate. The closer shuts the gate, fences, and reads
//! the count. With a fence on each side at least one sees the other: either the closer's reading
//! has the store, or the writer learns of the race and settles it under the key's lock. Without
//! them both could miss, on x86 too, and the add would be lost. The fences are the asymmetric pair
//! of `shards::fence`, so the writer's is free. Every access here is relaxed, because the fences do
//! the ordering.

use crate::keyed::clock::{NEVER, Nanos, Now};
use crate::shards::fence;
use crate::shards::sync::{AtomicU64, Relaxed};

const CLOSED: Nanos = 0;

/// The deadline of a gate that stays open on a system with no heavy fence. It differs from `NEVER`,
/// on which a writer uses the light fence without checking further.
const NEVER_WITH_FULL_FENCE: Nanos = NEVER - 1;

#[cfg(all(test, not(hotcount_loom)))]
thread_local! {
    /// How often this thread has called `fence_writers`.
    pub(super) static HEAVY_FENCES: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

/// The closer's fence, which interrupts every running thread. One serves any number of gates.
pub(super) fn fence_writers() {
    #[cfg(all(test, not(hotcount_loom)))]
    HEAVY_FENCES.set(HEAVY_FENCES.get() + 1);
    fence::heavy();
}

/// A gate holds the key's deadline, so that one load checks for a lifetime and for closing.
#[derive(Default)]
pub(super) struct Gate(AtomicU64);

/// Proof that the gate was open before a write.
#[derive(Clone, Copy)]
pub(super) struct Entered {
    needs_full_fence: bool,
}

impl Entered {
    /// The proof of a writer that found the gate free, or took a shortcut that exists only then.
    pub(super) const FREELY: Self = Self { needs_full_fence: false };

    /// The proof of a writer that the closer may not know of, and that must therefore fence itself.
    pub(super) const UNKNOWN: Self = Self { needs_full_fence: true };
}

impl Gate {
    /// Opens the gate, or moves its deadline. The caller holds the key's lock.
    pub(super) fn open_until(&self, deadline: Nanos) {
        let latest = if fence::is_asymmetric() { NEVER } else { NEVER_WITH_FULL_FENCE };
        self.0.store(deadline.min(latest), Relaxed);
    }

    /// Closes the gate. The caller holds the key's lock, and calls `fence_writers` before it reads
    /// a count that another thread may be writing. False if the gate was closed already.
    pub(super) fn close(&self) -> bool {
        // This is a swap, since loom would not reorder another thread's load around a load and a store.
        self.0.swap(CLOSED, Relaxed) != CLOSED
    }

    #[inline(always)]
    pub(super) fn is_closed(&self) -> bool {
        self.0.load(Relaxed) == CLOSED
    }

    /// Whether the gate is open with no deadline and no need of a full fence, as most gates are.
    #[inline(always)]
    pub(super) fn is_free(&self) -> bool {
        self.0.load(Relaxed) == NEVER
    }

    #[inline(always)]
    pub(super) fn enter_freely(&self) -> Option<Entered> {
        self.is_free().then_some(Entered::FREELY)
    }

    /// `None` if the gate is closed or its deadline has come.
    #[inline(always)]
    pub(super) fn enter(&self, now: &mut Now<'_>) -> Option<Entered> {
        self.enter_freely().or_else(|| {
            let deadline = self.0.load(Relaxed);
            let open = deadline != CLOSED && now.is_before(deadline);
            open.then(|| Entered { needs_full_fence: !fence::is_asymmetric() })
        })
    }

    /// Checks the gate after a write. If this returns true, every closer sees that write.
    #[inline(always)]
    pub(super) fn stayed_open(&self, entered: Entered) -> bool {
        if entered.needs_full_fence {
            fence::full();
        } else {
            fence::light();
        }
        !self.is_closed()
    }
}
