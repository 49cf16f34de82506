//! Many buyers and little stock: `hotcount::Stock` beside a shop that checks and then writes.
//!
//! Run `cargo run --release --example flash_sale`.

mod sale;
mod shops;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, value_parser};

use crate::sale::Crowd;
use crate::shops::{CheckThenWrite, Reserving, Shop};

/// Runs the same sale in two shops, and prints what each really sold.
#[derive(Parser)]
#[command(name = "flash_sale")]
struct Options {
    /// Units on sale
    #[arg(long, value_name = "N", default_value_t = 1000)]
    stock: u64,

    /// Buyers, who want one unit each
    #[arg(long, value_name = "N", default_value_t = 1_000_000)]
    buyers: u64,

    /// Threads that serve the buyers
    #[arg(long, value_name = "N", default_value_t = 8)]
    #[arg(value_parser = value_parser!(u64).range(1..=1024))]
    threads: u64,

    /// Microseconds that a payment takes, in both shops; 0 for no pause
    #[arg(long, value_name = "N", default_value_t = 50)]
    #[arg(value_parser = value_parser!(u64).range(0..=1_000_000))]
    pay_micros: u64,
}

fn main() -> ExitCode {
    match compare(&Options::parse(), &mut io::stdout()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn compare(options: &Options, out: &mut impl Write) -> io::Result<()> {
    let &Options { stock, buyers, threads, pay_micros } = options;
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
