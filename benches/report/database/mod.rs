//! The database report: the engine beside what each database offers by itself.
#![cfg(feature = "engine")]
// Each store uses a part of what is shared.
#![cfg_attr(not(all(feature = "postgres", feature = "redis")), allow(unused))]

mod engine;
mod others;
#[cfg(feature = "postgres")]
mod postgres;

use std::time::Duration;

use crate::output::{Report, Unit};
use crate::race::Race;
use crate::{Fallible, Options};

const STORED: Unit = Unit { name: "counts stored a second", more_is_better: true };
const CALLS: Unit = Unit { name: "calls a second", more_is_better: true };
const ADD: &str = "buffered `add`";

/// Long enough for ten flushes at the default interval.
fn long_race(options: &Options, threads: usize) -> Race {
    Race { threads, warm_up: Duration::ZERO, timed: options.millis(10_500) }
}

pub fn report(options: &Options) -> Fallible<Report> {
    if options.url.is_empty() {
        return Err("the database report needs a --url for each server".into());
    }
    let arguments = "--all-features -- database --url URL…";
    let mut report = Report::new("database", "Counting into a database", arguments, String::new());
    let mut methods = Vec::new();
    for url in &options.url {
        methods.push(match url.split_once(':').unwrap_or_default().0 {
            #[cfg(feature = "postgres")]
            "postgres" | "postgresql" => postgres::measure(&mut report, options, url)?,
            _ => others::measure(&mut report, options, url)?,
        });
    }
    report.method = methods.join("\n\n");
    Ok(report)
}
