//! Acknowledged calls: how they are grouped, ordered and failed.

use hotcount::store::ErrorKind;
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::link::{Fault, NEVER};
use crate::support::{Outcome, Rig, SECOND, kind, wait};

async fn add_one(rig: Rig) -> Result<i64, ErrorKind> {
    kind(rig.views.add_and_get("k", 1).await)
}

#[tokio::test(start_paused = true)]
async fn a_lone_call_goes_with_no_timer() -> Outcome {
    let (rig, began) = (Rig::new().await, Instant::now());
    for ticket in 1..=3 {
        assert_eq!(rig.views.add_and_get("k", 1).await?, ticket);
    }
    assert_eq!(Instant::now(), began, "a paused clock moves only for a timer");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn calls_that_arrive_during_a_batch_form_the_next() {
    let rig = Rig::new().await;
    rig.next_batch(Fault::Slow(50, 50));
    let first = rig.begin(add_one).await;
    let others: JoinSet<_> = (0..500).map(|_| add_one(rig.clone())).collect();
    let mut tickets: Vec<_> = others.join_all().await.into_iter().flatten().collect();
    tickets.sort_unstable();
    assert_eq!((first.await.unwrap(), tickets), (Ok(1), Vec::from_iter(2..=501)));
    assert_eq!(rig.link.plan().batches.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_call_waits_for_the_flush_of_its_own_key_only() -> Outcome {
    let rig = Rig::new().await;
    rig.views.add("flushing", 5)?;
    rig.next_batch(Fault::Slow(5000, 0));
    let flush = rig.begin_flush().await;
    let reset = rig.begin(|rig| async move { rig.views.set("flushing", 0).await }).await;
    rig.views.add("k", 2)?;
    let began = Instant::now();
    assert_eq!((rig.views.add_and_get("k", 1).await?, Instant::now()), (3, began));
    reset.await.unwrap()?;
    flush.await.unwrap()?;
    assert_eq!(rig.stored("flushing"), 0);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_call_follows_adds_that_were_left_in_doubt() -> Outcome {
    let rig = Rig::new().await;
    rig.views.add("k", 5)?;
    rig.flush_into(Fault::Late(5000)).await;
    rig.views.set("k", 0).await?;
    wait(10_000).await;
    rig.engine.flush().await?;
    assert_eq!(rig.stored("k"), 0);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_call_follows_adds_that_are_too_large_for_one_batch() -> Outcome {
    let rig = Rig::new().await;
    rig.views.set("k", i64::MIN).await?;
    rig.views.add("k", i64::MAX)?;
    rig.views.add("k", i64::MAX)?;
    assert_eq!(rig.views.remove("k").await?, Some(i64::MAX - 1));
    rig.engine.flush().await?;
    assert_eq!(rig.stored("k"), 0);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn adds_that_travel_with_a_call_are_rejected_apart_from_it() -> Outcome {
    let rig = Rig::new().await;
    rig.views.set("k", i64::MAX).await?;
    rig.views.add("k", 5)?;
    assert_eq!(rig.views.add_and_get("k", -1).await?, i64::MAX - 1);
    assert_eq!(rig.rejects(), [("k".into(), 5, ErrorKind::Overflow)]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_locked_row_holds_up_only_its_own_calls() -> Outcome {
    let rig = Rig::new().await;
    rig.lock_row("k");
    rig.views.add("k", 5)?;
    assert_eq!(add_one(rig.clone()).await, Err(ErrorKind::Unavailable));
    let (first, second) = (rig.begin(add_one).await, rig.begin(add_one).await);
    assert_eq!(rig.views.add_and_get("free", 1).await?, 1);
    rig.unlock_rows();
    assert_eq!((first.await.unwrap(), second.await.unwrap()), (Ok(6), Ok(7)));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_full_queue_refuses_and_then_recovers() {
    let rig = Rig::with(|builder| builder.max_queued_calls(2)).await;
    rig.next_batch(Fault::Slow(100, 0));
    let calls = [rig.begin(add_one).await, rig.begin(add_one).await, rig.begin(add_one).await];
    assert_eq!(rig.engine.stats().queued_calls, 2);
    assert_eq!(add_one(rig.clone()).await, Err(ErrorKind::Full));
    for (call, ticket) in calls.into_iter().zip(1..) {
        assert_eq!(call.await.unwrap(), Ok(ticket));
    }
    assert_eq!(add_one(rig).await, Ok(4));
}

#[tokio::test(start_paused = true)]
async fn a_refused_call_never_applies_and_one_in_doubt_may() -> Outcome {
    let rig = Rig::new().await;
    rig.views.set("k", 0).await?;
    rig.set_down(true);
    assert_eq!(add_one(rig.clone()).await, Err(ErrorKind::Unavailable));
    rig.next_batch(Fault::LostRequest);
    assert_eq!(kind(rig.views.add_once("id", "k", 10).await), Err(ErrorKind::OutcomeUnknown));
    // This one never gets past the batch in doubt.
    assert_eq!(add_one(rig.clone()).await, Err(ErrorKind::Unavailable));
    rig.set_down(false);
    assert_eq!(rig.views.add_once("id", "k", 10).await?, 10);
    wait(60_000).await;
    assert_eq!(rig.stored("k"), 10);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_lost_reply_is_recovered_without_the_caller() {
    let rig = Rig::new().await;
    rig.next_batch(Fault::LostReply);
    assert_eq!((add_one(rig.clone()).await, rig.stored("k")), (Ok(1), 1));
}

#[tokio::test(start_paused = true)]
async fn a_call_dropped_before_it_is_sent_is_not_sent() {
    let rig = Rig::new().await;
    rig.next_batch(Fault::Slow(100, 0));
    let (sent, queued) = (rig.begin(add_one).await, rig.begin(add_one).await);
    sent.abort();
    queued.abort();
    assert_eq!(add_one(rig).await, Ok(2));
}

#[tokio::test(start_paused = true)]
async fn shutdown_answers_a_sent_call_and_refuses_a_queued_one() {
    for (reply, expected) in [(100, Ok(1)), (NEVER, Err(ErrorKind::OutcomeUnknown))] {
        let rig = Rig::new().await;
        rig.next_batch(Fault::Slow(0, reply));
        let (sent, queued) = (rig.begin(add_one).await, rig.begin(add_one).await);
        rig.next_batch(Fault::Slow(0, reply));
        rig.engine.shutdown(SECOND).await.unwrap();
        assert_eq!(sent.await.unwrap(), expected);
        assert_eq!(queued.await.unwrap(), Err(ErrorKind::ShutDown));
        assert_eq!((add_one(rig.clone()).await, rig.stored("k")), (Err(ErrorKind::ShutDown), 1));
    }
}

#[tokio::test(start_paused = true)]
async fn sold_out_buyers_share_one_read_begun_after_their_calls() -> Outcome {
    let rig = Rig::new().await;
    let stock = rig.engine.stock::<i64>("sale").await?;
    let elsewhere = rig.replica().await.engine.stock::<i64>("sale").await?;
    let take = |id: String| {
        let stock = stock.clone();
        async move { kind(stock.take(&id, &1, 1).await) }
    };
    let requests = || {
        let plan = rig.link.plan();
        (plan.batches.len(), plan.reads)
    };
    elsewhere.set_if_absent(&1, 1).await?;
    elsewhere.take("winner", &1, 1).await?;
    assert_eq!(take("first loser".into()).await, Err(ErrorKind::Insufficient));

    rig.link.plan().on_read.push_back(Fault::Slow(0, 100));
    let early = rig.begin(|_| take("early".into())).await;
    let crowd: JoinSet<_> = (0..200).map(|buyer| take(buyer.to_string())).collect();
    assert_eq!(take("winner".into()).await, Ok(()));
    assert_eq!(crowd.join_all().await, [Err(ErrorKind::Insufficient); 200]);
    // The second batch confirms the winner, which a read cannot do.
    assert_eq!((early.await.unwrap(), requests()), (Err(ErrorKind::Insufficient), (2, 2)));

    // The restock comes after a read has seen none, and before the late buyer calls.
    rig.link.plan().on_read.push_back(Fault::Slow(0, 100));
    let early = rig.begin(|_| take("early".into())).await;
    elsewhere.put("delivery", &1, 1).await?;
    assert_eq!(take("late".into()).await, Ok(()));
    assert_eq!(early.await.unwrap(), Err(ErrorKind::Insufficient));
    Ok(())
}
