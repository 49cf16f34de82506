//! Generated traffic: a long tail of quiet pages, and one post after another that goes viral.

use std::f64::consts::PI;
use std::time::{Duration, Instant};

use rand_distr::{Distribution, Zipf};
use tokio::time::MissedTickBehavior;

use crate::counts::Counts;

const TICK: Duration = Duration::from_millis(20);
const PAGES: usize = 300;
const VIEWS_PER_TICK: f64 = 40.0;
const VIRAL_VIEWS_PER_TICK: f64 = 80.0;
const VIRAL_SECONDS: f64 = 15.0;

const SITE: [&str; 7] = ["/", "/pricing", "/docs", "/blog", "/docs/install", "/about", "/careers"];
const VIRAL: [&str; 4] = [
    "/blog/one-row-is-not-enough",
    "/blog/false-sharing",
    "/blog/the-day-we-oversold",
    "/blog/counting-to-a-billion",
];

/// Gives the main pages a month of views, so that the charts have something to show at once.
pub fn make_up_a_past(counts: &Counts) {
    const HOURS: u64 = 30 * 24;
    let usual_a_minute = VIEWS_PER_TICK * 60.0 / TICK.as_secs_f64();
    // Steps of a minute for the last two hours, and of an hour before those.
    let minutes = (1..=120).map(|ago| (ago, 1.0));
    for (ago, length) in minutes.chain((3..=HOURS).map(|ago| (60 * ago, 60.0))) {
        let (days, ago) = (ago as f64 / 1440.0, Duration::from_secs(60 * ago));
        let rhythm = (0.7 + 0.3 * (2.0 * PI * days).cos()) * (1.0 - days / 50.0);
        let views = |share: f64| {
            (usual_a_minute * length * rhythm * share * rand::random_range(0.8..1.2)) as i64
        };
        for (page, rank) in SITE.into_iter().zip(1..) {
            counts.record_past(page, views(0.4 / f64::from(rank)), ago);
        }
        // Each post has a peak: this many days ago, and about this wide.
        for (page, peak) in VIRAL.into_iter().zip([0.015, 0.4, 6.0, 19.0_f64]) {
            let nearness = (-((days - peak) / (0.15 * peak).clamp(0.004, 1.0)).powi(2)).exp();
            counts.record_past(page, views(0.01 + 1.5 * nearness), ago);
        }
    }
}

pub async fn run(counts: &Counts) {
    let archive = (1..=PAGES - SITE.len()).map(|n| format!("/archive/{n}"));
    let pages: Vec<String> = SITE.into_iter().map(String::from).chain(archive).collect();
    let rank = Zipf::new(PAGES as f64, 1.1).expect("the constants are in range");

    let started = Instant::now();
    let mut ticks = tokio::time::interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    loop {
        ticks.tick().await;
        let wave = started.elapsed().as_secs_f64() / VIRAL_SECONDS;
        let viral = VIRAL[wave as usize % VIRAL.len()];
        // A refusal at `--max-pages` shows on the live page, so the results need no handling here.
        for _ in 0..(VIRAL_VIEWS_PER_TICK * (wave * PI).sin().powi(4)) as usize {
            let _ = counts.record(viral).await;
        }
        for _ in 0..(VIEWS_PER_TICK * rand::random_range(0.5..1.5)) as usize {
            let index = rank.sample(&mut rand::rng()) as usize - 1;
            let _ = counts.record(&pages[index % PAGES]).await;
        }
    }
}
