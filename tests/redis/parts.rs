//! Batches that some parts apply and others do not.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use hotcount::store::ErrorKind;
use hotcount::store::contract::{Applied, Batch, Call, Work};
use hotcount::{Engine, Unflushed};

use crate::common::direct::{CLEAN, text};
use crate::common::errors::kind;
use crate::common::time::until;
use crate::support::{A, B, C, CLUSTER, Place, REDIS, ones, opened};

/// Makes B's part refuse every script that would create a key in it.
fn block(place: &Place) {
    place.ask::<()>(&["SET", &place.key(B.1, "index:n"), "in the way"]);
}

fn unblock(place: &Place) {
    place.ask::<()>(&["DEL", &place.key(B.1, "index:n")]);
}

/// Returns a way to bring B's part back to this moment, as a failover to a late replica would.
fn checkpoint(place: &Place) -> impl Fn() {
    let keys = ["ledger", "values:n", "index:n"].map(|what| place.key(B.1, what));
    for key in &keys {
        place.ask::<()>(&["COPY", key, &format!("{key}-copy")]);
    }
    move || {
        for key in &keys {
            place.ask::<()>(&["DEL", key]);
            place.ask::<()>(&["COPY", &format!("{key}-copy"), key]);
        }
    }
}

/// A blocked part is a lasting fault, at which one `flush` gives up.
async fn flush_until_it_succeeds(engine: Engine) {
    while engine.flush().await.is_err() {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

fn stored(place: &Place) -> [i64; 3] {
    [A, B, C].map(|key| place.stored(key).unwrap_or(0))
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_batch_touches_only_the_parts_of_its_keys() {
    let place = Place::shared(REDIS);
    let writer = place.writer().await;
    for (number, key) in [(1, A), (2, B), (3, A), (4, A)] {
        assert_eq!(writer.send(number, ones(&[key])).await.unwrap(), CLEAN);
    }
    for (key, number) in [(A, 4), (B, 2), (C, 0)] {
        let found = writer.store.read(writer.name(), &[writer.id()], &[text(key.0)], &[]).await;
        assert_eq!(found.unwrap().numbers, [Some(number)]);
    }
}

#[tokio::test]
#[ignore = "needs Redis and a Redis Cluster"]
async fn a_retry_completes_a_batch_from_any_process() {
    for place in [REDIS, CLUSTER].map(Place::shared) {
        let writer = place.writer().await;
        block(&place);
        for _ in 0..2 {
            assert_eq!(
                kind(writer.send(1, ones(&[A, B, C])).await),
                Err(ErrorKind::OutcomeUnknown)
            );
            assert_eq!(stored(&place), [1, 0, 1]);
        }
        unblock(&place);
        for writer in [&place.writer_as(writer.id()).await, &writer] {
            assert_eq!(writer.send(1, ones(&[A, B, C])).await.unwrap(), CLEAN);
            assert_eq!(stored(&place), [1, 1, 1]);
        }
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn calls_that_reached_one_part_are_replayed_as_their_adds() {
    let place = Place::shared(REDIS);
    let writer = place.writer().await;
    block(&place);
    let calls = [A, B].map(|(key, _)| (text(key), vec![Call::Add { id: None, delta: 1 }]));
    writer.send(1, Work::Calls(calls.into())).await.unwrap_err();
    unblock(&place);
    // Only A's add was a buffered one. That B's part never sees batch 1 is no gap.
    let replayer = place.writer_as(writer.id()).await;
    assert!(matches!(replayer.send(1, ones(&[A])).await.unwrap(), Applied::Receipt(_)));
    assert_eq!(replayer.send(2, ones(&[])).await.unwrap(), CLEAN);
    assert_eq!(stored(&place), [1, 0, 0]);
}

#[tokio::test]
#[ignore = "needs Redis and a Redis Cluster"]
async fn a_read_counts_each_add_once_while_a_batch_is_half_applied() {
    for place in [REDIS, CLUSTER].map(Place::shared) {
        let (engine, counters) = place.counters().await;
        block(&place);
        [A, B].iter().for_each(|(key, _)| counters.add(key, 5).unwrap());
        let flush = tokio::spawn(flush_until_it_succeeds(engine));
        until("A's share", async || place.stored(A) == Some(5)).await;
        // C's part is at batch 0, and B's too, whatever A's says.
        assert_eq!(counters.get_many(&[B.0, C.0]).await.unwrap(), [5, 0]);
        counters.add(B.0, 2).unwrap();
        let reader = counters.clone();
        let all = tokio::spawn(async move { reader.get_many(&[A.0, B.0, C.0]).await });
        assert_eq!(counters.get_fresh(B.0).await.unwrap(), 7);
        unblock(&place);
        assert_eq!(all.await.unwrap().unwrap(), [5, 7, 0]);
        flush.await.unwrap();
        assert_eq!(counters.get_fresh(B.0).await.unwrap(), 7);
    }
}

/// One read spans parts that a stream of batches reaches at different moments.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs a Redis Cluster"]
async fn reads_across_parts_are_exact_during_flushes() {
    let place = Place::shared(CLUSTER);
    let builder = place.builder().await.flush_every(Duration::from_millis(1));
    let (engine, counters) = opened(builder.max_staleness(Duration::ZERO)).await;
    let keys: Vec<_> = (0..32).map(|key| key.to_string()).collect();
    let keys: Vec<_> = keys.iter().map(String::as_str).collect();
    let mut round = 0;
    while engine.stats().batches < 200 {
        round += 1;
        keys.iter().for_each(|key| counters.inc(key).unwrap());
        assert_eq!(counters.get_many(&keys).await.unwrap(), [round; 32]);
    }
}

#[tokio::test]
#[ignore = "needs Redis and a Redis Cluster"]
async fn a_half_applied_batch_is_saved_and_replayed_once() {
    for place in [REDIS, CLUSTER].map(Place::shared) {
        let (engine, counters) = place.counters().await;
        block(&place);
        [A, B].iter().for_each(|(key, _)| counters.add(key, 5).unwrap());
        let flusher = engine.clone();
        let flush = tokio::spawn(async move { flusher.flush().await });
        until("A's share", async || place.stored(A) == Some(5)).await;
        flush.abort();
        [A, C].iter().for_each(|(key, _)| counters.add(key, 2).unwrap());
        let error = engine.shutdown(Duration::from_millis(100)).await.unwrap_err();
        let saved = Unflushed::from_bytes(&error.unflushed().to_bytes()).unwrap();

        let replay = async || kind(place.counters().await.0.replay(&saved).await);
        assert_eq!((replay().await, stored(&place)), (Err(ErrorKind::Unavailable), [5, 0, 0]));
        unblock(&place);
        for _ in 0..2 {
            assert_eq!((replay().await, stored(&place)), (Ok(()), [7, 5, 2]));
        }
    }
}

#[tokio::test]
#[ignore = "needs Redis and a Redis Cluster"]
async fn a_gap_in_one_part_is_mended_and_doubles_nothing_in_the_others() {
    for place in [REDIS, CLUSTER].map(Place::shared) {
        let (engine, counters) = place.counters().await;
        let go_back = checkpoint(&place);
        for (key, _) in [B, A] {
            counters.add(key, 100).unwrap();
            engine.flush().await.unwrap();
        }
        go_back();
        [A, B].iter().for_each(|(key, _)| counters.add(key, 5).unwrap());
        engine.flush().await.unwrap();
        assert_eq!(counters.get_many(&[A.0, B.0]).await.unwrap(), [105, 105]);
        let stats = engine.stats();
        assert_eq!((stored(&place), stats.went_back_in_time, stats.rejects), ([105, 105, 0], 1, 0));
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn calls_are_answered_once_across_a_gap_in_one_part() {
    let place = Place::shared(REDIS);
    let (engine, counters) = place.counters().await;
    let go_back = checkpoint(&place);
    counters.add_and_get(B.0, 100).await.unwrap();
    go_back();
    let (a, b) = tokio::join!(counters.add_and_get(A.0, 1), counters.add_and_get(B.0, 2));
    assert_eq!((a.unwrap(), b.unwrap(), stored(&place)), (1, 2, [1, 2, 0]));
    assert_eq!(engine.stats().last_error.unwrap().kind(), ErrorKind::WentBackInTime);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn another_process_finds_a_gap_in_one_part() {
    for batches in [&[B, A, A][..], &[B]] {
        let place = Place::shared(REDIS);
        let (writer, go_back) = (place.writer().await, checkpoint(&place));
        for (number, key) in (1..).zip(batches) {
            writer.send(number, ones(&[*key, C])).await.unwrap();
        }
        go_back();
        let (next, before) = (batches.len() as u64 + 1, stored(&place));
        for _ in 0..2 {
            let applied =
                place.writer_as(writer.id()).await.send(next, ones(&[A, B])).await.unwrap();
            let Applied::Split(parts) = applied else { panic!("{applied:?}") };
            assert!(parts.contains(&(vec![text(A.0)], CLEAN)), "{parts:?}");
            assert!(parts.contains(&(vec![text(B.0)], Applied::Gap)), "{parts:?}");
            assert_eq!(stored(&place), [before[0] + 1, 0, before[2]]);
        }
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn only_the_keys_of_a_part_that_forgot_a_batch_in_doubt_are_rejected() {
    let (place, rejects) = (Place::shared(REDIS), Arc::new(Mutex::new(Vec::new())));
    let reported = Arc::clone(&rejects);
    let (engine, counters) = opened(place.builder().await.on_reject(move |add| {
        reported.lock().unwrap().push((add.key.clone(), add.delta, add.cause.kind()));
    }))
    .await;
    block(&place);
    [A, B].iter().for_each(|(key, _)| counters.add(key, 5).unwrap());
    let flush = tokio::spawn(flush_until_it_succeeds(engine.clone()));
    until("a failure", async || engine.stats().errors > 0).await;
    place.ask::<()>(&["DEL", &place.key(B.1, "ledger")]);
    flush.await.unwrap();
    assert_eq!(*rejects.lock().unwrap(), [(text(B.0), 5, ErrorKind::OutcomeUnknown)]);
    assert_eq!(stored(&place), [5, 0, 0]);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_part_that_lost_only_its_ledger_counts_nothing_twice() {
    let place = Place::shared(REDIS);
    let (engine, counters) = place.counters().await;
    [A, B].iter().for_each(|(key, _)| counters.add(key, 100).unwrap());
    engine.flush().await.unwrap();
    place.ask::<()>(&["DEL", &place.key(B.1, "ledger")]);
    counters.add(B.0, 5).unwrap();
    flush_until_it_succeeds(engine).await;
    assert_eq!(stored(&place), [100, 105, 0]);
}

#[tokio::test]
#[ignore = "needs Redis and a Redis Cluster"]
async fn an_idle_name_mends_a_gap_in_one_part() {
    for (server, batches) in [(REDIS, [B, A]), (CLUSTER, [A, B])] {
        let place = Place::shared(server);
        let builder = place.builder().await.keep_ledger_for(Duration::from_secs(16));
        let (engine, counters) = opened(builder).await;
        let go_back = checkpoint(&place);
        for (key, _) in batches {
            [key, C.0].iter().for_each(|key| counters.inc(key).unwrap());
            engine.flush().await.unwrap();
        }
        go_back();
        until("the loss", async || engine.stats().went_back_in_time == 1).await;
        until("the lost add", async || place.stored(B).is_some()).await;
        engine.flush().await.unwrap();
        assert_eq!(stored(&place), [1, 1, 2]);
    }
}

#[tokio::test]
#[ignore = "needs Redis and a Redis Cluster"]
async fn a_withdrawn_batch_is_replayed_whole_after_a_replay_that_reached_one_part() {
    for place in [REDIS, CLUSTER].map(Place::shared) {
        let writer = place.writer().await;
        let adds = Work::Adds(vec![(text(A.0), 5), (text(B.0), 5)]);
        writer.store.apply(&Batch { withdrawn: true, ..writer.batch(1, adds) }).await.unwrap();
        let saved = serde_json::json!({ "format": "hotcount-unflushed", "version": 1, "writers": [{
            "name": "n", "key_type": "text", "column": null, "writer": format!("{:032x}", writer.id()),
            "first": 1, "register_until": null, "batches": [[[A.0, "5"], [B.0, "5"]]],
        }] });
        let saved = Unflushed::from_bytes(saved.to_string().as_bytes()).unwrap();
        let replay = async || place.counters().await.0.replay(&saved).await.is_ok();
        block(&place);
        assert_eq!((replay().await, stored(&place)), (false, [5, 0, 0]));
        unblock(&place);
        for _ in 0..2 {
            assert_eq!((replay().await, stored(&place)), (true, [5, 5, 0]));
        }
    }
}
