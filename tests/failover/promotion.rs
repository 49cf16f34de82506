//! The primary is killed, and its asynchronous standby takes over at the same address.

use std::time::Duration;

use crate::client::{Client, connect};
use crate::deployment::{Deployment, Store, address, behind_a_relay};
use crate::relay::Relay;
use crate::support::{side_by_side, until};

const NEVER: Duration = Duration::from_secs(3600);

/// An engine renews its ledger entries eight times in this span.
const SHORT_RETENTION: Duration = Duration::from_secs(64);

/// What the standby lacks of one engine's writes.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Lacks {
    Nothing,
    LaterBatches,
    LedgerEntry,
}

/// What that engine does first after the failover.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Then {
    Flushes,
    TakesATicket,
    Idles,
}

struct Case {
    lacks: Lacks,
    then: Then,
    client: Client,
}

impl std::fmt::Debug for Case {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        // `side_by_side` calls this on the thread that it has named for the store.
        let store = std::thread::current();
        write!(f, "{}, lacks {:?}, then {:?}", store.name().unwrap(), self.lacks, self.then)
    }
}

/// One engine for each way to go on after the failover.
async fn start_cases(url: &str, lacks: Lacks) -> Vec<Case> {
    let mut cases = Vec::new();
    for then in [Then::Flushes, Then::TakesATicket, Then::Idles] {
        let client = Client::start_with(connect(url).await, |builder| match then {
            Then::Idles => builder.keep_ledger_for(SHORT_RETENTION),
            _ => builder.flush_every(NEVER),
        });
        cases.push(Case { lacks, then, client: client.await });
    }
    cases
}

/// Stores 100 views and one ticket through each.
async fn write_through(cases: &[Case], request_id: &str) {
    for Case { client, .. } in cases {
        client.store("views", 100).await;
        client.ticket(request_id).await.unwrap();
    }
}

pub fn fail_over(deployment: &Deployment, relay: &Relay) {
    deployment.servers.crash();
    deployment.servers.run("promote");
    relay.forward_new_to(address(&deployment.standby_url()));
}

fn stores_with_a_standby() -> impl Iterator<Item = Store> {
    Store::enabled().filter(|store| store.has_standby())
}

#[cfg(any(feature = "postgres", feature = "redis"))]
#[test]
#[ignore = "needs PostgreSQL or Redis"]
fn a_caught_up_failover_loses_and_reports_nothing() {
    // MySQL is slow to start, and the next test has these cases too.
    let stores = stores_with_a_standby().filter(|&store| store != Store::MySQL);
    side_by_side(stores, async |store| {
        let deployment = Deployment::start(store);
        let (relay, url) = behind_a_relay(&deployment.primary_url());
        let cases = start_cases(&url, Lacks::Nothing).await;
        write_through(&cases, "replicated").await;
        deployment.servers.run("catch_up");
        fail_over(&deployment, &relay);
        side_by_side(cases, async |case| go_on(case, &deployment.standby_url()).await);
    });
}

#[test]
#[ignore = "needs PostgreSQL, MySQL or Redis"]
fn a_lagging_failover_is_reported_and_loses_no_buffered_add() {
    side_by_side(stores_with_a_standby(), async |store| {
        let deployment = Deployment::start(store);
        let (relay, url) = behind_a_relay(&deployment.primary_url());
        let unharmed = start_cases(&url, Lacks::Nothing).await;
        let mut harmed = start_cases(&url, Lacks::LaterBatches).await;
        write_through(&unharmed, "replicated").await;
        write_through(&harmed, "replicated").await;
        deployment.servers.run("catch_up");
        deployment.servers.run("detach");
        harmed.extend(start_cases(&url, Lacks::LedgerEntry).await);
        write_through(&harmed, "lost").await;
        fail_over(&deployment, &relay);
        let cases = unharmed.into_iter().chain(harmed);
        side_by_side(cases, async |case| go_on(case, &deployment.standby_url()).await);
    });
}

async fn go_on(Case { lacks, then, client }: Case, promoted: &str) {
    let has_lost = lacks != Lacks::Nothing;
    let views = if lacks == Lacks::LaterBatches { 200 } else { 100 };
    let tickets = if lacks == Lacks::LedgerEntry { 0 } else { 1 };
    match then {
        Then::Flushes => client.store("views", 1).await,
        Then::TakesATicket => assert_eq!(client.ticket("new").await, Some(tickets + 1)),
        Then::Idles if has_lost => {
            until("the loss to be found", async || client.losses() > 0).await
        }
        // Two renewals, since the first may meet a connection to the dead primary.
        Then::Idles => tokio::time::sleep(SHORT_RETENTION / 4).await,
    }
    assert_eq!(client.losses() > 0, has_lost, "{:?}", client.engine.stats());

    if then != Then::Flushes {
        client.store("views", 1).await;
    }
    assert_eq!(client.ticket("new").await, Some(tickets + 1));
    let losses = client.losses();
    client.store("views", 1).await;
    assert_eq!(client.ticket("newer").await, Some(tickets + 2));
    assert_eq!(client.stored_at(promoted, ["views", "tickets"]).await, [views + 2, tickets + 2]);
    assert_eq!(client.counters.get("views").await.ok(), Some(views + 2));
    let stats = client.engine.stats();
    assert_eq!((client.losses(), losses > 0, stats.rejects), (losses, has_lost, 0), "{stats:?}");
}
