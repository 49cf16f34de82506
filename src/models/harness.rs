//! Runs a model, and checks that it came out in every way that it should and in no other.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use loom::thread::JoinHandle;

use crate::keyed::table::SAMPLES_READS;

/// The usual bound on preemptions in one execution. `LOOM_MAX_PREEMPTIONS` overrides it.
const PREEMPTIONS: usize = 4;

/// Runs `model` under every schedule. Its results must be exactly `outcomes`: a missing one means
/// that the model no longer reaches the race that it is named for.
#[track_caller]
pub(super) fn explore<T: Ord + Debug + Send + 'static>(
    outcomes: impl IntoIterator<Item = T>,
    model: impl Fn() -> T + Send + Sync + 'static,
) {
    explore_up_to(PREEMPTIONS, outcomes, model);
}

/// `explore` with fewer preemptions, for a model whose calls have too many steps for the usual bound.
#[track_caller]
pub(super) fn explore_up_to<T: Ord + Debug + Send + 'static>(
    preemptions: usize,
    outcomes: impl IntoIterator<Item = T>,
    model: impl Fn() -> T + Send + Sync + 'static,
) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 10_000;
    let seen = Arc::new(Mutex::new(BTreeSet::new()));
    let seen_by_model = Arc::clone(&seen);
    builder.check(move || {
        let outcome = model();
        seen_by_model.lock().unwrap().insert(outcome);
    });
    assert_eq!(*seen.lock().unwrap(), outcomes.into_iter().collect());
}

/// Runs a read of a map as a sampled one. No other thread may read meanwhile.
pub(super) fn sampled<R>(read: impl FnOnce() -> R) -> R {
    SAMPLES_READS.set(true);
    let result = read();
    SAMPLES_READS.set(false);
    result
}

/// The `Arc` is the standard one, so that it adds no ordering that loom can see.
pub(super) fn spawn<S: 'static, R: 'static>(
    shared: &Arc<S>,
    work: impl FnOnce(&S) -> R + 'static,
) -> JoinHandle<R> {
    let shared = Arc::clone(shared);
    loom::thread::spawn(move || work(&shared))
}

/// Runs `here` on this thread, with whatever shards it has gained, against `there` on a new one.
pub(super) fn race<S: 'static, A, B: 'static>(
    shared: &Arc<S>,
    here: impl FnOnce(&S) -> A,
    there: impl FnOnce(&S) -> B + 'static,
) -> (A, B) {
    let other = spawn(shared, there);
    (here(shared), other.join().unwrap())
}
