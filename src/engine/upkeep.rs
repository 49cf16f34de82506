//! The engine's own requests: it renews its ledger entries, checks that the store still has their
//! batches, and prunes what has expired.
//!
//! A failed request brings the next pass forward. So an engine that nobody calls still notices that
//! an outage has ended, and whether a failover during it lost commits.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::Core;
use super::series::AnySeries;
use super::shared::Shared;
use crate::keyed::pending::Lane;
use crate::store::Error;

/// The least time between two passes, however many requests fail.
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);

pub(super) async fn run(core: Weak<Core>) {
    while let Some(core) = core.upgrade() {
        let (shared, series) = (Arc::clone(&core.shared), core.series());
        drop(core);
        let result = pass(&shared, &series).await;
        shared.note_write(&shared.upkeep_health, &result);
        drop(series);

        let interval = shared.options.upkeep_interval();
        sleep(interval.min(SHORTEST_PAUSE)).await;
        _ = timeout(interval.saturating_sub(SHORTEST_PAUSE), shared.wake_upkeep.notified()).await;
    }
}

async fn pass(shared: &Shared, all: &[Arc<dyn AnySeries>]) -> Result<(), Error> {
    renew_and_check(shared, all).await?;
    for series in all {
        for lane in [Lane::Flush, Lane::Calls] {
            series.retry_if_idle(lane).await;
        }
    }
    loop {
        match shared.ask(shared.store.prune()).await {
            Ok(true) => {}
            Err(error) if error.is_transient() => return Err(error),
            // An engine that may not delete can still store counts, so it is not unhealthy.
            Ok(false) | Err(_) => return Ok(()),
        }
    }
}

async fn renew_and_check(shared: &Shared, all: &[Arc<dyn AnySeries>]) -> Result<(), Error> {
    let lanes = all.iter().flat_map(|series| [Lane::Flush, Lane::Calls].map(|lane| (series, lane)));
    let (writers, lanes): (Vec<_>, Vec<_>) = lanes
        .filter_map(|(series, lane)| {
            let position = series.position(lane);
            Some((position.writer?, (series, lane, position.number)))
        })
        .unzip();
    let Some((any, ..)) = lanes.first() else { return Ok(()) };

    let asked = Instant::now();
    shared.ask(shared.store.renew(&writers, shared.options.keep_ledger)).await?;
    // All names share one ledger, so a read under any of them finds every entry.
    let found = shared.ask(shared.store.read(any.name(), &writers, &[], &[])).await?.numbers;
    for ((writer, (series, lane, acknowledged)), stored) in writers.iter().zip(lanes).zip(found) {
        if stored >= Some(acknowledged) {
            series.note_renewal(lane, *writer, asked);
        } else {
            // The read may have come from a replica that is behind, so only a write can tell.
            series.probe(lane).await;
        }
    }
    Ok(())
}
