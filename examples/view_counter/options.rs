//! The command line.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::builder::RangedU64ValueParser;
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, value_parser};

use crate::common::STORES;
use crate::counts::MAX_TOP;

pub const MEMORY: &str = "memory";

/// Counts page views over HTTP.
#[derive(Parser)]
#[command(name = "view_counter", after_help = format!("{STORES}\n\n{ROUTES}"))]
pub struct Options {
    /// IP address and port to serve on; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:3000")]
    pub listen: SocketAddr,

    /// Where the counts live: a store's URL as below, or memory
    #[arg(long, value_name = "URL", default_value = "sqlite://views.db")]
    #[arg(default_value_if("demo", "true", MEMORY))]
    pub store: String,

    /// Milliseconds between flushes to the store; a crash can lose twice this
    #[arg(long, value_name = "N", default_value_t = 1000)]
    #[arg(value_parser = value_parser!(u64).range(1..=3_600_000))]
    pub flush_ms: u64,

    /// The journal's folder, where views wait while the store is down [default: .]
    #[arg(long, value_name = "DIR")]
    pub unflushed_dir: Option<PathBuf>,

    /// Refuse new pages once this many exist; known pages keep counting
    #[arg(long, value_name = "N", default_value_t = 100_000)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=u64::from(u32::MAX)))]
    pub max_pages: usize,

    /// How many of the top pages get a series in /metrics
    #[arg(long, value_name = "N", default_value_t = 100)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(0..=MAX_TOP as u64))]
    pub max_series: usize,

    /// Count generated traffic too, so that the live page moves; in memory only
    #[arg(long)]
    pub demo: bool,
}

impl Options {
    pub fn from_command_line() -> Self {
        let options: Self = crate::common::parse_flags();
        if options.demo && ![MEMORY, "sqlite::memory:"].contains(&options.store.as_str()) {
            let message = "--demo would put made-up views in the database; \
                           drop --store, or use --store sqlite::memory:";
            Self::command().error(ErrorKind::ArgumentConflict, message).exit();
        }
        options
    }
}

const ROUTES: &str = "\
Routes:
  POST /views/{page}  Count a view
  GET  /views/{page}  Read a page's views
  GET  /top?n=10      The most viewed pages
  GET  /history       Views by period; takes span=hour, day or month, and page=/path
  GET  /trending      The most viewed pages of a span
  GET  /health        200 while the process serves
  GET  /metrics       Prometheus metrics
  GET  /              The live page";
