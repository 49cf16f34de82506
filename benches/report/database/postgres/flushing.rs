//! What a flush costs.

use std::time::{Duration, Instant};

use hotcount::EngineBuilder;

use super::server::Server;
use crate::database::engine::{Counting, PATIENCE};
use crate::output::{Role, Table, Turn};
use crate::streams::as_text;

pub const BARE: &str = "one sorted `unnest` upsert";
pub const FEW_HELD: &str = "100 held";

/// Flushes only when told to.
pub fn on_request(server: &Server) -> EngineBuilder {
    let hour = Duration::from_secs(3600);
    server
        .builder()
        .flush_every(hour)
        .max_staleness(hour)
        .timeout(PATIENCE)
        .max_cached_keys(2_000_000)
}

/// Adds 1 to each key, and returns the seconds that the flush takes.
pub async fn flush(counting: &Counting<String>, keys: &[&str]) -> f64 {
    keys.iter().for_each(|key| counting.counters.inc(key).expect("room"));
    let start = Instant::now();
    counting.engine.flush().await.expect("a flush");
    start.elapsed().as_secs_f64()
}

/// Times rounds of flushes of `count` new keys, then of the first of those sets again. Then runs
/// `and_then` with the engine and that set, which returns how many adds it made.
pub fn against_bare(
    table: &mut Table,
    server: &Server,
    count: u64,
    [new_rounds, existing_rounds]: [usize; 2],
    and_then: impl FnOnce(&Counting<String>, &[&str]) -> u64,
) {
    let (runtime, text) = (&server.runtime, as_text(0..count * new_rounds as u64));
    let all_keys: Vec<&str> = text.lines().collect();
    let sets: Vec<&[&str]> = all_keys.chunks(count as usize).collect();
    let counting = runtime.block_on(Counting::start(on_request(server)));
    runtime.block_on(server.execute(
        r#"DROP TABLE IF EXISTS bare; CREATE TABLE bare (key text COLLATE "C" PRIMARY KEY, n bigint NOT NULL)"#,
    ));
    let (mut connection, ones, per_key) =
        (runtime.block_on(server.connect()), vec![1_i64; sets[0].len()], 1e6 / count as f64);
    for (rows, sets) in [("new", sets.clone()), ("existing", vec![sets[0]; existing_rounds])] {
        let (mut our_sets, mut bare_sets) = (sets.iter(), sets.iter());
        let ours = Turn::new("`flush`", Role::Subject, || {
            let keys = our_sets.next().expect("a set for each round");
            runtime.block_on(flush(&counting, keys)) * per_key
        });
        let bare = Turn::new(BARE, Role::Plain, || {
            let sql = "INSERT INTO bare SELECT * FROM unnest($1::text[], $2::bigint[]) \
                       ON CONFLICT (key) DO UPDATE SET n = bare.n + excluded.n";
            let keys = bare_sets.next().expect("a set for each round");
            let start = Instant::now();
            runtime
                .block_on(sqlx::query(sql).bind(keys).bind(&ones).execute(&mut connection))
                .expect(sql);
            start.elapsed().as_secs_f64() * per_key
        });
        table.take_turns(&format!("{count} {rows} keys"), sets.len(), vec![ours, bare]);
    }
    let adds = count * (new_rounds + existing_rounds) as u64;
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
        let few = Counting::start(on_request(server)).await;
        flush(&few, &dirty).await;
        few.counters.get_many(&dirty).await.expect("values");
        many.counters.get_many(keys).await.expect("values");
        assert_eq!(many.engine.stats().cached_keys, keys.len());
        let mut times = Vec::new();
        for _ in 0..rounds {
            times.push([flush(many, &dirty).await * 1e3, flush(&few, &dirty).await * 1e3]);
        }
        few.finish(100 * (1 + rounds as u64)).await;
        times
    })
}
