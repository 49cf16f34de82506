//! What a flush costs.

use std::time::Instant;

use super::server::Server;
use crate::database::engine::{Counting, on_request};
use crate::output::{Role, Table, Turn};
use crate::streams::as_text;

pub const BARE: &str = "one sorted `unnest` upsert";
pub const BARE_TABLE: &str = r#"DROP TABLE IF EXISTS bare; CREATE TABLE bare (key text COLLATE "C" PRIMARY KEY, n bigint NOT NULL)"#;
pub const BARE_UPSERT: &str = "INSERT INTO bare SELECT * FROM unnest($1::text[], $2::bigint[]) \
    ON CONFLICT (key) DO UPDATE SET n = bare.n + excluded.n";
pub const FEW_HELD: &str = "100 held";

/// Times rounds of flushes of `count` keys: new ones, new ones that sort between those, and the first
/// set again. Then runs `and_then` with the engine and that set, which returns how many adds it made.
pub fn against_bare(
    table: &mut Table,
    server: &Server,
    count: u64,
    [new_rounds, between_rounds, existing_rounds]: [usize; 3],
    and_then: impl FnOnce(&Counting<String>, &[&str]) -> u64,
) {
    // The even numbers come first, and the odd ones then fall between them.
    let numbers = |rounds: usize, parity| (0..count * rounds as u64).map(move |n| 2 * n + parity);
    let text = as_text(numbers(new_rounds, 0).chain(numbers(between_rounds, 1)));
    let (runtime, all_keys) = (&server.runtime, Vec::from_iter(text.lines()));
    let all_sets: Vec<&[&str]> = all_keys.chunks(count as usize).collect();
    let (sets, between) = all_sets.split_at(new_rounds);
    let counting = runtime.block_on(Counting::<String>::start(on_request(server.builder())));
    runtime.block_on(server.execute(BARE_TABLE));
    let (mut connection, ones, per_key) =
        (runtime.block_on(server.connect()), vec![1_i64; sets[0].len()], 1e6 / count as f64);
    let existing = vec![sets[0]; existing_rounds];
    for (rows, sets) in [
        ("new keys", sets),
        ("new keys between stored ones", between),
        ("existing keys", &existing),
    ] {
        let (mut our_sets, mut bare_sets) = (sets.iter(), sets.iter());
        let ours = Turn::new("`flush`", Role::Subject, || {
            let keys = our_sets.next().expect("a set for each round");
            runtime.block_on(counting.flush(keys)) * per_key
        });
        let bare = Turn::new(BARE, Role::Plain, || {
            let keys = bare_sets.next().expect("a set for each round");
            let start = Instant::now();
            runtime
                .block_on(sqlx::query(BARE_UPSERT).bind(keys).bind(&ones).execute(&mut connection))
                .expect("an upsert");
            start.elapsed().as_secs_f64() * per_key
        });
        table.take_turns(&format!("{count} {rows}"), sets.len(), vec![ours, bare]);
    }
    let adds = count * (new_rounds + between_rounds + existing_rounds) as u64;
    assert_eq!(
        runtime.block_on(server.number("SELECT SUM(n)::bigint FROM bare")).cast_unsigned(),
        adds
    );
    let more = and_then(&counting, sets[0]);
    runtime.block_on(counting.finish(adds + more));
}

/// Milliseconds for flushes of 100 keys among all of `keys`, and among those 100 alone, in turns.
pub fn few_among_many(
    server: &Server,
    many: &Counting<String>,
    keys: &[&str],
    rounds: usize,
) -> Vec<[f64; 2]> {
    let dirty: Vec<&str> = keys.iter().copied().step_by(keys.len() / 100).collect();
    server.runtime.block_on(async {
        let few = Counting::<String>::start(on_request(server.builder())).await;
        few.flush(&dirty).await;
        few.counters.get_many(&dirty).await.expect("values");
        many.counters.get_many(keys).await.expect("values");
        assert_eq!(many.engine.stats().cached_keys, keys.len());
        let mut times = Vec::new();
        for _ in 0..rounds {
            times.push([many.flush(&dirty).await * 1e3, few.flush(&dirty).await * 1e3]);
        }
        few.finish(100 * (1 + rounds as u64)).await;
        times
    })
}
