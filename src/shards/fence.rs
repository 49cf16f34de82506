//! A pair of fences that acts as two `SeqCst` fences, with all the cost on the rare side.
//!
//! On Linux the heavy side is `membarrier(2)`, which makes every running thread of the process
//! execute a full fence, so the light side has only the compiler to restrain. Where that call is
//! missing or forbidden, `is_asymmetric` is false and both sides must use `full`.

use std::sync::atomic::Ordering::SeqCst;

#[cfg(hotcount_loom)]
use model as os;
#[cfg(all(test, hotcount_loom))]
pub(crate) use model::without_membarrier;

use super::sync::fence;

/// Whether `light` is enough against `heavy`. The first call may take some milliseconds.
pub(crate) fn is_asymmetric() -> bool {
    os::is_registered()
}

#[inline(always)]
pub(crate) fn light() {
    std::sync::atomic::compiler_fence(SeqCst);
    #[cfg(hotcount_loom)]
    model::sync_with_membarrier();
}

#[inline]
pub(crate) fn full() {
    fence(SeqCst);
}

pub(crate) fn heavy() {
    full();
    if os::is_registered() {
        os::fence_every_thread();
    }
}

/// `membarrier` for loom, no stronger than the real one: a light fence orders nothing against a
/// full fence, and nothing at all where the call is missing.
///
/// The call and the light fence both change one word. Whichever comes second then sees all that
/// the other's thread did before it, as if the kernel had fenced the writer at that point.
#[cfg(hotcount_loom)]
mod model {
    use std::cell::Cell;
    use std::sync::atomic::Ordering::AcqRel;

    use crate::shards::sync::{AtomicU64, global};

    // This is `std`'s thread-local and not loom's, since all of a model's threads run on its test's
    // thread.
    std::thread_local!(static HAS_MEMBARRIER: Cell<bool> = const { Cell::new(true) });
    global! {
        static SYNC_POINT: AtomicU64 = AtomicU64::new(0);
    }

    pub(super) fn is_registered() -> bool {
        HAS_MEMBARRIER.get()
    }

    pub(super) fn fence_every_thread() {
        SYNC_POINT.fetch_add(1, AcqRel);
    }

    pub(super) fn sync_with_membarrier() {
        if is_registered() {
            SYNC_POINT.fetch_add(1, AcqRel);
        }
    }

    /// Runs models as on a system that lacks the call.
    #[cfg(test)]
    pub(crate) fn without_membarrier(models: impl FnOnce()) {
        HAS_MEMBARRIER.set(false);
        models();
        HAS_MEMBARRIER.set(true);
    }
}

#[cfg(all(target_os = "linux", not(hotcount_loom)))]
mod os {
    use std::sync::LazyLock;
    use std::time::Duration;

    use rustix::thread::MembarrierCommand::{PrivateExpedited, RegisterPrivateExpedited};
    use rustix::thread::membarrier;

    /// How long to wait if `membarrier` fails: two scheduler ticks at the slowest usual rate. Each
    /// tick's interrupt drains a core's stores.
    const DRAIN_WAIT: Duration = Duration::from_millis(20);

    static REGISTERED: LazyLock<bool> = LazyLock::new(|| {
        membarrier(RegisterPrivateExpedited).is_ok() && membarrier(PrivateExpedited).is_ok()
    });

    pub(super) fn is_registered() -> bool {
        *REGISTERED
    }

    pub(super) fn fence_every_thread() {
        if membarrier(PrivateExpedited).is_err() {
            // A seccomp filter has forbidden the call since it was registered. Writers already skip
            // their own fence, so the only remedy is to wait until their stores have drained.
            std::thread::sleep(DRAIN_WAIT);
        }
    }
}

#[cfg(not(any(target_os = "linux", hotcount_loom)))]
mod os {
    pub(super) fn is_registered() -> bool {
        false
    }

    pub(super) fn fence_every_thread() {}
}
