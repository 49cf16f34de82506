//! A page-view counter over HTTP, with a live page and Prometheus metrics.
//!
//! Run `cargo run --release --example view_counter -- --demo`, and open the address that it prints.
//! The manual is `docs/view-counter.md`.

mod app;
mod assets;
mod counts;
mod demo;
mod error;
mod input;
mod live;
mod metrics;
mod options;
mod pacer;
mod routes;
mod server;

use std::process::ExitCode;

use clap::Parser;

use crate::app::App;
use crate::options::Options;

#[tokio::main]
async fn main() -> ExitCode {
    let app = App::leak(Options::parse());
    if app.options.demo {
        tokio::spawn(demo::run(&app.counts));
    }
    match server::run(app.options.listen, routes::router(app)).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
