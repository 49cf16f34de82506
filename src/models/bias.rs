//! A thread that shares a partition by its bias while another locks it exclusively.
//!
//! loom also checks that no use of the rows overlaps a change to them.

use std::sync::Arc;

use super::counter_map::{Map, add_four, builder};
use super::harness::{explore, race, sampled};
use super::keys::A;
use crate::ManualClock;

/// `A` at 3, with its partition biased and this thread registered.
fn biased() -> Arc<Map> {
    let map = Arc::new(builder(&ManualClock::new()).build());
    map.set(A, 3).unwrap();
    assert!(sampled(|| map.contains_key(A)));
    map
}

#[test]
fn a_biased_add_against_a_removal() {
    explore([(Some(3), 4), (Some(7), 0)], || {
        let map = biased();
        let ((), removed) = race(&map, add_four, |map| map.remove(A));
        (removed, map.get(A))
    });
}

#[test]
fn a_biased_add_against_a_swap_and_a_new_bias() {
    explore([(3, 14), (7, 10)], || {
        let map = biased();
        let ((), (old, _)) =
            race(&map, add_four, |map| (map.swap(A, 10), sampled(|| map.contains_key(A))));
        (old.unwrap(), map.get(A))
    });
}

#[test]
fn a_reader_that_registers_against_a_removal() {
    explore([(false, Some(3)), (true, Some(3))], || {
        let (removed, found) =
            race(&biased(), |map| map.remove(A), |map| sampled(|| map.contains_key(A)));
        (found, removed)
    });
}
