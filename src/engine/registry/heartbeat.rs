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
use crate::engine::saved::restore::check_replayed;
use crate::keyed::pending::LaneKind;
use crate::stores::Error;
use crate::stores::contract::{Expired, Writer};

/// The least time between two passes, however many requests fail.
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);

/// How long an engine that is ending waits to hear whether the store still has its batches.
const LAST_CHECK: Duration = Duration::from_secs(1);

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

/// A lane that has a ledger entry, with its writer and its last acknowledged batch.
type Registered<'a> = (&'a dyn AnyName, LaneKind, Writer, u64);

fn registered(names: &[Arc<dyn AnyName>]) -> Vec<Registered<'_>> {
    let mut registered = Vec::new();
    for (name, lane) in lanes(names) {
        let position = name.position(lane);
        registered.extend(position.writer.map(|writer| (name, lane, writer, position.number)));
    }
    registered
}

fn writers(lanes: &[Registered<'_>]) -> Vec<Writer> {
    lanes.iter().map(|(_, _, writer, _)| *writer).collect()
}

/// Probes each lane for which the ledger was `found` to lack a batch, and passes the others to
/// `on_whole`. Returns whether all were whole.
async fn check(
    lanes: Vec<Registered<'_>>,
    found: Vec<Option<u64>>,
    on_whole: impl Fn(Registered<'_>),
) -> bool {
    let mut checks = Vec::new();
    for (registered @ (name, lane, _, acknowledged), stored) in lanes.into_iter().zip(found) {
        if stored >= Some(acknowledged) {
            on_whole(registered);
        } else {
            // The read may have come from a replica that is behind, so only a write can tell.
            checks.push(name.check_for_loss(lane));
        }
    }
    join_all(checks).await.is_empty()
}

async fn renew_and_check(client: &Client, names: &[Arc<dyn AnyName>]) -> Result<(), Error> {
    let (lanes, asked) = (registered(names), Moment::now());
    let mut is_whole = true;
    if !lanes.is_empty() {
        client.renew(&writers(&lanes)).await?;
        let found = client.read_ledger(&writers(&lanes)).await?.numbers;
        is_whole =
            check(lanes, found, |(name, lane, writer, _)| name.note_renewal(lane, writer, asked))
                .await;
    }
    if !check_replayed(client).await? {
        names.iter().for_each(|name| name.forget_values());
    } else if is_whole {
        client.kept().drop_older_than(client.options().keep_flushed);
    }
    Ok(())
}

/// Looks for a loss once more before the engine ends, while it can still restore the adds.
pub(super) async fn last_check(client: &Client, names: &[Arc<dyn AnyName>]) {
    let lanes = registered(names);
    if !client.kept().is_empty()
        && let Ok(Ok(found)) = timeout(LAST_CHECK, client.read_ledger(&writers(&lanes))).await
    {
        check(lanes, found.numbers, |_| {}).await;
        // The client has logged and counted any error.
        _ = check_replayed(client).await;
    }
}
