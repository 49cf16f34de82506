//! The keyed report: counters by key, hot and cold.

mod adds;
mod contest;
mod maps;
mod memory;
mod reads;
mod scans;
mod trace;

use crate::output::Report;
use crate::race::{BATCH, Race};
use crate::{Options, telemetry};

struct Sizes {
    /// Keys that fit in the processor's cache.
    few: u64,
    /// Keys that do not.
    many: u64,
    /// The length of a stream.
    calls: usize,
}

impl Sizes {
    fn of(options: &Options) -> Self {
        let full = Self { few: 100_000, many: 1_000_000, calls: 4_000_000 };
        options.scale(full, Self { few: 100, many: 1000, calls: 4 * BATCH })
    }
}

fn rounds(options: &Options) -> usize {
    options.scale(5, 1)
}

fn race(options: &Options, threads: usize) -> Race {
    Race { threads, warm_up: options.millis(25), timed: options.millis(40) }
}

pub fn report(options: &Options) -> Result<Report, String> {
    let trace = options.trace.as_deref().map(trace::read).transpose()?;
    let (Sizes { many, calls, .. }, Race { warm_up, timed, .. }) =
        (Sizes::of(options), race(options, 1));
    let method = format!(
        "Every map is filled first, then takes turns through one loop for {} rounds a run. A turn \
         warms up for {warm_up:?} and is timed for {timed:?}. After the last, each map's total is \
         checked against all its adds. Threads go through one seeded stream of {calls} keys from \
         different starts. String keys are 13 bytes.\n\n\
         dashmap, papaya and scc use hotcount's hasher. dashmap has 64 partitions, or four a core if \
         that is more. papaya resizes blocking and is pinned for each call. scc's `HashMap` holds plain \
         numbers under its bucket locks. Its `HashIndex` is read without a lock and holds boxed \
         atomics, since an add to an inline one can be lost in a resize. Sharded peers get one shard a \
         core, from 2 to 8.\n\n\
         The metrics libraries count by a label, so they appear only in the tables of adds on fewer \
         than {many} strings. fast-telemetry's `DynamicCounter` has no cap on series, and prometheus \
         uses an `IntCounterVec`. {} Those two keep each key's handle in a papaya map.",
        rounds(options),
        telemetry::METHOD,
    );
    let arguments = if trace.is_some() { "-- keyed --trace FILE" } else { "-- keyed" };
    let mut report = Report::new("keyed", "Counters by key", arguments, method);
    report.headline_note = "Every row is `CounterMap`, in a loop that does nothing but these calls. \
                            Work between them narrows the gaps.";
    adds::tables(&mut report, options, trace.as_deref());
    reads::tables(&mut report, options);
    scans::table(&mut report, options);
    if options.is_first_run() {
        memory::tables(&mut report, options);
    }
    Ok(report)
}
