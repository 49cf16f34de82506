//! Today's engine beside the released one. `trials.rs` is compiled once for each.
#![allow(clippy::duplicate_mod, reason = "each copy is compiled against another crate")]

#[path = "."]
mod today {
    use hotcount as library;

    use crate::database::engine;

    pub mod trials;
}

#[path = "."]
mod released {
    use hotcount_release as library;

    #[path = "../../engine.rs"]
    mod engine;
    pub mod trials;
}

use super::server::Server;
use crate::output::{Against, Report, Role, Unit};
use crate::{Fallible, Options};

const TITLE: &str = "Beside the release";
const RELEASE: &str = "release 0.1.0";

pub fn measure(report: &mut Report, options: &Options, url: &str) -> Fallible<()> {
    let (ours, theirs, mut cases) = (Server::new(url)?, Server::new(url)?, Vec::new());
    let rounds = options.scale(5, 1);
    let unit = Unit { name: "calls, or keys flushed, a second", more_is_better: true };
    let note = format!(
        "Shorter forms of the other tables, for {rounds} rounds. Each version has a schema of its \
         own, and each turn a new engine. The release is compiled from its source."
    );
    report.table(options, TITLE, unit, &note, |table| {
        for (today, released) in today::trials::ALL.into_iter().zip(released::trials::ALL) {
            let mut turns =
                [("today", Role::Subject, today, &ours), (RELEASE, Role::Peer, released, &theirs)];
            for _ in 0..rounds {
                for (name, role, trial, server) in turns {
                    for (case, rate) in trial(server, options) {
                        table.record(&case, name, role, rate);
                        if !cases.contains(&case) {
                            eprintln!("    {case}");
                            cases.push(case);
                        }
                    }
                }
                turns.reverse();
            }
        }
    });
    cases.iter().for_each(|case| report.target(TITLE, case, Against::Named(&[RELEASE]), 1.0));
    Ok(())
}
