//! What a name's lanes have changed since the journal last recorded them.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

/// Relaxed: its values need only differ.
static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);

/// Its lock is taken under a lane's, so a capture that holds both lanes' finds each change whole.
pub(super) struct Changes<K> {
    serial: u64,
    state: Mutex<State<K>>,
}

struct State<K> {
    is_journalled: bool,
    /// The keys of the batches that have begun or ended since the last capture. No batch is sent
    /// until they are captured, so they are those of two batches on each lane at most.
    keys: Vec<K>,
    /// How many changes there have been, and how many of them have been captured and are on disk.
    made: u64,
    captured: u64,
    recorded: u64,
}

impl<K> Changes<K> {
    pub(super) fn new() -> Self {
        let state =
            State { is_journalled: false, keys: Vec::new(), made: 0, captured: 0, recorded: 0 };
        Self { serial: NEXT_SERIAL.fetch_add(1, Relaxed), state: Mutex::new(state) }
    }

    pub(super) fn serial(&self) -> u64 {
        self.serial
    }

    pub(super) fn is_journalled(&self) -> bool {
        self.state.lock().is_journalled
    }

    pub(super) fn reset(&self, is_journalled: bool) {
        let mut state = self.state.lock();
        (state.is_journalled, state.keys) = (is_journalled, Vec::new());
        // A name that enters the journal has a change to capture: the batches that it has in flight.
        state.made += 1;
        if !is_journalled {
            state.recorded = state.made;
        }
    }

    /// Notes that a batch with adds to these keys has begun or ended.
    pub(super) fn note(&self, keys: impl Iterator<Item = K>) {
        let mut state = self.state.lock();
        if state.is_journalled {
            state.keys.extend(keys);
            state.made += 1;
        }
    }

    /// The keys, if the lanes have changed since the last capture.
    pub(super) fn capture(&self) -> Option<Vec<K>> {
        let state = &mut *self.state.lock();
        let captured_before = std::mem::replace(&mut state.captured, state.made);
        (captured_before < state.made).then(|| std::mem::take(&mut state.keys))
    }

    pub(super) fn confirm(&self) {
        let state = &mut *self.state.lock();
        state.recorded = state.captured;
    }

    /// A test of whether all changes up to now are on disk, or need not be.
    pub(super) fn watch(&self) -> impl Fn() -> bool {
        let made = self.state.lock().made;
        move || self.state.lock().recorded >= made
    }
}
