//! Measures hotcount beside its peers and writes reports. `cargo bench -- --help` lists them.

mod bounded;
mod contention;
mod database;
mod heap;
mod keyed;
mod output;
mod race;
mod service;
mod streams;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, ValueEnum};

pub type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

#[derive(Clone, Copy, ValueEnum)]
enum Name {
    /// One counter under many threads.
    Contention,
    /// Counters by key.
    Keyed,
    /// Stock, sequences and windows.
    Bounded,
    /// The engine on each server that a --url names. Needs those stores' features.
    Database,
    /// The view counter under HTTP load. Needs `wrk`.
    Service,
}

/// Measures hotcount beside its peers and writes each report to results/local/<name>/.
#[derive(Parser)]
pub struct Options {
    /// The reports to write.
    #[arg(default_value = "contention")]
    reports: Vec<Name>,
    /// A file of keys, one a line, for the keyed report to replay.
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// A server for the database report; repeat it for more. Give scratch databases: only on
    /// PostgreSQL is all that the run stores removed.
    #[arg(long)]
    url: Vec<String>,
    /// Replace the committed report in results/<name>/.
    #[arg(long, conflicts_with_all = ["smoke", "only"])]
    publish: bool,
    /// Run for seconds, only to check the counts. Writes under target/.
    #[arg(long)]
    smoke: bool,
    /// Run only the tables whose title contains this text.
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    /// A smoke run takes the second value.
    pub fn scale<T>(&self, full: T, smoke: T) -> T {
        if self.smoke { smoke } else { full }
    }

    pub fn millis(&self, full: u64) -> Duration {
        Duration::from_millis(self.scale(full, 1))
    }

    pub fn wants(&self, title: &str) -> bool {
        self.only.as_ref().is_none_or(|text| title.contains(text))
    }

    fn folder(&self, report: &str) -> PathBuf {
        let results = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("results");
        match (self.smoke, self.publish) {
            (true, _) => PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(report),
            (false, true) => results.join(report),
            (false, false) => results.join("local").join(report),
        }
    }
}

fn write_reports(options: &Options) -> Fallible<()> {
    for name in &options.reports {
        let report = match name {
            Name::Contention => contention::report(options),
            Name::Keyed => keyed::report(options)?,
            Name::Bounded => bounded::report(options),
            Name::Service => service::report(options)?,
            #[cfg(feature = "engine")]
            Name::Database => database::report(options)?,
            #[cfg(not(feature = "engine"))]
            Name::Database => return Err("the database report needs a store's feature".into()),
        };
        let folder = options.folder(report.name);
        report.write(&folder)?;
        println!("{}\nWrote {}", report.summary(), folder.join("README.md").display());
    }
    Ok(())
}

fn main() -> ExitCode {
    let mut options = Options::parse();
    // `cargo test --benches` runs this without the flag, in a build too slow to measure.
    options.smoke |= !options.bench;
    match write_reports(&options) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
