//! What only a Cluster does: spreading keys, moving slots, and losing one node.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::time::Duration;

use hotcount::store::ErrorKind;
use tokio::task::JoinSet;

use crate::common::errors::kind;
use crate::common::time::until;
use crate::support::{A, B, C, CLUSTER, Place, ask, opened};

#[tokio::test]
#[ignore = "needs a Redis Cluster"]
async fn one_names_keys_are_spread_over_the_nodes() {
    let place = Place::shared(CLUSTER);
    let (engine, counters) = place.counters().await;
    (0..3000).for_each(|key| counters.inc(&key.to_string()).unwrap());
    engine.flush().await.unwrap();
    let held = [0, 1, 2].map(|node| {
        let node = &mut place.node(node);
        let hashes: Vec<String> = ask(node, &["KEYS", &place.key('?', "values:n")]);
        hashes.iter().map(|hash| ask::<usize>(node, &["HLEN", hash])).sum::<usize>()
    });
    assert!(held.iter().all(|keys| *keys > 600) && held.iter().sum::<usize>() == 3000, "{held:?}");
}

/// Moves a slot a key at a time, as `redis-cli --cluster reshard` does, but slowly.
async fn migrate(place: &Place, part: char, from: usize, to: usize) {
    let [source, target, third] = &mut [from, to, 3 - from - to].map(|node| place.node(node));
    let slot = ask::<u16>(source, &["CLUSTER", "KEYSLOT", &place.key(part, "")]).to_string();
    let [source_id, target_id]: [String; 2] =
        [&mut *source, &mut *target].map(|node| ask(node, &["CLUSTER", "MYID"]));
    let [_, port]: [String; 2] = ask(target, &["CONFIG", "GET", "tls-port"]);
    // The target has to be sent the scripts in the middle of the move.
    ask::<()>(target, &["SCRIPT", "FLUSH"]);
    ask::<()>(target, &["CLUSTER", "SETSLOT", &slot, "IMPORTING", &source_id]);
    ask::<()>(source, &["CLUSTER", "SETSLOT", &slot, "MIGRATING", &target_id]);
    loop {
        tokio::time::sleep(Duration::from_millis(100)).await;
        let keys: Vec<String> = ask(source, &["CLUSTER", "GETKEYSINSLOT", &slot, "1"]);
        let Some(key) = keys.first() else { break };
        ask::<()>(source, &["MIGRATE", "127.0.0.1", &port, key, "0", "60000"]);
    }
    for node in [target, source, third] {
        ask::<()>(node, &["CLUSTER", "SETSLOT", &slot, "NODE", &target_id]);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs a Redis Cluster"]
async fn a_slot_migration_under_load_loses_and_doubles_nothing() {
    let (_server, place) = Place::own("cluster");
    let builder = place.builder().await.flush_every(Duration::from_millis(5));
    let (engine, views) = opened(builder).await;
    let tickets = engine.counters::<String>("tickets").await.unwrap();
    let (stop, rounds) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicI64::new(0)));
    let mut callers = JoinSet::new();
    for caller in 0..8 {
        let (tickets, stop) = (tickets.clone(), Arc::clone(&stop));
        callers.spawn(async move {
            let mut taken = Vec::new();
            while !stop.load(SeqCst) {
                taken.push(match caller % 2 {
                    0 => tickets.add_and_get(B.0, 1).await,
                    _ => tickets.add_once(&format!("{caller}-{}", taken.len()), B.0, 1).await,
                });
            }
            taken
        });
    }
    let (stopped, counted) = (Arc::clone(&stop), Arc::clone(&rounds));
    let viewer = tokio::spawn(async move {
        while !stopped.load(SeqCst) {
            [A, B, C].iter().for_each(|(key, _)| views.inc(key).unwrap());
            let round = counted.fetch_add(1, SeqCst) + 1;
            match kind(views.get_fresh(B.0).await) {
                Err(ErrorKind::Unavailable) => {}
                read => assert_eq!(read, Ok(round)),
            }
        }
    });
    let more_load = async || {
        let goal = rounds.load(SeqCst) + 50;
        until("load", async || rounds.load(SeqCst) >= goal || viewer.is_finished()).await;
    };
    for (from, to) in [(1, 0), (0, 2)] {
        more_load().await;
        migrate(&place, B.1, from, to).await;
    }
    more_load().await;
    stop.store(true, SeqCst);
    viewer.await.unwrap();
    let mut taken: Vec<_> = callers.join_all().await.concat().into_iter().map(kind).collect();
    taken.sort_by_key(|ticket| ticket.ok());
    engine.flush().await.unwrap();

    assert!(taken.iter().copied().eq((1..=taken.len() as i64).map(Ok)), "{taken:?}");
    let last: usize = ask(&mut place.node(2), &["HGET", &place.key(B.1, "values:tickets"), B.0]);
    assert_eq!(last, taken.len());
    let views = HashSet::from([A, B, C].map(|key| place.stored(key)));
    assert_eq!(views, [Some(rounds.load(SeqCst))].into());
}

#[tokio::test]
#[ignore = "needs a Redis Cluster"]
async fn a_batch_waits_for_a_node_that_is_down() {
    let (server, place) = Place::own("cluster");
    let (engine, counters) = place.counters().await;
    [A, B].iter().for_each(|(key, _)| counters.add(key, 100).unwrap());
    engine.flush().await.unwrap();
    counters.set(C.0, 0).await.unwrap();

    server.crash();
    [A, B].iter().for_each(|(key, _)| counters.add(key, 5).unwrap());
    let flusher = engine.clone();
    let flush = tokio::spawn(async move { flusher.flush().await });
    let on_node_0 = || ask::<i64>(&mut place.node(0), &["HGET", &place.key(A.1, "values:n"), A.0]);
    until("A's share", async || on_node_0() == 105).await;
    until("a failure", async || engine.stats().errors > 0).await;
    assert_eq!(kind(counters.get_fresh(B.0).await), Err(ErrorKind::Unavailable));
    // The other nodes go on with reads and acknowledged calls.
    assert_eq!(counters.add_and_get(C.0, 1).await.unwrap(), 1);
    assert_eq!(counters.get_fresh(C.0).await.unwrap(), 1);

    server.restart();
    flush.await.unwrap().unwrap();
    assert_eq!(counters.get_many(&[A.0, B.0]).await.unwrap(), [105, 105]);
    assert_eq!([A, B].map(|key| place.stored(key)), [Some(105); 2]);
}
