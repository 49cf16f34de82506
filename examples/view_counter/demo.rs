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
