//! What the examples with a `--store URL` share. A URL may hold a password, so none is ever shown.

use std::io::{self, Write};

use clap::Parser;

/// For `--help`.
pub const STORES: &str = "\
Stores, by cargo feature:
  sqlite      sqlite://FILE
  postgres    postgres://, postgresql://
  mysql       mysql://, mariadb://
  redis       redis://, rediss://, valkey://, valkeys://
  mongodb     mongodb://, mongodb+srv://
  clickhouse  clickhouse://, clickhouses://";

/// Like `Parser::parse`, which would echo a misplaced URL.
pub fn parse_flags<T: Parser>() -> T {
    T::try_parse().unwrap_or_else(|error| {
        if !error.use_stderr() {
            error.exit();
        }
        let message = error.to_string();
        if !message.contains("://") && !message.contains("password=") {
            error.exit();
        }
        complain("error: a database URL must follow --store, in quotes; try --help");
        std::process::exit(error.exit_code())
    })
}

/// Unlike `eprintln!`, it survives a closed pipe.
pub fn complain(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Sends the engine's warnings to standard error. A driver's own might quote the URL.
#[cfg(feature = "engine")]
pub fn show_warnings() {
    use tracing_subscriber::filter::{LevelFilter, Targets};
    use tracing_subscriber::prelude::*;

    let log = tracing_subscriber::fmt::layer().with_writer(io::stderr).log_internal_errors(false);
    let engine_only = Targets::new().with_target("hotcount", LevelFilter::WARN);
    tracing_subscriber::registry().with(log).with(engine_only).init();
}

/// Why a build without the engine cannot open `url`.
#[cfg(not(feature = "engine"))]
pub fn no_store(url: &str) -> String {
    let feature = match url.split_once(':') {
        Some(("sqlite", _)) => "sqlite",
        Some(("postgres" | "postgresql", _)) => "postgres",
        Some(("mysql" | "mariadb", _)) => "mysql",
        Some(("redis" | "rediss" | "valkey" | "valkeys", _)) => "redis",
        Some(("mongodb" | "mongodb+srv", _)) => "mongodb",
        Some(("clickhouse" | "clickhouses", _)) => "clickhouse",
        _ => {
            let known = "sqlite://, postgres://, mysql://, redis://, mongodb:// or clickhouse://";
            return format!("unknown URL scheme; use {known}");
        }
    };
    format!("this build lacks the `{feature}` feature; add `--features {feature}` to cargo's flags")
}
