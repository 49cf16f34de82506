//! The tables in which threads read keys as well as add to them.

use super::contest::{Case, Contest, Mix};
use super::{Sizes, race, rounds};
use crate::Options;
use crate::output::{Against, Place, Report, THROUGHPUT};
use crate::race::{BATCH, Race, threads_label};
use crate::streams::Shape;

const READS_ONLY: &str = "reads only";

/// With the least ratio wanted. Adds come first, so that reads find the shards that adds leave.
const HOT_CASES: [(&str, Mix, f64); 3] = [
    ("50% adds", Mix::OneAddIn(2), 0.9),
    ("5% adds", Mix::OneAddIn(20), 1.0),
    (READS_ONLY, Mix::Reads, 1.2),
];

fn hot_keys(report: &mut Report, options: &Options) {
    // A few keys need no time to come into the cache.
    let race = Race { threads: 2, warm_up: options.millis(10), timed: options.millis(30) };
    let cases = || HOT_CASES.map(|(name, mix, _)| Case { name: name.to_owned(), race, mix }).into();
    let note = format!(
        "Two threads each read, and add at regular gaps. The columns run in order on the same maps. A \
         turn warms up for {:?} and is timed for {:?}.",
        race.warm_up, race.timed
    );
    let titles = ["one hot `String` key", "16 hot `String` keys", "one hot `u64` key"]
        .map(|keys| format!("Reading {keys}"));
    for (title, shape) in titles.iter().zip([Shape::OneKey, Shape::Uniform(16)]) {
        report.table(options, title, THROUGHPUT, &note, |table| {
            shape.with_text(4 * BATCH, |keys, stream| {
                Contest::new(keys, stream).with_maps().run(table, rounds(options), cases());
            });
        });
    }
    report.table(options, &titles[2], THROUGHPUT, &note, |table| {
        Shape::OneKey.with_numbers(BATCH, |keys, stream| {
            Contest::new(keys, stream).with_maps().run(table, rounds(options), cases());
        });
    });
    for title in &titles {
        for (case, _, least) in HOT_CASES.into_iter().rev() {
            report.target(title, case, Against::Peers, least);
        }
    }
    let place = Place { table: &titles[0], case: READS_ONLY, row: None };
    report.headline_at("reads of one hot `String` key", place, Against::Peers);
}

fn zipf(report: &mut Report, options: &Options) {
    let Sizes { few, calls, .. } = Sizes::of(options);
    let (shape, two) = (Shape::Zipf(few), threads_label(2));
    let title = format!("Reading `String` keys, {}", shape.label());
    report.table(options, &title, THROUGHPUT, "Nine calls in ten are reads.", |table| {
        let case = Case { name: two.clone(), race: race(options, 2), mix: Mix::OneAddIn(10) };
        shape.with_text(calls, |keys, stream| {
            Contest::new(keys, stream).with_maps().run(table, rounds(options), vec![case]);
        });
    });
    report.target(&title, &two, Against::Peers, 1.0);
    report.headline("90% reads of Zipf `String` keys", &title, Against::Peers);
}

pub fn tables(report: &mut Report, options: &Options) {
    hot_keys(report, options);
    zipf(report, options);
}
