//! What tells a caller to try again, or that the store is down.

use std::time::Duration;

use hotcount::Engine;
use hotcount::store::{Error, ErrorKind};
use tokio::time::{sleep, timeout};

use crate::link::{Fault, Link, NEVER};
use crate::support::{Outcome, Rig, SECOND, wait};

fn verdict<T>(result: Result<T, Error>) -> Option<(ErrorKind, bool)> {
    result.err().map(|error| (error.kind(), error.is_retryable()))
}

/// Runs the call against a store that applies every batch, and whose replies never arrive.
async fn in_doubt<T>(rig: &Rig, call: impl Future<Output = Result<T, Error>>) -> bool {
    rig.link.plan().on_apply.extend([Fault::Slow(0, NEVER); 2]);
    let (kind, retryable) = verdict(call.await).unwrap();
    assert_eq!(kind, ErrorKind::OutcomeUnknown);
    rig.link.plan().on_apply.clear();
    sleep(60 * SECOND).await;
    retryable
}

#[tokio::test(start_paused = true)]
async fn a_call_in_doubt_is_retryable_only_if_a_repeat_does_no_harm() -> Outcome {
    let rig = Rig::new().await;
    let (views, stock) = (&rig.views, rig.engine.stock::<String>("sale").await?);
    assert!(!in_doubt(&rig, views.add_and_get("k", 1)).await);
    assert!(!in_doubt(&rig, views.set("k", 1)).await);
    assert!(!in_doubt(&rig, views.remove("k")).await);
    assert!(in_doubt(&rig, views.set_if_absent("k", 1)).await);
    assert!(in_doubt(&rig, views.add_once("id", "k", 1)).await);
    assert_eq!(views.add_once("id", "k", 1).await?, 2);

    assert!(in_doubt(&rig, stock.set_if_absent("k", 5)).await);
    assert!(in_doubt(&rig, stock.put("put", "k", 1)).await);
    assert!(in_doubt(&rig, stock.take("take", "k", 2)).await);
    assert!(in_doubt(&rig, stock.release("take", "k")).await);
    assert_eq!(stock.available("k").await?, 6);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_outage_and_a_full_buffer_are_retryable_and_a_refusal_is_not() -> Outcome {
    let rig = Rig::with(|builder| builder.max_pending_keys(1)).await;
    let stock = rig.engine.stock::<i64>("sale").await?;
    assert_eq!(verdict(stock.take("id", &1, 1).await), Some((ErrorKind::Insufficient, false)));
    rig.set_down(true);
    rig.views.inc("a")?;
    assert_eq!(verdict(rig.views.inc("b")), Some((ErrorKind::Full, true)));
    assert_eq!(verdict(rig.views.get("a").await), Some((ErrorKind::Unavailable, true)));
    assert!(rig.engine.flush().await.unwrap_err().is_retryable());
    assert!(rig.engine.shutdown(SECOND).await.is_err());
    assert_eq!(verdict(rig.views.inc("a")), Some((ErrorKind::ShutDown, false)));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn starting_and_opening_can_be_repeated() -> Outcome {
    let link = Link::default();
    let builder = Engine::builder(link.connection()).no_journal();
    link.plan().down = true;
    assert_eq!(verdict(builder.clone().start().await), Some((ErrorKind::Unavailable, true)));
    link.plan().down = false;
    let engine = builder.start().await?;
    link.plan().down = true;
    assert_eq!(verdict(engine.counters::<i64>("n").await), Some((ErrorKind::Unavailable, true)));
    link.plan().down = false;
    assert_eq!(engine.counters::<i64>("n").await?.add_and_get(&1, 3).await?, 3);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_stats_time_an_outage_until_a_request_succeeds() -> Outcome {
    let rig = Rig::new().await;
    wait(1).await;
    assert_eq!(rig.engine.stats().unreachable_for, None);
    rig.set_down(true);
    assert!(rig.views.get("k").await.is_err());
    sleep(5 * SECOND).await;
    assert!(rig.views.get("k").await.is_err());
    assert_eq!(rig.engine.stats().unreachable_for, Some(5 * SECOND));

    // With no call to notice it, the heartbeat does.
    rig.set_down(false);
    sleep(60 * SECOND).await;
    assert_eq!(rig.engine.stats().unreachable_for, None);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_read_that_is_given_up_serves_the_next_without_a_wait() -> Outcome {
    let rig = Rig::new().await;
    rig.replica().await.views.set("k", 7).await?;
    rig.link.plan().on_read.push_back(Fault::Slow(50, 50));
    assert!(timeout(Duration::ZERO, rig.views.get("k")).await.is_err());
    wait(200).await;
    let read = std::pin::pin!(rig.views.get("k"));
    let polled = read.poll(&mut std::task::Context::from_waker(std::task::Waker::noop()));
    assert_eq!(polled?, 7.into());
    Ok(())
}
