//! The quantiles of calls made one at a time.

use std::time::Instant;

use hdrhistogram::Histogram;

use crate::output::{QUANTILES, Role, Table, Unit};

pub const MICROSECONDS: Unit = Unit { name: "microseconds", more_is_better: false };

/// Times calls one after another until `done`, and returns how many it made.
pub async fn time_calls(
    table: &mut Table,
    name: &str,
    role: Role,
    done: impl Fn(u64) -> bool,
    mut call: impl AsyncFnMut(),
) -> u64 {
    let mut histogram = Histogram::<u64>::new(3).expect("a valid precision");
    while histogram.is_empty() || !done(histogram.len()) {
        let start = Instant::now();
        call().await;
        histogram.record(start.elapsed().as_micros() as u64).expect("a growing histogram");
    }
    for (case, quantile) in &QUANTILES[..2] {
        table.record(case, name, role, histogram.value_at_quantile(*quantile) as f64);
    }
    histogram.len()
}
