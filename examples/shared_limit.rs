//! Several copies call one limit as fast as they can, and together never pass it.
//!
//! ```sh
//! cargo build --release --features sqlite --example shared_limit
//! for copy in a b c; do target/release/examples/shared_limit --store sqlite://limit.db & done; wait
//! ```

#[allow(dead_code, reason = "this example is never built without the engine")]
#[path = "common/mod.rs"]
mod common;

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant, SystemTime};

use clap::Parser;
use hotcount::store::{self, ErrorKind};
use hotcount::{Engine, Period};

/// Calls a limit that other copies share, and prints how many calls it admitted.
#[derive(Parser)]
#[command(name = "shared_limit", after_help = common::STORES)]
struct Options {
    /// The database that the copies share; the URLs are below
    #[arg(long, value_name = "URL")]
    store: String,

    /// Calls admitted in each second, over all copies
    #[arg(long, value_name = "N", default_value_t = 100_000)]
    limit: u64,

    /// How long to go on
    #[arg(long, value_name = "N", default_value_t = 5)]
    seconds: u64,

    /// Microseconds of work for each admitted call
    #[arg(long, value_name = "N", default_value_t = 0)]
    work_micros: u64,

    /// Print when each admitted call began and ended, in microseconds since 1970
    #[arg(long)]
    receipts: bool,
}

fn micros_now() -> u128 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros()
}

#[tokio::main]
async fn run(options: Options) -> Result<(), Box<dyn Error>> {
    common::show_warnings();
    let engine = Engine::builder(store::connect(&options.store).await?).start().await?;
    let second = Period::every(Duration::from_secs(1));
    let api = engine.limits::<String>("shared_limit", second).await?;

    let (began, mut admitted, mut refused, mut failed) = (Instant::now(), 0_u64, 0_u64, 0_u64);
    while began.elapsed().as_secs() < options.seconds {
        let before = micros_now();
        match api.try_add("tenant", 1, options.limit).await {
            Ok(_) => {
                admitted += 1;
                if options.receipts {
                    writeln!(io::stdout(), "admitted {before} {}", micros_now())?;
                }
                std::thread::sleep(Duration::from_micros(options.work_micros));
                continue;
            }
            Err(error) if error.kind() == ErrorKind::OverLimit => refused += 1,
            Err(error) if error.is_retryable() => failed += 1,
            Err(error) => return Err(error.into()),
        }
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    writeln!(io::stdout(), "{admitted} admitted, {refused} refused, {failed} not decided")?;
    // This also gives back what is left of its lease.
    Ok(engine.shutdown(Duration::from_secs(10)).await?)
}

fn main() -> ExitCode {
    run(common::parse_flags()).map_or_else(
        |error| {
            common::complain(&format!("error: {error:#}"));
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
