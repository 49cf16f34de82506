//! The report on counters with a rule: stock, sequences and windows.

mod stock;
mod window;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hotcount::Sequence;

use crate::Options;
use crate::output::{Against, Report, Role, THROUGHPUT, Turn};
use crate::race::{BATCH, Race, thread_counts, threads_label};
use crate::streams::Shape;

const BLOCK: u64 = 4096;

fn newest_of_a_batch<S>(source: &S, next: impl Fn(&S) -> u64) -> u64 {
    (0..BATCH).fold(0, |newest, _| next(source).max(newest))
}

/// Checks that each thread's numbers rise, and that no more were used up than `slack` allows.
fn sequence_turn<S: Sync>(
    race: Race,
    source: &S,
    next: impl Fn(&S) -> u64 + Sync,
    slack: u64,
) -> f64 {
    let outcome = race.run(|_| {
        let (mut last, next) = (0, &next);
        move || {
            let newest = newest_of_a_batch(source, next);
            assert!(newest >= last + BATCH as u64, "numbers came twice");
            last = newest;
        }
    });
    let issued = next(source) - 1;
    assert!(issued <= outcome.calls + slack && (slack > 0 || issued == outcome.calls));
    outcome.millions_a_second
}

fn sequence_turns(race: Race) -> Vec<Turn<'static>> {
    let next = |sequence: &Sequence| sequence.next().expect("numbers are left");
    let slack = BLOCK * race.threads as u64;
    vec![
        Turn::new("`Sequence::cached`", Role::Subject, move || {
            sequence_turn(race, &Sequence::cached(1, BLOCK), next, slack)
        }),
        Turn::new("`Sequence::gapless`", Role::Variant, move || {
            sequence_turn(race, &Sequence::gapless(1), next, 0)
        }),
        Turn::new("one atomic", Role::Plain, move || {
            let word = crossbeam_utils::CachePadded::new(AtomicU64::new(1));
            sequence_turn(race, &word, |word| word.fetch_add(1, Relaxed), 0)
        }),
    ]
}

pub fn report(options: &Options) -> Report {
    let rounds = options.scale(7, 1);
    let race = |threads| Race { threads, warm_up: options.millis(20), timed: options.millis(40) };
    let method = format!(
        "Contestants take turns through one loop for {rounds} rounds a run. A turn warms up for {:?}, is \
         timed for {:?}, and checks what was sold, issued or admitted. `Window` is sliding and reads \
         the system's monotonic clock; governor's keyed limiter has its default quanta clock, dashmap and hotcount's hasher.",
        race(1).warm_up,
        race(1).timed,
    );
    let mut report = Report::new("bounded", "Stock, sequences and windows", "-- bounded", method);
    report.headline_note =
        "Each loop does nothing but these calls. Work between them narrows the gaps.";
    let (one, two) = (threads_label(1), threads_label(2));
    let table = |report: &mut Report,
                 title: &str,
                 note: &str,
                 rounds,
                 turns: &dyn Fn(Race) -> Vec<Turn<'static>>| {
        report.table(options, title, THROUGHPUT, note, |table| {
            for threads in thread_counts(0) {
                table.take_turns(&threads_label(threads), rounds, turns(race(threads)));
            }
        });
    };

    let title = "Stock, plenty left";
    table(&mut report, title, "Every call takes one unit.", rounds, &|race| {
        stock::turns(race, None)
    });
    report.headline("`Stock`, plenty left", title, Against::Named(&[stock::CAS]));
    report.target(title, &two, Against::Named(&[stock::CAS]), 4.0);
    report.target(title, &two, Against::Named(&[stock::MUTEX]), 4.0);
    report.target(title, &one, Against::Named(&[stock::CAS]), 0.7);

    let (title, buyers) = ("A whole sale", options.scale(1_000_000, 10_000));
    let note = format!(
        "{buyers} buyers want one of 1,000 units. A turn is one sale, timed from a common start."
    );
    table(&mut report, title, &note, options.scale(41, 1), &|race| {
        stock::turns(race, Some(buyers))
    });
    report.target(title, &two, Against::Named(&[stock::CAS]), 0.8);

    let title = "Sequences";
    table(
        &mut report,
        title,
        &format!("The cached one has blocks of {BLOCK}."),
        rounds,
        &sequence_turns,
    );
    report.target(title, &two, Against::Named(&["one atomic"]), 10.0);

    for (shape, least) in [(Shape::OneKey, 2.0), (Shape::Zipf(options.scale(100_000, 100)), 1.0)] {
        for (admitted, outcome) in [(true, "all admitted"), (false, "all refused")] {
            let title = format!("Window, {}, {outcome}", shape.label());
            let turns =
                |race| window::turns(race, shape, options.scale(2_000_000, 2 * BATCH), admitted);
            table(
                &mut report,
                &title,
                "`try_add` of 1 on `u64` keys, on real clocks.",
                rounds,
                &turns,
            );
            let governor = Against::Named(&[window::GOVERNOR]);
            report.target(&title, &two, governor, least);
            if admitted {
                report.headline(&format!("`Window`, {}", shape.label()), &title, governor);
            }
        }
    }
    report
}
