//! `CounterMap` against a real Redis, on the same seeded commands.

use std::time::Duration;

use hotcount::{AddError, CounterMap, ManualClock};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::resp::{Connection, Reply};

/// Redis's clock runs and the map's does not, so lifetimes are whole hours, compared rounded up.
const HOUR: u64 = 3600;

fn edgy(rng: &mut StdRng) -> i64 {
    match rng.random_range(0..8) {
        0 => i64::MAX - rng.random_range(0..3),
        1 => i64::MIN + rng.random_range(0..3),
        2 => rng.random(),
        _ => rng.random_range(-3..=3),
    }
}

fn sum(result: Result<i64, AddError>) -> Reply {
    match result {
        Ok(sum) => Reply::Integer(sum),
        Err(AddError::Overflow(_)) => Reply::Overflow,
        Err(other) => panic!("{other}"),
    }
}

fn value(value: Option<i64>) -> Reply {
    value.map_or(Reply::Nil, Reply::Integer)
}

fn flag(flag: bool) -> Reply {
    Reply::Integer(flag.into())
}

fn stored(stored: bool) -> Reply {
    if stored { Reply::Ok } else { Reply::Nil }
}

/// Makes one call on the map. Returns the command that means the same, and the reply it must get.
fn step(map: &CounterMap<String>, key: &str, rng: &mut StdRng) -> (String, Reply) {
    let (n, seconds) = (edgy(rng), HOUR * rng.random_range(1..4));
    let ttl = Duration::from_secs(seconds);
    // `get` and `swap` give 0 where Redis gives nil.
    let (exists, old) = (map.contains_key(key), map.get(key));
    let if_exists = |old| value(exists.then_some(old));
    match rng.random_range(0..19) {
        0 => (format!("INCR {key}"), sum(map.add_and_get(key, 1))),
        1 | 2 => (format!("INCRBY {key} {n}"), sum(map.add_and_get(key, n))),
        3 | 4 => {
            // Redis too refuses to negate the lowest number, whatever the key holds.
            let reply = n.checked_neg().map_or(Reply::Overflow, |n| sum(map.add_and_get(key, n)));
            (format!("DECRBY {key} {n}"), reply)
        }
        5 if old.checked_add(300).is_some() => {
            // Plain adds, enough to turn the key hot.
            (0..300).for_each(|_| map.inc(key).unwrap());
            (format!("INCRBY {key} 300"), Reply::Integer(map.get(key)))
        }
        6 => {
            map.set(key, n).unwrap();
            map.persist(key);
            (format!("SET {key} {n}"), Reply::Ok)
        }
        7 => (format!("SET {key} {n} KEEPTTL"), stored(map.set(key, n).is_ok())),
        8 => (format!("SET {key} {n} KEEPTTL GET"), if_exists(map.swap(key, n).unwrap())),
        9 => (format!("SET {key} {n} EX {seconds}"), stored(map.set_with_ttl(key, n, ttl).is_ok())),
        10 => {
            let old = map.swap_with_ttl(key, n, ttl).unwrap();
            (format!("SET {key} {n} EX {seconds} GET"), if_exists(old))
        }
        11 => (format!("SET {key} {n} NX"), stored(map.set_if_absent(key, n).unwrap())),
        12 => {
            let created = map.set_if_absent_with_ttl(key, n, ttl).unwrap();
            (format!("SET {key} {n} NX EX {seconds}"), stored(created))
        }
        13 => (format!("GETDEL {key}"), value(map.remove(key))),
        14 => (format!("GETEX {key} EX {seconds}"), value(map.get_and_expire(key, ttl))),
        15 => (format!("EXPIRE {key} {seconds}"), flag(map.expire(key, ttl))),
        16 => (format!("EXPIRE {key} 0"), flag(map.expire(key, Duration::ZERO))),
        17 => (format!("PERSIST {key}"), flag(map.persist(key))),
        _ => (format!("EXISTS {key}"), flag(exists)),
    }
}

fn assert_same_key(redis: &mut Connection, map: &CounterMap<String>, key: &str, at: &str) {
    let exists = map.contains_key(key);
    assert_eq!(value(exists.then(|| map.get(key))), redis.call(&format!("GET {key}")), "{at}");
    let hours = |seconds: u64| seconds.div_ceil(HOUR).cast_signed();
    let ours = map.ttl(key).map_or(if exists { -1 } else { -2 }, |ttl| hours(ttl.as_secs()));
    let Reply::Integer(theirs) = redis.call(&format!("TTL {key}")) else { panic!("{at}: no TTL") };
    assert_eq!(ours, u64::try_from(theirs).map_or(theirs, hours), "{at}");
}

#[test]
#[ignore = "needs a Redis server at HOTCOUNT_TEST_REDIS"]
fn a_counter_map_answers_as_redis_does() {
    let (mut redis, mut overflows) = (Connection::from_env(), 0);
    // Only these keys are touched, so the server may be shared.
    let keys = [0, 1, 2].map(|key| format!("hotcount-test:{}:{key}", std::process::id()));
    let clear = format!("DEL {}", keys.join(" "));
    for seed in 0..5 {
        redis.call(&clear);
        let map = CounterMap::builder().clock(ManualClock::new()).build();
        let mut rng = StdRng::seed_from_u64(seed);
        for index in 0..1000 {
            let key = &keys[rng.random_range(0..keys.len())];
            let (command, ours) = step(&map, key, &mut rng);
            let at = format!("seed {seed}, step {index}: {command}");
            assert_eq!(ours, redis.call(&command), "{at}");
            assert_same_key(&mut redis, &map, key, &at);
            overflows += u32::from(ours == Reply::Overflow);
        }
    }
    redis.call(&clear);
    assert!(overflows > 20, "only {overflows} commands reached the 64-bit edges");
}
