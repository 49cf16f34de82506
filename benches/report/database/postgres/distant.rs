//! Loads that would each cost a round trip a call, on a server that is far away.

use std::time::{Duration, Instant};

use hotcount::{Engine, StoredStock};
use tokio::task::JoinSet;
use tokio::time::{interval, sleep};

use super::MILLISECONDS;
use super::server::Server;
use crate::Options;
use crate::database::ADD;
use crate::database::engine::{Counting, PATIENCE, fresh_name, unique};
use crate::database::relay::Relay;
use crate::output::{Against, Report, Role, Unit, median};

const ROUND_TRIP: Duration = Duration::from_millis(20);
const SHUTDOWN: Duration = Duration::from_secs(2);
const MAX_LAG_MILLIS: f64 = 2000.0;
const LAG: &str = "the highest `oldest_unflushed`";

pub fn measure(report: &mut Report, options: &Options, server: &Server) {
    measure_many_names(report, options, server);
    measure_cold_gets(report, options, server);
}

fn measure_many_names(report: &mut Report, options: &Options, server: &Server) {
    let (names, seconds) = options.scale((1000, 10), (10, 1));
    let (title, mut left) = ("Many names", None);
    let note = format!(
        "{names} names each get one add a second for {seconds} s, from their first add on. A \
         loopback proxy delays every reply by {ROUND_TRIP:?}, once the names are open."
    );
    report.table(options, title, MILLISECONDS, &note, |table| {
        let (lag, deltas) = server.runtime.block_on(many_names(server, names, seconds));
        table.record(LAG, ADD, Role::Subject, lag);
        left = Some(deltas);
    });
    report.ceiling(title, LAG, MAX_LAG_MILLIS);

    let Some(left) = left else { return };
    let (title, case) = ("Many names: shutdown", "left unstored");
    let note = "That run ends with one more add to every name, and a shutdown at once.";
    report.table(options, title, Unit { name: "deltas", more_is_better: false }, note, |table| {
        table.record(case, &format!("`shutdown` within {SHUTDOWN:?}"), Role::Subject, left as f64);
    });
    report.ceiling(title, case, 0.0);
}

/// Returns the lag in milliseconds, and how many deltas the shutdown left.
async fn many_names(server: &Server, names: u32, seconds: u32) -> (f64, usize) {
    let relay = Relay::to(&server.address());
    let engine = server.builder_through(&relay).start().await.expect("an engine");
    let mut all = Vec::new();
    for index in 0..names {
        all.push(engine.counters::<i64>(&format!("many_{index}")).await.expect("a name"));
    }
    relay.delay_replies(ROUND_TRIP);
    let mut in_turn = all.iter().cycle();
    let add = |_| in_turn.next().expect("a name").inc(&0).expect("room");
    let lag = highest_lag(&engine, paced(names, names * seconds, add)).await;

    all.iter().for_each(|counters| counters.inc(&0).expect("room"));
    let mut left = 0;
    if let Err(error) = engine.shutdown(SHUTDOWN).await {
        left = error.unflushed().adds().count();
        let next = server.builder().start().await.expect("an engine");
        next.replay(error.unflushed()).await.expect("a replay");
        next.shutdown(PATIENCE).await.expect("a clean shutdown");
    }
    let sum = "SELECT SUM(value)::bigint FROM hotcount_counters WHERE name LIKE 'many%'";
    assert_eq!(server.number(sum).await, i64::from(names * (seconds + 1)), "the store miscounted");
    (lag, left)
}

fn measure_cold_gets(report: &mut Report, options: &Options, server: &Server) {
    let (rate, gets) = (2000, options.scale(16_000, 200));
    let (title, idle, mut lag) = ("Cold gets", "`take`, with nothing else running", None);
    let note = format!(
        "{rate} `get`s start each second, {gets} in all, each of a stored key that is not in the \
         cache. Every tenth key also gets an add, and one caller takes stock without pause. A \
         loopback proxy delays every reply by {ROUND_TRIP:?}."
    );
    report.table(options, title, MILLISECONDS, &note, |table| {
        let storm = server.runtime.block_on(cold_gets(server, rate, gets, options.millis(1500)));
        for (name, role, times) in [
            ("`take`, beside the `get`s", Role::Subject, storm.takes),
            (idle, Role::Variant, storm.idle_takes),
            ("`get`", Role::Reference, storm.gets),
        ] {
            table.record("p50", name, role, median(times.iter().copied()));
            table.record("the slowest", name, role, times.into_iter().fold(0.0, f64::max));
        }
        lag = Some(storm.lag);
    });
    report.target(title, "p50", Against::Named(&[idle]), 0.5);

    let Some(lag) = lag else { return };
    let title = "Cold gets: lag of the store";
    report.table(options, title, MILLISECONDS, "From the same run.", |table| {
        table.record(LAG, ADD, Role::Subject, lag);
    });
    report.ceiling(title, LAG, MAX_LAG_MILLIS);
}

/// All in milliseconds.
struct Storm {
    idle_takes: Vec<f64>,
    takes: Vec<f64>,
    gets: Vec<f64>,
    lag: f64,
}

async fn cold_gets(server: &Server, rate: u32, gets: u32, idle: Duration) -> Storm {
    const UNITS: u64 = 1 << 40;
    let relay = Relay::to(&server.address());
    let counting = Counting::<i64>::start(server.builder_through(&relay)).await;
    let Counting { engine, counters } = &counting;
    let keys: Vec<i64> = (0..gets.into()).collect();
    counting.flush(&Vec::from_iter(&keys)).await;
    let stock = engine.stock::<i64>(&fresh_name()).await.expect("a name");
    stock.set_if_absent(&0, UNITS).await.expect("stock");
    relay.delay_replies(ROUND_TRIP);

    let idle_takes = take_for(&stock, idle).await;
    let (mut reads, mut adds) = (JoinSet::new(), 0);
    let get = |index: u32| {
        let (counters, key, start) = (counters.clone(), i64::from(index), Instant::now());
        let added = index.is_multiple_of(10);
        if added {
            counters.inc(&key).expect("room");
            adds += 1;
        }
        reads.spawn(async move {
            assert_eq!(counters.get(&key).await.expect("a value"), 1 + i64::from(added));
            millis(start.elapsed())
        });
    };
    let (lag, takes) = tokio::join!(
        highest_lag(engine, paced(rate, gets, get)),
        take_for(&stock, Duration::from_secs(1) * gets / rate),
    );
    let storm = Storm { idle_takes, takes, gets: reads.join_all().await, lag };

    relay.delay_replies(Duration::ZERO);
    let taken = UNITS - stock.available(&0).await.expect("units");
    assert_eq!(taken, (storm.idle_takes.len() + storm.takes.len()) as u64);
    counting.finish(u64::from(gets) + adds).await;
    storm
}

/// Takes one unit after another, and returns the milliseconds of each.
async fn take_for(stock: &StoredStock<i64>, time: Duration) -> Vec<f64> {
    let (began, mut times) = (Instant::now(), Vec::new());
    while times.is_empty() || began.elapsed() < time {
        let start = Instant::now();
        stock.take(&format!("order-{}", unique()), &0, 1).await.expect("a unit");
        times.push(millis(start.elapsed()));
    }
    times
}

/// Makes `count` calls, `rate` a second. Late calls catch up, so a stall does not lower the load.
async fn paced(rate: u32, count: u32, mut call: impl FnMut(u32)) {
    let mut ticks = interval(Duration::from_secs(1) / rate);
    for index in 0..count {
        ticks.tick().await;
        call(index);
    }
}

/// The most milliseconds that an add was seen to have waited while `load` ran.
async fn highest_lag(engine: &Engine, load: impl Future<Output = ()>) -> f64 {
    let mut lag = Duration::ZERO;
    let watch = async {
        loop {
            sleep(Duration::from_millis(50)).await;
            lag = lag.max(engine.stats().oldest_unflushed.unwrap_or_default());
        }
    };
    tokio::select! {
        () = load => {}
        () = watch => {}
    }
    millis(lag)
}

fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}
