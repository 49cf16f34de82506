//! The command line.

use std::net::SocketAddr;

use clap::Parser;
use clap::builder::RangedU64ValueParser;

use crate::counts::MAX_TOP;

/// Counts page views over HTTP, in memory.
#[derive(Parser)]
#[command(name = "view_counter", after_help = ROUTES)]
pub struct Options {
    /// IP address and port to serve on; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:3000")]
    pub listen: SocketAddr,

    /// Refuse new pages once this many exist; known pages keep counting
    #[arg(long, value_name = "N", default_value_t = 100_000)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=u64::from(u32::MAX)))]
    pub max_pages: usize,

    /// How many of the top pages get a series in /metrics
    #[arg(long, value_name = "N", default_value_t = 100)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(0..=MAX_TOP as u64))]
    pub max_series: usize,

    /// Count generated traffic too, so that the live page moves
    #[arg(long)]
    pub demo: bool,
}

const ROUTES: &str = "\
Routes:
  POST /views/{page}  Count a view
  GET  /views/{page}  Read a page's views
  GET  /top?n=10      The most viewed pages
  GET  /metrics       Prometheus metrics
  GET  /              The live page";
