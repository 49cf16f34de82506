//! The faults. Each function returns the slowest recovery among its trials.

use std::time::{Duration, Instant};

use tokio::task::JoinSet;
use tokio::time::sleep;

use super::trial::Trial;
use crate::database::deployment::{Deployment, address, behind_a_relay};
use crate::database::relay::Relay;

#[derive(Clone, Copy)]
pub struct Plan {
    pub trials: u32,
    /// The engines' timeout.
    pub timeout: Duration,
    /// How long a fault lasts, at least.
    pub outage: Duration,
    /// How long requests must fail at once for the engine's pause to grow to its longest.
    pub ramp: Duration,
}

impl Plan {
    /// One for each trial. They are spread over a timeout, so that one ends just after a request
    /// has begun.
    fn outages(self) -> impl Iterator<Item = Duration> {
        (0..self.trials).map(move |trial| self.outage + self.timeout * trial / self.trials)
    }
}

/// What a fault of the network meets.
#[derive(Clone, Copy)]
enum Before {
    LongestPause,
    FullPool,
}

pub async fn refused(url: &str, plan: Plan) -> Duration {
    on_the_network(url, plan, Before::LongestPause, Relay::refuse_new).await
}

pub async fn black_hole(url: &str, plan: Plan) -> Duration {
    let freeze = |relay: &Relay| {
        relay.freeze_new();
        relay.freeze_open();
    };
    let (paused, warm) = tokio::join!(
        on_the_network(url, plan, Before::LongestPause, freeze),
        on_the_network(url, plan, Before::FullPool, freeze),
    );
    paused.max(warm)
}

async fn on_the_network(url: &str, plan: Plan, before: Before, fault: fn(&Relay)) -> Duration {
    let trial = |outage| {
        let ((relay, url), upstream) = (behind_a_relay(url), address(url).to_owned());
        async move {
            let trial = Trial::start(&url, plan.timeout).await;
            match before {
                Before::LongestPause => {
                    relay.close_new();
                    relay.cut_open();
                    trial.add();
                    sleep(plan.ramp).await;
                    fault(&relay);
                }
                Before::FullPool => {
                    trial.fill_pool().await;
                    fault(&relay);
                    trial.add();
                }
            }
            sleep(outage).await;
            trial.assert_held_up();
            relay.forward_new_to(&upstream);
            trial.recovery_since(Instant::now()).await
        }
    };
    slowest(plan.outages().map(trial).collect()).await
}

pub async fn read_only(deployment: &Deployment, plan: Plan) -> Duration {
    let (relay, url) = behind_a_relay(&deployment.primary_url());
    let trials = start_trials(&url, plan).await;
    deployment.turn_read_only(&relay);
    let recoveries = sit_out(trials, plan).await;
    deployment.turn_writable(&relay);
    slowest(recoveries).await
}

#[cfg(feature = "sqlite")]
pub async fn held_write_lock(plan: Plan) -> Duration {
    use sqlx::{Connection, Executor, SqliteConnection};

    let folder = tempfile::tempdir().expect("a folder");
    let url = format!("sqlite://{}", folder.path().join("counts.db").display());
    let trials = start_trials(&url, plan).await;
    let mut holder = SqliteConnection::connect(&url).await.expect("a connection");
    holder.execute("BEGIN IMMEDIATE").await.expect("the lock");
    let recoveries = sit_out(trials, plan).await;
    holder.execute("ROLLBACK").await.expect("a rollback");
    slowest(recoveries).await
}

async fn start_trials(url: &str, plan: Plan) -> Vec<Trial> {
    let mut trials = Vec::new();
    for _ in 0..plan.trials {
        trials.push(Trial::start(url, plan.timeout).await);
    }
    trials
}

/// For a fault that all the trials share, and that the caller ends as soon as this returns. The
/// jitter in the engines' pauses spreads their retries.
async fn sit_out(trials: Vec<Trial>, plan: Plan) -> JoinSet<Duration> {
    trials.iter().for_each(Trial::add);
    sleep(plan.outage).await;
    trials.iter().for_each(Trial::assert_held_up);
    let healed = Instant::now();
    trials.into_iter().map(|trial| trial.recovery_since(healed)).collect()
}

async fn slowest(recoveries: JoinSet<Duration>) -> Duration {
    recoveries.join_all().await.into_iter().max().expect("a trial")
}
