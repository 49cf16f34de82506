//! A `Sequence` whose blocks are cut, handed over and used up.

use std::sync::Arc;

use super::harness::{explore, race, spawn};
use crate::Sequence;
use crate::counters::units::MAX_UNITS;

fn next(sequence: &Sequence) -> Option<u64> {
    sequence.next().ok()
}

fn next_two(sequence: &Sequence) -> [u64; 2] {
    [(); 2].map(|()| sequence.next().unwrap())
}

#[test]
fn gapless_numbers_come_once_and_in_order() {
    explore([([1, 2], Some(3)), ([1, 3], Some(2)), ([2, 3], Some(1))], || {
        race(&Arc::new(Sequence::gapless(1)), next_two, next)
    });
}

#[test]
fn the_next_holder_of_a_slot_continues_its_block() {
    let own_blocks = [([1, 2], [4, 5]), ([4, 5], [1, 2])];
    let handed_over = [([1, 2], [3, 4]), ([3, 4], [1, 2])];
    explore(own_blocks.into_iter().chain(handed_over), || {
        let sequence = Arc::new(Sequence::cached(1, 3));
        let [first, second] = [(); 2].map(|()| spawn(&sequence, next_two));
        (first.join().unwrap(), second.join().unwrap())
    });
}

#[test]
fn the_last_number_comes_once() {
    for block in [1, 3] {
        explore([(Some(MAX_UNITS), None), (None, Some(MAX_UNITS))], move || {
            let sequence = Arc::new(Sequence::cached(MAX_UNITS, block));
            let numbers = race(&sequence, next, next);
            assert_eq!(next(&sequence), None);
            numbers
        });
    }
}
