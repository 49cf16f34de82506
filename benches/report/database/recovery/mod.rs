//! How long after a fault ends the engine stores its next write.

mod faults;
mod trial;

use std::thread;
use std::time::Duration;

use hotcount::{Engine, store};
use tokio::runtime::Builder;

use super::deployment::{Deployment, Store};
use super::engine::Counting;
use crate::Options;
use crate::output::{Report, Role, Unit};
use faults::Plan;

pub const TITLE: &str = "Recovery from a fault";

const SECONDS: Unit = Unit { name: "seconds", more_is_better: false };
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// The seconds that recovery may take, beyond any timeout that the engine must first wait out.
const TARGET: f64 = 5.0;

const REFUSED: &str = "connections refused";
const READ_ONLY: &str = "read-only server";
const BLACK_HOLE: &str = "black hole";
const LOCKED: &str = "write lock held";

/// A store's name, a fault, and its slowest recovery from that.
type Figure = (String, &'static str, Duration);

/// Adds the table, unless the options leave it out, and returns its method.
pub fn measure(report: &mut Report, options: &Options) -> Option<String> {
    let plan = Plan {
        trials: options.scale(8, 1),
        timeout: options.scale(DEFAULT_TIMEOUT, Duration::from_secs(3)),
        outage: options.scale(DEFAULT_TIMEOUT, Duration::from_millis(1200)),
        ramp: options.millis(4000),
    };
    // A smoke run leaves out the servers that take seconds to start.
    let stores = Store::enabled().filter(|&store| options.scale(true, store == Store::Redis));
    let note = "From the end of the fault until the engine, unasked, has stored an add that it took \
        during the fault. Each figure is the slowest of its trials.";
    report.table(options, TITLE, SECONDS, note, |table| {
        let figures = side_by_side(stores, plan);
        for fault in [REFUSED, READ_ONLY, BLACK_HOLE, LOCKED] {
            let figures = figures.iter().filter(|figure| figure.1 == fault);
            // The first row is the one that the targets are compared with.
            if let Some(slowest) = figures.clone().map(|figure| figure.2).max() {
                table.record(fault, "the slowest store", Role::Subject, slowest.as_secs_f64());
            }
            for (store, _, took) in figures {
                table.record(fault, store, Role::Subject, took.as_secs_f64());
            }
        }
    });
    for fault in [REFUSED, READ_ONLY, LOCKED] {
        report.ceiling(TITLE, fault, TARGET);
    }
    report.ceiling(TITLE, BLACK_HOLE, plan.timeout.as_secs_f64() + TARGET);
    options.wants(TITLE).then(|| method(plan))
}

fn side_by_side(stores: impl Iterator<Item = Store>, plan: Plan) -> Vec<Figure> {
    let runtime = || Builder::new_multi_thread().worker_threads(1).enable_all().build();
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for store in stores {
            let work = move || runtime().expect("a runtime").block_on(on_server(store, plan));
            threads.push(scope.spawn(work));
        }
        #[cfg(feature = "sqlite")]
        threads.push(scope.spawn(move || {
            let took = runtime().expect("a runtime").block_on(faults::held_write_lock(plan));
            vec![("SQLite".to_owned(), LOCKED, took)]
        }));
        threads.into_iter().flat_map(|thread| thread.join().expect("a trial failed")).collect()
    })
}

async fn on_server(store: Store, plan: Plan) -> Vec<Figure> {
    let deployment = Deployment::start(store);
    let url = deployment.primary_url();
    // The tables are created once here, so that no trial waits for another's DDL.
    let builder = Engine::builder(store::connect(&url).await.expect("a store"));
    Counting::<i64>::start(builder).await.finish(0).await;
    let (refused, black_hole) =
        tokio::join!(faults::refused(&url, plan), faults::black_hole(&url, plan));
    // Afterwards, since it can affect the whole server.
    let read_only = faults::read_only(&deployment, plan).await;
    let figures = [(REFUSED, refused), (READ_ONLY, read_only), (BLACK_HOLE, black_hole)];
    figures.map(|(fault, took)| (format!("{store:?}"), fault, took)).into()
}

fn method(Plan { trials, timeout, outage, ramp }: Plan) -> String {
    format!(
        "Recovery runs on servers of its own from `scripts/servers`, behind a loopback proxy. Each \
         fault has {trials} trials side by side, each with an engine connected by URL and a timeout \
         of {timeout:?}. Refusals and black holes last from {outage:?} to one timeout more, so that \
         they end at different points of a retry. They follow {ramp:?} in which the proxy closes \
         every connection: those quick failures bring the engine's pause to its longest, except on \
         MongoDB, whose driver waits for a server. A black hole freezes open and new connections \
         for good, and has {trials} more trials that begin with a full pool instead. A read-only \
         server and a lock last {outage:?}. On PostgreSQL, MySQL and Redis the proxy leads to a \
         standby, and then only new connections return to the primary. MongoDB's one member steps \
         down, and ClickHouse's table gets `table_readonly`; those two figures include the command \
         that undoes it."
    )
}
