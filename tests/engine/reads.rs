//! Reads: each add counted once, from memory where the staleness allows.

use std::time::Duration;

use hotcount::store::ErrorKind;
use tokio::task::JoinSet;

use crate::link::{Fault, NEVER};
use crate::support::{Outcome, Rig, kind, wait};

#[tokio::test(start_paused = true)]
async fn an_add_counts_once_wherever_a_read_meets_its_batch() -> Outcome {
    // The batch leaves at 20 ms, commits at 40 and is acknowledged at 60.
    let moments = [5, 25, 45, 65];
    for (by_call, start, there, back) in [false, true].into_iter().flat_map(|by_call| {
        let legs = move |start| (0..16).map(move |n| (by_call, start, n / 4 * 20, n % 4 * 20));
        moments.into_iter().flat_map(legs)
    }) {
        let rig = Rig::new().await;
        rig.views.set("k", 100).await?;
        rig.views.add("k", 5)?;
        rig.next_batch(Fault::Slow(20, 20));
        rig.link.plan().on_read.push_back(Fault::Slow(there, back));
        let send = async {
            wait(20).await;
            match by_call {
                true => rig.views.add_and_get("k", 0).await.map(drop),
                false => rig.engine.flush().await,
            }
        };
        let read = async {
            wait(start).await;
            rig.views.get("k").await
        };
        let ((), during) = tokio::try_join!(send, read)?;
        let after = rig.views.get("k").await?;
        assert_eq!((during, after), (105, 105), "{:?}", (by_call, start, there, back));
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_read_settles_a_batch_that_was_left_in_doubt() -> Outcome {
    for fault in [Fault::LostRequest, Fault::LostReply] {
        let rig = Rig::new().await;
        rig.views.add("k", 5)?;
        rig.flush_into(fault).await;
        rig.views.add("k", 2)?;
        assert_eq!(rig.views.get("k").await?, 7);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_read_outlives_the_flush_that_it_waits_for() -> Outcome {
    let rig = Rig::new().await;
    rig.views.add("k", 5)?;
    rig.next_batch(Fault::Slow(0, NEVER));
    let flush = rig.begin_flush().await;
    let read = rig.begin(|rig| async move { rig.views.get("k").await }).await;
    flush.abort();
    assert_eq!(read.await.unwrap()?, 5);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn concurrent_misses_make_one_query_even_if_its_caller_leaves() -> Outcome {
    let rig = Rig::new().await;
    rig.replica().await.views.set("k", 7).await?;
    rig.link.plan().on_read.push_back(Fault::Slow(10, 10));
    rig.begin(|rig| async move { rig.views.get("k").await }).await.abort();
    let readers = std::iter::repeat_n(rig.views.clone(), 100);
    let readers: JoinSet<_> =
        readers.map(|views| async move { kind(views.get("k").await) }).collect();
    assert_eq!(readers.join_all().await, [Ok(7); 100]);
    assert_eq!(rig.link.plan().reads, 1);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_value_is_served_within_its_staleness_and_never_after() -> Outcome {
    let rig = Rig::with(|builder| builder.max_staleness(Duration::from_millis(500))).await;
    let other = rig.replica().await;
    assert_eq!(rig.views.get("k").await?, 0);
    other.views.set("k", 10).await?;
    rig.views.add("k", 1)?;
    rig.engine.flush().await?;
    wait(499).await;
    assert_eq!(rig.views.get("k").await?, 1);
    assert_eq!(rig.link.plan().reads, 1);
    wait(2).await;
    assert_eq!(rig.views.get("k").await?, 11);

    rig.set_down(true);
    assert_eq!(rig.views.get("k").await?, 11);
    assert_eq!(kind(rig.views.get_fresh("k").await), Err(ErrorKind::Unavailable));
    wait(501).await;
    assert_eq!(kind(rig.views.get("k").await), Err(ErrorKind::Unavailable));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_read_from_before_a_change_is_not_used_after_it() -> Outcome {
    for own_change in [true, false] {
        let rig = Rig::new().await;
        rig.views.set("k", 1).await?;
        rig.link.plan().on_read.push_back(Fault::Slow(0, 100));
        let early = rig.begin(|rig| async move { rig.views.get("k").await }).await;
        let late = if own_change {
            rig.views.set("k", 2).await?;
            rig.views.get("k").await?
        } else {
            rig.replica().await.views.set("k", 2).await?;
            rig.views.get_fresh("k").await?
        };
        early.await.unwrap()?;
        assert_eq!((late, rig.views.get("k").await?), (2, 2));
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn many_keys_are_read_in_order_through_a_small_cache() -> Outcome {
    let rig = Rig::with(|builder| builder.max_cached_keys(1000)).await;
    let likes = rig.engine.counters::<i64>("likes").await?;
    let keys = Vec::from_iter((0..2500).rev().chain([7, 7]));
    (0..2500).try_for_each(|key| likes.add(&key, key))?;
    rig.engine.flush().await?;
    assert_eq!(likes.get_many(&Vec::from_iter(&keys)).await?, keys);
    assert_eq!(likes.get_many(&[]).await?, [0; 0]);
    assert_eq!(rig.link.plan().reads, 3);
    assert!(rig.engine.stats().cached_keys <= 1000);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_read_that_hangs_times_out_and_the_next_works() -> Outcome {
    let rig = Rig::new().await;
    rig.link.plan().on_read.push_back(Fault::Slow(NEVER, 0));
    assert_eq!(kind(rig.views.get("k").await), Err(ErrorKind::Unavailable));
    wait(1).await;
    assert_eq!(rig.views.get("k").await?, 0);
    Ok(())
}
