//! The heartbeat: the engine renews its ledger entries, checks that the store still has their
//! batches, and prunes what has expired.
//!
//! A failed request brings the next pass forward. So an engine that nobody calls still notices that
//! an outage has ended, and whether a failover during it lost commits.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use super::Registry;
use super::recovery::Recovery;
use crate::engine::client::Client;
use crate::engine::client::clock::Moment;
use crate::engine::name::AnyName;
use crate::engine::options::LONGEST;
use crate::engine::saved::restore::{restore_lost, trusted_age};
use crate::keyed::pending::LaneKind;
use crate::stores::Error;
use crate::stores::contract::Expired;

/// The least time between two passes, however many requests fail.
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);

pub(crate) async fn run(registry: Weak<Registry>) {
    while let Some(registry) = registry.upgrade() {
        let (client, names) = (Arc::clone(registry.client()), registry.names());
        // A journal that has waited long can be replayed only while its expired entry is still there.
        let may_prune = !registry.recovery().is_some_and(Recovery::is_due);
        drop(registry);
        client.monitor().note_heartbeat(&pass(&client, &names, may_prune).await);
        drop(names);

        let interval = client.options().heartbeat_interval();
        sleep(interval.min(SHORTEST_PAUSE)).await;
        _ = timeout(interval.saturating_sub(SHORTEST_PAUSE), client.monitor().next_failure()).await;
    }
}

fn lanes(names: &[Arc<dyn AnyName>]) -> impl Iterator<Item = (&dyn AnyName, LaneKind)> {
    names.iter().flat_map(|name| LaneKind::BOTH.map(|lane| (&**name, lane)))
}

async fn pass(client: &Client, names: &[Arc<dyn AnyName>], may_prune: bool) -> Result<(), Error> {
    renew_and_check(client, names).await?;
    let mut retries = Vec::new();
    for (name, lane) in lanes(names) {
        retries.push(name.retry_if_idle(lane));
    }
    join_all(retries).await;
    if !may_prune {
        return Ok(());
    }
    loop {
        match client.ask(client.store().prune(Expired::Records)).await {
            Ok(true) => {}
            Err(error) if error.is_transient() => return Err(error),
            // An engine that may not delete can still store counts, so it is not unhealthy.
            Ok(false) | Err(_) => return Ok(()),
        }
    }
}

async fn renew_and_check(client: &Client, names: &[Arc<dyn AnyName>]) -> Result<(), Error> {
    let (mut writers, mut registered, mut checks) = (Vec::new(), Vec::new(), Vec::new());
    for (name, lane) in lanes(names) {
        let position = name.position(lane);
        writers.extend(position.writer);
        registered.extend(position.writer.map(|writer| (name, lane, writer, position.number)));
    }
    if !writers.is_empty() {
        let asked = Moment::now();
        client.renew(&writers).await?;
        let found = client.read_ledger(&writers).await?.numbers;
        for ((name, lane, writer, acknowledged), stored) in registered.into_iter().zip(found) {
            if stored >= Some(acknowledged) {
                name.note_renewal(lane, writer, asked);
            } else {
                // The read may have come from a replica that is behind, so only a write can tell.
                checks.push(name.check_for_loss(lane));
            }
        }
    }
    let are_lanes_whole = join_all(checks).await.is_empty();
    let replayed = client.kept().of_replays(trusted_age(client));
    if !restore_lost(client, &replayed, LONGEST).await? {
        names.iter().for_each(|name| name.forget_values());
    } else if are_lanes_whole {
        client.kept().drop_older_than(client.options().keep_flushed);
    }
    Ok(())
}
