//! Many buyers and little stock: `hotcount::Stock` beside a shop that checks and then writes.
//!
//! Run `cargo run --release --example flash_sale`.
//!
//! With `--store`, several copies sell one stock from a database, and number their sales together:
//!
//! ```sh
//! cargo build --release --features sqlite --example flash_sale
//! for copy in a b c; do target/release/examples/flash_sale --store sqlite://sale.db & done; wait
//! ```
//!
//! With `--checkout` as well, buyers hold whole carts while they pay, and some abandon them.

#[cfg(feature = "engine")]
mod checkout;
#[path = "../common/mod.rs"]
mod common;
#[cfg(feature = "engine")]
mod orders;
#[cfg(feature = "engine")]
mod retry;
mod sale;
mod shops;
#[cfg(feature = "engine")]
mod stored;

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use clap::builder::ArgPredicate::IsPresent;
use clap::{Parser, value_parser};

use crate::sale::Crowd;
use crate::shops::{CheckThenWrite, Reserving, Shop};

/// Runs the same sale in two shops, or with --store in one of several copies, and prints what each really sold.
#[derive(Clone, Parser)]
#[command(name = "flash_sale", after_help = common::STORES)]
struct Options {
    /// Units on sale; with --store, only if the item is new
    #[arg(long, value_name = "N", default_value_t = 1000)]
    stock: u64,

    /// Buyers, who want one unit each; with --store, 10000 by default
    #[arg(long, value_name = "N", default_value_t = 1_000_000)]
    #[arg(default_value_if("store", IsPresent, "10000"))]
    buyers: u64,

    /// Threads that serve the buyers; with --store, tasks
    #[arg(long, value_name = "N", default_value_t = 8)]
    #[arg(value_parser = value_parser!(u64).range(1..=1024))]
    threads: u64,

    /// Microseconds that a payment takes, in both shops; 0 for no pause
    #[arg(long, value_name = "N", default_value_t = 50)]
    #[arg(value_parser = value_parser!(u64).range(0..=1_000_000))]
    pay_micros: u64,

    /// Sell from this database, with any other copies; the URLs are below
    #[arg(long, value_name = "URL")]
    store: Option<String>,

    /// What is on sale; a new name starts a new sale
    #[arg(long, value_name = "NAME", default_value = "sku-1", requires = "store")]
    item: String,

    /// This copy's name, random by default; under a crashed copy's name, it repeats those orders
    #[arg(long, value_name = "NAME", requires = "store")]
    copy: Option<String>,

    /// Print each sale's ticket number and order id
    #[arg(long, requires = "store")]
    receipts: bool,

    /// Sell carts of the item and two extras through holds, some of them cancelled or abandoned
    #[arg(long, requires = "store")]
    checkout: bool,

    /// Milliseconds that a cart is held
    #[arg(long, value_name = "N", default_value_t = 2000, requires = "checkout")]
    hold_ms: u64,
}

fn main() -> ExitCode {
    let closed_pipe = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    match run(&common::parse_flags()) {
        Err(error) if !error.downcast_ref().is_some_and(closed_pipe) => {
            common::complain(&format!("error: {error:#}"));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn run(options: &Options) -> Result<(), Box<dyn Error + Send + Sync>> {
    match &options.store {
        None => Ok(compare(options, &mut io::stdout())?),
        #[cfg(feature = "engine")]
        Some(url) => stored::sell(url, options.clone()),
        #[cfg(not(feature = "engine"))]
        Some(url) => Err(common::no_store(url).into()),
    }
}

fn compare(options: &Options, out: &mut impl Write) -> io::Result<()> {
    let &Options { stock, buyers, threads, pay_micros, .. } = options;
    let crowd = Crowd { buyers, threads, payment: Duration::from_micros(pay_micros) };
    let shops: [(&str, &dyn Shop); 2] = [
        ("check, then write", &CheckThenWrite::new(stock)),
        ("hotcount::Stock", &Reserving::new(stock)),
    ];

    writeln!(out, "stock {stock}, buyers {buyers}, threads {threads}, payment {pay_micros} µs\n")?;
    writeln!(out, "{:<17} {:>10} {:>10} {:>10}  outcome", "shop", "sold", "refused", "left")?;
    for (name, shop) in shops {
        let sold = crowd.storm(shop)?;
        let (refused, left) = (buyers - sold, shop.left());
        let outcome = outcome(stock, sold, left);
        writeln!(out, "{name:<17} {sold:>10} {refused:>10} {left:>10}  {outcome}")?;
    }
    Ok(())
}

fn outcome(stock: u64, sold: u64, left: u64) -> String {
    match stock.checked_sub(sold) {
        None => format!("oversold by {}", sold - stock),
        Some(unsold) if unsold != left => format!("wrong books: {unsold} are really left"),
        Some(_) => "exact".to_owned(),
    }
}
