//! A pair of fences that acts as two `SeqCst` fences, with all the cost on the rare side.
//!
//! On Linux the heavy side is `membarrier(2)`, which makes every running thread of the process
//! execute a full fence, so the light side has only the compiler to restrain. Where that call is
//! missing or forbidden, `is_lopsided` is false and both sides must use `full`.

use std::sync::atomic::Ordering::SeqCst;

use super::sync::{MODEL, fence};

/// Whether `light` is enough against `heavy`. The first call may take some milliseconds.
pub(crate) fn is_lopsided() -> bool {
    MODEL || os::is_registered()
}

#[inline(always)]
pub(crate) fn light() {
    if MODEL {
        full();
    } else {
        std::sync::atomic::compiler_fence(SeqCst);
    }
}

#[inline]
pub(crate) fn full() {
    fence(SeqCst);
}

pub(crate) fn heavy() {
    full();
    if !MODEL && os::is_registered() {
        os::fence_every_thread();
    }
}

#[cfg(target_os = "linux")]
mod os {
    use std::sync::LazyLock;
    use std::time::Duration;

    use rustix::thread::MembarrierCommand::{PrivateExpedited, RegisterPrivateExpedited};
    use rustix::thread::membarrier;

    /// Two scheduler ticks at the slowest usual rate; an interrupt drains a core's stores.
    const DRAIN_WAIT: Duration = Duration::from_millis(20);

    static REGISTERED: LazyLock<bool> = LazyLock::new(|| {
        membarrier(RegisterPrivateExpedited).is_ok() && membarrier(PrivateExpedited).is_ok()
    });

    pub(super) fn is_registered() -> bool {
        *REGISTERED
    }

    pub(super) fn fence_every_thread() {
        if membarrier(PrivateExpedited).is_err() {
            // A seccomp filter came after registration. Writers already rely on us, and waiting
            // is all that is left.
            std::thread::sleep(DRAIN_WAIT);
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod os {
    pub(super) fn is_registered() -> bool {
        false
    }

    pub(super) fn fence_every_thread() {}
}
