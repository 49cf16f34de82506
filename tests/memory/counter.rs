//! `Counter` on one thread.

use hotcount::{Counter, Pick};
use rand::RngExt;

use crate::support::{edgy, every_counter, one_of, seeded};

#[test]
fn every_construction_starts_at_zero_and_counts() {
    static IN_A_STATIC: Counter = Counter::new();
    let (others, default) = (every_counter(), Counter::default());
    for counter in others.iter().chain([&IN_A_STATIC, &default]) {
        assert_eq!(counter.get(), 0);
        counter.inc();
        counter.add(10);
        counter.dec();
        assert_eq!(counter.get(), 10);
        assert!(format!("{counter:?}").contains("value: 10"));
    }
}

#[test]
fn the_shard_count_is_1_to_1024() {
    for pick in [Pick::PerThread, Pick::Random] {
        for count in [0, Counter::MAX_SHARDS + 1, usize::MAX] {
            let error = Counter::with_shards(count, pick).unwrap_err();
            assert_eq!(error.to_string(), format!("a counter takes 1 to 1024 shards, not {count}"));
        }
        for count in [1, 1024] {
            let counter = Counter::with_shards(count, pick).unwrap();
            (0..5000).for_each(|_| counter.inc());
            assert_eq!(counter.get(), 5000);
        }
    }
}

#[test]
fn plain_adds_wrap() {
    for counter in every_counter() {
        counter.add(i64::MAX);
        counter.inc();
        assert_eq!(counter.get(), i64::MIN);
        counter.dec();
        assert_eq!(counter.get(), i64::MAX);
    }
}

#[test]
fn add_and_get_refuses_overflow_and_adds_nothing() {
    for counter in every_counter() {
        counter.add(i64::MAX - 1);
        assert_eq!(counter.add_and_get(1), Ok(i64::MAX));
        assert!(counter.add_and_get(1).is_err());
        assert_eq!(counter.add_and_get(i64::MIN), Ok(-1));
        assert!(counter.add_and_get(i64::MIN).is_err());
        assert_eq!(counter.get(), -1);
    }
}

#[test]
fn it_behaves_like_a_plain_integer() {
    for seed in 0..8 {
        for counter in every_counter() {
            let (mut rng, mut plain) = (seeded(seed), 0_i64);
            for step in 0..500 {
                let (value, at) = (edgy(&mut rng), format!("seed {seed}, step {step}"));
                match rng.random_range(0..7) {
                    0 => {
                        let times = one_of(&mut rng, &[1, 1, 1, 300]);
                        (0..times).for_each(|_| counter.add(value));
                        plain = plain.wrapping_add(value.wrapping_mul(times));
                    }
                    1 => {
                        let sum = plain.checked_add(value);
                        assert_eq!(counter.add_and_get(value).ok(), sum, "{at}");
                        plain = sum.unwrap_or(plain);
                    }
                    2 => assert_eq!(counter.take(), std::mem::take(&mut plain), "{at}"),
                    3 => {
                        let old = std::mem::replace(&mut plain, value);
                        assert_eq!(counter.swap(value), old, "{at}");
                    }
                    4 => {
                        counter.set(value);
                        plain = value;
                    }
                    5 => {
                        assert_eq!(counter.compare_and_set(plain, value), Ok(()), "{at}");
                        plain = value;
                    }
                    _ => assert_eq!(counter.compare_and_set(!plain, value), Err(plain), "{at}"),
                }
                assert_eq!(counter.get(), plain, "{at}");
            }
        }
    }
}
