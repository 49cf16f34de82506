//! One short turn at each kind of figure in the report, for whichever version `library` is.

use std::hint::black_box;
use std::time::{Duration, Instant};

use super::engine::{self, CALLERS, Call, Counting, on_request};
use super::library::store::postgres::from_sqlx_0_9_pool;
use super::library::{Engine, EngineBuilder};
use crate::Options;
use crate::database::postgres::server::Server;
use crate::output::median;
use crate::race::{BATCH, Race};
use crate::streams::{Shape, as_text};

/// Cases, each with its calls or keys a second.
type Rates = Vec<(String, f64)>;

pub const ALL: [fn(&Server, &Options) -> Rates; 5] =
    [hot_add, counts_stored, flushes, many_callers, lone_caller];

fn builder(server: &Server) -> EngineBuilder {
    Engine::builder(from_sqlx_0_9_pool(server.pool()))
}

fn hot_add(server: &Server, options: &Options) -> Rates {
    let builder = builder(server).flush_every(Duration::from_millis(100));
    let counting = server.runtime.block_on(Counting::<String>::start(builder));
    let race = Race { threads: 2, warm_up: options.millis(20), timed: options.millis(400) };
    let (counters, key) = (&counting.counters, black_box("/post/0000000"));
    let outcome = race.repeat(|| counters.inc(key).expect("room"));
    server.runtime.block_on(counting.finish(outcome.calls));
    vec![("`add` on a hot key, flushed every 100 ms".to_owned(), outcome.millions_a_second * 1e6)]
}

fn counts_stored(server: &Server, options: &Options) -> Rates {
    let shape = Shape::Zipf(options.scale(10_000, 100));
    let stream = shape.draw(options.scale(500_000, BATCH));
    let stream: Vec<i64> = stream.into_iter().map(u64::cast_signed).collect();
    let race = Race { threads: 2, warm_up: Duration::ZERO, timed: options.millis(1200) };
    let (rate, _) = engine::stored(&server.runtime, builder(server), &stream, race);
    vec![(format!("counts stored, {}", shape.label()), rate)]
}

fn flushes(server: &Server, options: &Options) -> Rates {
    let (count, small_flushes) = options.scale((50_000, 21), (100, 1));
    let text = as_text(0..count);
    let keys: Vec<&str> = text.lines().collect();
    let dirty: Vec<&str> = keys.iter().copied().step_by(keys.len() / 100).collect();
    server.runtime.block_on(async {
        let counting = Counting::<String>::start(on_request(builder(server))).await;
        let mut rates = Vec::new();
        for rows in ["new", "existing"] {
            let rate = count as f64 / counting.flush(&keys).await;
            rates.push((format!("flush of {count} {rows} keys"), rate));
        }
        counting.counters.get_many(&keys).await.expect("values");
        let mut seconds = Vec::new();
        for _ in 0..small_flushes {
            seconds.push(counting.flush(&dirty).await);
        }
        rates.push((format!("flush of 100 keys among {count}"), 100.0 / median(seconds)));
        counting.finish(2 * count + 100 * small_flushes).await;
        rates
    })
}

fn many_callers(server: &Server, options: &Options) -> Rates {
    let rate = |(name, call)| {
        let rate = engine::rate(async || builder(server), call, 1, options.millis(400));
        (format!("{name}, {CALLERS} callers"), server.runtime.block_on(rate))
    };
    [("`add_and_get`", Call::AddAndGet), ("`take`", Call::Take)].map(rate).into()
}

fn lone_caller(server: &Server, options: &Options) -> Rates {
    server.runtime.block_on(async {
        let counting = Counting::<String>::start(builder(server)).await;
        let (calls, mut seconds) = (options.scale(300, 5), Vec::new());
        for _ in 0..calls {
            let start = Instant::now();
            counting.counters.add_and_get("ticket", 1).await.expect("a value");
            seconds.push(start.elapsed().as_secs_f64());
        }
        counting.finish(calls).await;
        vec![("`add_and_get`, a lone caller".to_owned(), 1.0 / median(seconds))]
    })
}
