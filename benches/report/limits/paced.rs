//! One turn of requests that arrive on a schedule, at twice the rate that the limit allows.

use std::time::{Duration, SystemTime};

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::contestant::{Caller, Contestant, Decision, REPLICAS, Replicas, Rule, Setup, Tally};
use super::flood::as_keys;

/// How much of a further period the demand lasts, to leave a count that can still be read.
const TAIL: f64 = 0.3;

#[derive(Clone, Copy)]
pub enum Spread {
    Even,
    MostlyOne,
    /// All on one replica, and on the next once four fifths of the period's limit are used.
    Moving,
}

#[derive(Clone, Copy)]
pub struct Demand {
    pub rule: Rule,
    pub spread: Spread,
    pub periods: usize,
}

impl Demand {
    fn requests_a_period(self) -> usize {
        2 * self.rule.limit as usize
    }

    fn replica_for(self, request: usize) -> usize {
        let each = self.requests_a_period();
        match self.spread {
            Spread::Even => request % REPLICAS,
            Spread::MostlyOne if request % 10 < 9 => 0,
            Spread::MostlyOne => 1 + request / 10 % (REPLICAS - 1),
            Spread::Moving => (request + each * 3 / 5) / each % REPLICAS,
        }
    }
}

/// The periods of one turn.
#[derive(Clone, Copy)]
struct Calendar {
    start: Instant,
    period: Duration,
}

impl Calendar {
    /// hotcount's periods are counted from 1970, while limitador's begin at a key's first call.
    fn new(period: Duration, from_1970: bool) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().expect("a time after 1970");
        let gone = Duration::from_nanos((now.as_nanos() % period.as_nanos()) as u64);
        let wait = if from_1970 { period - gone } else { Duration::ZERO };
        Self { start: Instant::now() + wait, period }
    }

    fn after(self, periods: f64) -> Instant {
        self.start + self.period.mul_f64(periods)
    }

    /// The period that ends at about this time. None for the one before the first.
    fn ending_at(self, end: Instant) -> Option<usize> {
        // An end that is read late seems later than it is, so most of the tolerance lies after it.
        (((end - self.start).div_duration_f64(self.period) + 0.25) as usize).checked_sub(1)
    }
}

struct Admission {
    period: Option<usize>,
    /// False if the call took so long that it might belong to the period before.
    is_sure: bool,
}

async fn request(mut caller: impl Caller, key: Box<str>, calendar: Calendar) -> Option<Admission> {
    let asked = Instant::now();
    let Decision::Admitted(reset_after) = caller.decide(&key).await else { return None };
    let reset_after = reset_after.expect("a limiter that tells its period");
    let period = calendar.ending_at(Instant::now() + reset_after);
    Some(Admission { period, is_sure: period == calendar.ending_at(asked + reset_after) })
}

/// Returns how many were admitted in each whole period.
pub async fn run(contestant: &impl Contestant, demand: Demand, is_ours: bool) -> Vec<u64> {
    let (keys, each) = (as_keys(0..1), demand.requests_a_period() as f64);
    let replicas = contestant.start(demand.rule, Setup::sharing(REPLICAS)).await;
    let (calendar, mut requests) = (Calendar::new(demand.rule.period, is_ours), JoinSet::new());
    for number in 0..((demand.periods as f64 + TAIL) * each) as usize {
        let due = calendar.after(number as f64 / each);
        if due > Instant::now() {
            sleep_until(due).await;
        }
        // A task for each request, so that a slow answer does not lower the demand.
        let caller = replicas.caller(demand.replica_for(number)).await;
        requests.spawn(request(caller, keys[0].clone(), calendar));
    }
    let admissions: Vec<Admission> = requests.join_all().await.into_iter().flatten().collect();
    let admitted_in =
        |period| admissions.iter().filter(|it| it.period == Some(period)).count() as u64;

    let tail = Tally { admitted: admitted_in(demand.periods), ..Tally::default() };
    let audit = contestant.finish(replicas, &keys, tail).await;
    // limitador's periods drift from the calendar, and a loaded machine may read the count too late.
    let is_in_time = Instant::now() < calendar.after(demand.periods as f64 + 0.9);
    if is_ours && is_in_time && admissions.iter().all(|admission| admission.is_sure) {
        assert_eq!(audit.stored, audit.expected, "the store miscounted");
    }
    (0..demand.periods).map(admitted_in).collect()
}
