//! PostgreSQL with a synchronous standby, where no failover may lose what was acknowledged.

use std::time::Duration;

use hotcount::StoredStock;
use hotcount::store::ErrorKind;
use sqlx::{Connection, PgConnection};
use tokio::task::JoinSet;

use crate::client::{Client, TIMEOUT, connect};
use crate::deployment::{Deployment, Store, behind_a_relay};
use crate::load::Load;
use crate::promotion::fail_over;
use crate::support::{PATIENCE, settled, side_by_side, until};

/// Long enough for an engine to connect again, and to retry several times.
const WATCH: Duration = Duration::from_secs(6);

fn synchronous_pair() -> Deployment {
    let deployment = Deployment::start(Store::PostgreSQL);
    deployment.servers.run("synchronous");
    deployment
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_synchronous_failover_under_load_loses_nothing() {
    side_by_side([Store::PostgreSQL], async |_| {
        let deployment = synchronous_pair();
        let (relay, url) = behind_a_relay(&deployment.primary_url());
        let client = Client::start(connect(&url).await).await;
        let mut load = Load::on(&client).await;
        fail_over(&deployment, &relay);
        load.wait_for_progress().await;
        load.finish().await.assert_stored_exactly(&client, &deployment.standby_url()).await;
    });
}

/// Who asks again for a commit that the standby lacks.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Replay {
    /// The engine, for a batch of buffered adds. Its short timeout makes it ask many times.
    Flush,
    /// The engine, for a caller that waits throughout.
    WaitingCall,
    /// A caller that repeats its request id on another engine.
    RepeatedCall,
}

/// A commit that waits for the standby is on the primary's disk already. After a crash it shows
/// there like any other, though a failover would still lose it.
#[test]
#[ignore = "needs PostgreSQL"]
fn an_unreplicated_replay_is_not_acknowledged() {
    side_by_side([Replay::Flush, Replay::WaitingCall, Replay::RepeatedCall], async |replay| {
        let deployment = synchronous_pair();
        let (relay, url) = behind_a_relay(&deployment.primary_url());
        let timeout = if replay == Replay::WaitingCall { PATIENCE } else { TIMEOUT };
        let client = Client::start_with(connect(&url).await, |builder| builder.timeout(timeout));
        let client = client.await;
        let other = client.replica(&url).await;
        client.store("n", 1).await;
        // An engine registers for acknowledged calls at its first, which must not be what waits.
        client.ticket("a").await;
        other.ticket("b").await;

        deployment.servers.run("detach");
        let mut writes = JoinSet::new();
        writes.spawn(add_100(client.clone(), replay));
        crash_while_a_commit_waits(&deployment).await;
        if replay == Replay::RepeatedCall {
            writes.spawn(add_100(other, replay));
        }
        tokio::time::sleep(WATCH).await;
        assert!(writes.try_join_next().is_none(), "answered, though the standby lacks the commit");

        deployment.servers.run("attach");
        writes.join_all().await;
        fail_over(&deployment, &relay);
        assert_eq!(client.stored_at(&deployment.standby_url(), ["n"]).await, [101]);
    });
}

/// Returns once the add is acknowledged.
async fn add_100(client: Client, replay: Replay) {
    if replay == Replay::Flush {
        client.store("n", 100).await;
    } else {
        assert_eq!(settled(|| client.counters.add_once("order", "n", 100)).await.unwrap(), 101);
    }
}

/// An engine that knows an item to be sold out answers its buyers from a read, which shows the
/// takes that other engines have committed, replicated or not.
#[test]
#[ignore = "needs PostgreSQL"]
fn an_unreplicated_take_is_not_acknowledged_from_a_read() {
    side_by_side([Store::PostgreSQL], async |_| {
        let deployment = synchronous_pair();
        let (relay, url) = behind_a_relay(&deployment.primary_url());
        let open = async || {
            let client = Client::start(connect(&url).await).await;
            settled(|| client.engine.stock::<String>("seats")).await.unwrap()
        };
        let take = async |stock: StoredStock<String>, order| {
            settled(|| stock.take(order, "seat", 1)).await.map_err(|error| error.kind())
        };
        let (first, second) = (open().await, open().await);
        assert_eq!(take(second.clone(), "early").await, Err(ErrorKind::Insufficient));
        settled(|| first.put("delivery", "seat", 1)).await.unwrap();

        deployment.servers.run("detach");
        let mut takes = JoinSet::new();
        takes.spawn(take(first, "order"));
        crash_while_a_commit_waits(&deployment).await;
        // Reads work again, so that the next one does not meet a dead connection.
        settled(|| second.available("seat")).await.unwrap();
        takes.spawn(take(second, "order"));
        tokio::time::sleep(WATCH).await;
        assert_eq!(takes.try_join_next().map(Result::unwrap), None, "the standby lacks the take");

        deployment.servers.run("attach");
        assert_eq!(takes.join_all().await, [Ok(()); 2]);
        fail_over(&deployment, &relay);
        assert_eq!(take(open().await, "late").await, Err(ErrorKind::Insufficient));
    });
}

/// Kills and restarts the primary, once a write to a counter is committed there and waits for the
/// standby.
async fn crash_while_a_commit_waits(deployment: &Deployment) {
    let waits = "SELECT count(*) > 0 FROM pg_stat_activity JOIN pg_locks USING (pid) \
        WHERE wait_event = 'SyncRep' AND relation = 'hotcount_counters'::regclass \
        AND mode = 'RowExclusiveLock'";
    let mut connection = PgConnection::connect(&deployment.primary_url()).await.unwrap();
    until("a commit to wait for the standby", async || {
        sqlx::query_scalar(waits).fetch_one(&mut connection).await.unwrap()
    })
    .await;
    deployment.servers.crash();
    deployment.servers.restart();
}
