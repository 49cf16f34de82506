//! Replicas with skewed clocks on bad links, some of which crash: no period may pass its limit.
//!
//! The seeds are as in `simulation`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use hotcount::store::{ErrorKind, Key};
use hotcount::{Engine, Period, StoredLimits};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::link::Link;
use crate::simulation::for_each_seed;
use crate::support::{SECOND, wait};

const PERIOD: Duration = Duration::from_secs(2);
const PERIODS: u32 = 5;
/// Each key with its limit. Only the first is large enough to be leased.
const KEYS: [(&str, u64); 2] = [("hot", 6000), ("cold", 40)];

#[derive(Clone)]
struct Replica {
    link: Link,
    engine: Engine,
    api: StoredLimits<String>,
}

struct World {
    dice: RefCell<StdRng>,
    link: Link,
    end: SystemTime,
    replicas: RefCell<Vec<Replica>>,
    /// The units admitted and not refunded, by the end of their period and their key.
    admitted: RefCell<BTreeMap<(SystemTime, &'static str), u64>>,
}

impl World {
    fn below(&self, bound: u64) -> u64 {
        self.dice.borrow_mut().random_range(0..bound)
    }

    fn is_running(&self) -> bool {
        self.link.database().time() < self.end
    }

    async fn start_replica(&self) -> Replica {
        let link = self.link.another();
        link.plan().clock_lag = Duration::from_millis(self.below(300));
        let builder = Engine::builder(link.connection()).no_journal().timeout(SECOND / 2);
        let engine = builder.flush_every(Duration::from_millis(20 + self.below(500))).start().await;
        let engine = engine.unwrap();
        let api = engine.limits("api", Period::every(PERIOD)).await.unwrap();
        link.plan().dice = Some(StdRng::seed_from_u64(self.below(u64::MAX)));
        Replica { link, engine, api }
    }

    async fn make_trouble(&self, with_crashes: bool) {
        while self.is_running() {
            let at = self.below(3) as usize;
            let link = self.replicas.borrow()[at].link.clone();
            match self.below(4) {
                0 if with_crashes => {
                    // To the store, a replica that is cut off for good has crashed.
                    link.plan().black_hole = true;
                    let successor = self.start_replica().await;
                    self.replicas.borrow_mut()[at] = successor;
                }
                1 => link.plan().down = true,
                _ => {}
            }
            wait(self.below(600)).await;
            link.plan().down = false;
        }
    }

    async fn call(&self, replica: usize) {
        while self.is_running() {
            let Replica { link, api, .. } = self.replicas.borrow()[replica].clone();
            let (key, limit) = KEYS[usize::from(self.below(40) == 0)];
            let amount = [1, 1, 1, 2, 9][self.below(5) as usize];
            let patience = Duration::from_millis([5, 1000, 1000, 1000][self.below(4) as usize]);
            match tokio::time::timeout(patience, api.try_add(key, amount, limit)).await {
                Ok(Ok(usage)) => {
                    let now = link.database().time() - link.plan().clock_lag;
                    // An answer that comes after its period has no time left, and so names no end.
                    let late = now.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_millis();
                    let late = Duration::from_millis((late % PERIOD.as_millis()) as u64);
                    let left = usage.reset_after();
                    let period = (if left.is_zero() { now - late } else { now + left }, key);
                    let refund = if self.below(8) == 0 { 1 + self.below(amount) } else { 0 };
                    let mut admitted = self.admitted.borrow_mut();
                    let sum = admitted.entry(period).or_default();
                    *sum += amount;
                    assert!(*sum <= limit, "{sum} admitted in {period:?}");
                    *sum -= refund;
                    tokio::spawn(async move { api.refund(usage, refund).await });
                }
                Ok(Err(error)) => {
                    let expected = [ErrorKind::OverLimit, ErrorKind::Unavailable];
                    assert!(expected.contains(&error.kind()), "{error:?}");
                }
                Err(_) => {}
            }
            wait(self.below(12)).await;
        }
    }
}

async fn simulate(seed: u64) {
    let (link, start) = (Link::default(), SystemTime::UNIX_EPOCH + 800_000_000 * PERIOD);
    link.database().set_time(start);
    let (dice, end) = (StdRng::seed_from_u64(seed).into(), start + PERIODS * PERIOD);
    let world =
        World { dice, link, end, replicas: [].to_vec().into(), admitted: BTreeMap::new().into() };
    let replicas = join_all((0..3).map(|_| world.start_replica())).await;
    *world.replicas.borrow_mut() = replicas;

    let with_crashes = seed.is_multiple_of(2);
    let callers = join_all((0..24).map(|caller| world.call(caller % 3)));
    tokio::join!(world.make_trouble(with_crashes), callers);
    wait(1).await;
    for Replica { link, engine, .. } in world.replicas.take() {
        link.plan().dice = None;
        engine.shutdown(5 * SECOND).await.unwrap();
    }

    let admitted = world.admitted.take();
    assert!(admitted.values().any(|sum| *sum > KEYS[0].1 / 2), "too little passed: {admitted:?}");
    for (row, stored) in world.link.rows("api") {
        let Key::InPeriod(start, key) = row else { panic!("{row} has no period") };
        let (key, limit) = KEYS[usize::from(key.to_string() == "cold")];
        let kept = admitted.get(&(start + PERIOD, key)).copied().unwrap_or(0);
        assert!((kept..=limit).contains(&stored.cast_unsigned()), "{stored} stored, {kept} kept");
        // With no crash, all that was given up or refunded has come back. Leases that outlived their
        // period have not, since nothing could use them.
        assert!(with_crashes || key == "hot" || stored.cast_unsigned() == kept, "{stored}, {kept}");
    }
}

#[test]
fn no_period_passes_its_limit() {
    for_each_seed(12, simulate);
}
