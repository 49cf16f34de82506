//! `Sequence`: order, uniqueness and the end of the range.

use std::sync::{Arc, Mutex};

use hotcount::Sequence;

use crate::support::{MAX_UNITS, in_life_and_twice_at_exit, sorted, together};

fn up_to(most: usize, sequence: &Sequence) -> Vec<u64> {
    (0..most).map_while(|_| sequence.next().ok()).collect()
}

#[test]
fn one_thread_gets_consecutive_numbers_whatever_the_block() {
    static IN_A_STATIC: Sequence = Sequence::cached(0, 10);
    assert_eq!(up_to(25, &IN_A_STATIC), Vec::from_iter(0..25));
    for block in [0, 1, 2, 7, u64::MAX] {
        assert_eq!(up_to(25, &Sequence::cached(5, block)), Vec::from_iter(5..30));
    }
}

#[test]
fn without_a_block_threads_take_turns_with_no_gap() {
    for sequence in [Sequence::gapless(1), Sequence::cached(1, 0), Sequence::cached(1, 1)] {
        for number in [1, 3, 5] {
            assert_eq!(sequence.next(), Ok(number));
            assert_eq!(together(1, |_| sequence.next()), [Ok(number + 1)]);
        }
    }
}

#[test]
fn cached_numbers_are_unique_and_rise_in_each_thread() {
    for block in [2, 7, 1000] {
        let sequence = Sequence::cached(100, block);
        // Later waves inherit what the exited threads left of their blocks.
        let runs = Vec::from_iter((0..5).flat_map(|_| together(4, |_| up_to(501, &sequence))));
        assert!(runs.iter().all(|run| run.is_sorted() && run[0] >= 100));
        let mut numbers = sorted(runs.concat());
        numbers.dedup();
        assert_eq!(numbers.len(), 20 * 501);
    }
}

#[test]
fn a_thread_locals_destructor_gets_unique_numbers() {
    let shared = Arc::new((Sequence::cached(0, 64), Mutex::new(Vec::new())));
    together(8, |_| {
        let shared = Arc::clone(&shared);
        in_life_and_twice_at_exit(move || {
            let numbers = up_to(100, &shared.0);
            shared.1.lock().unwrap().extend(numbers);
        });
    });
    let mut numbers = sorted(shared.1.lock().unwrap().clone());
    numbers.dedup();
    assert_eq!(numbers.len(), 8 * 3 * 100);
}

#[test]
fn the_last_number_is_i64_max_and_exhaustion_lasts() {
    for block in [1, 2, 3, 100, u64::MAX] {
        let sequence = Sequence::cached(MAX_UNITS - 2, block);
        assert_eq!(up_to(10, &sequence), [MAX_UNITS - 2, MAX_UNITS - 1, MAX_UNITS]);
        assert!((0..1000).all(|_| sequence.next().is_err()));
    }
}

#[test]
fn a_start_past_the_end_is_exhausted() {
    for first in [MAX_UNITS + 1, u64::MAX] {
        for sequence in [Sequence::gapless(first), Sequence::cached(first, 8)] {
            assert!((0..3).all(|_| sequence.next().is_err()));
        }
    }
}

#[test]
fn threads_racing_to_the_end_share_out_every_number_once() {
    for block in [1, 7] {
        let sequence = Sequence::cached(MAX_UNITS - 4999, block);
        let numbers = sorted(together(4, |_| up_to(6000, &sequence)).concat());
        assert_eq!(numbers, Vec::from_iter(MAX_UNITS - 4999..=MAX_UNITS));
    }
}
