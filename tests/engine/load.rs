//! Slow stores, many names and storms of reads. Time is paused, so these count and do not measure.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use hotcount::store::memory::MemoryStore;
use hotcount::store::{ErrorKind, Key};
use hotcount::{Engine, StoredCounters};
use tokio::time::{Instant, sleep};

use crate::link::{Fault, Link};
use crate::support::{HOUR, Outcome, Rig, SECOND, kind, wait};

const MILLISECOND: Duration = Duration::from_millis(1);

fn batch_sizes(rig: &Rig) -> Vec<usize> {
    let plan = rig.link.plan();
    plan.batches.iter().filter(|batch| !batch.withdrawn).map(|b| b.work.key_count()).collect()
}

async fn add_to_keys(rig: &Rig, keys: i64) -> Result<StoredCounters<i64>, hotcount::store::Error> {
    let likes = rig.engine.counters::<i64>("likes").await?;
    (0..keys).try_for_each(|key| likes.inc(&key)).map(|()| likes)
}

fn total(rig: &Rig) -> i64 {
    rig.link.rows("likes").iter().map(|(_, value)| value).sum()
}

async fn open_many(rig: &Rig, names: usize) -> Vec<StoredCounters<i64>> {
    let open = async |name: usize| rig.engine.counters(&name.to_string()).await.unwrap();
    join_all((0..names).map(open)).await
}

#[tokio::test(start_paused = true)]
async fn slow_rows_are_held_for_about_half_a_second() -> Outcome {
    let rig = Rig::new().await;
    rig.link.plan().per_key = MILLISECOND;
    add_to_keys(&rig, 10_000).await?;
    rig.engine.flush().await?;
    assert_eq!((total(&rig), batch_sizes(&rig).into_iter().max()), (10_000, Some(500)));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn batches_shrink_until_they_fit_and_grow_again() -> Outcome {
    let rig = Rig::with(|builder| builder.flush_every(SECOND)).await;
    add_to_keys(&rig, 30_000).await?;
    rig.engine.flush().await?;
    // Only one key fits into the timeout, and a batch that times out still commits, late.
    rig.link.plan().per_key = 6 * SECOND;
    add_to_keys(&rig, 100).await?;
    sleep(HOUR / 2).await;
    assert_eq!((total(&rig), rig.engine.stats().pending_keys), (30_100, 0));
    assert_eq!(batch_sizes(&rig).last(), Some(&1));

    rig.link.plan().per_key = Duration::ZERO;
    add_to_keys(&rig, 30_000).await?;
    rig.engine.flush().await?;
    assert!(batch_sizes(&rig).iter().rev().take(3).any(|&keys| keys == 10_000));
    assert_eq!((total(&rig), rig.rejects()), (60_100, vec![]));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_servers_own_limit_starves_no_key() -> Outcome {
    let rig = Rig::with(|builder| builder.flush_every(SECOND)).await;
    rig.link.plan().most_keys = Some(100);
    let likes = add_to_keys(&rig, 20_000).await?;
    for _ in 0..100 {
        (0..100).try_for_each(|key| likes.inc(&key))?;
        wait(100).await;
    }
    assert_eq!(rig.link.rows("likes").len(), 20_000);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_slow_link_does_not_shrink_batches() -> Outcome {
    let link = Link::default();
    link.plan().round_trip = 900 * MILLISECOND;
    let rig = Rig::on(link, |builder| builder.max_batch_keys(2000)).await;
    add_to_keys(&rig, 6500).await?;
    rig.engine.flush().await?;
    assert_eq!(batch_sizes(&rig), [500, 2000, 2000, 2000]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_batch_whose_withdrawal_is_in_doubt_is_saved_and_replayed_once() -> Outcome {
    let never = Fault::Slow(crate::link::NEVER, 0);
    for (first, withdrawal) in [never, Fault::Slow(0, crate::link::NEVER)]
        .into_iter()
        .flat_map(|first| [Fault::LostRequest, Fault::LostReply].map(|second| (first, second)))
    {
        let rig = Rig::new().await;
        add_to_keys(&rig, 10).await?;
        rig.link.plan().on_apply.extend([first, withdrawal]);
        rig.engine.flush().await.unwrap_err();
        rig.set_down(true);
        let error = rig.engine.shutdown(SECOND).await.unwrap_err();
        assert!(rig.link.plan().batches[1].withdrawn);
        for _ in 0..2 {
            rig.replica().await.engine.replay(error.unflushed()).await?;
            assert_eq!(total(&rig), 10, "{first:?}, {withdrawal:?}");
        }
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_outage_does_not_cut_saved_batches_down_to_one_key() -> Outcome {
    let rig = Rig::new().await;
    add_to_keys(&rig, 1000).await?;
    rig.set_down(true);
    let error = rig.engine.shutdown(60 * SECOND).await.unwrap_err();
    let replica = rig.replica().await;
    replica.engine.replay(error.unflushed()).await?;
    assert_eq!((batch_sizes(&replica), total(&rig)), (vec![0, 0, 500, 500], 1000));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn many_names_share_transactions_and_a_locked_row_holds_up_no_other() -> Outcome {
    let rig = Rig::new().await;
    let names = open_many(&rig, 999).await;
    rig.link.plan().round_trip = 20 * MILLISECOND;
    names.iter().try_for_each(|name| name.inc(&1))?;
    let before = rig.link.plan().transactions;
    rig.engine.flush().await?;
    assert!(rig.link.plan().transactions - before <= 5);

    rig.link.database().locked_rows().insert(Key::Integer(2));
    names
        .iter()
        .enumerate()
        .try_for_each(|(at, name)| name.inc(if at == 500 { &2 } else { &1 }))?;
    let error = rig.engine.shutdown(2 * SECOND).await.unwrap_err();
    assert_eq!(Vec::from_iter(error.unflushed().adds()), [("500", &Key::Integer(2), 1)]);
    assert_eq!(rig.link.rows("998"), [(Key::Integer(1), 2)]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn names_flush_and_open_side_by_side_while_the_store_is_silent() -> Outcome {
    let rig = Rig::with(|builder| builder.timeout(SECOND)).await;
    open_many(&rig, 20).await.iter().try_for_each(|name| name.inc(&1))?;
    rig.link.plan().black_hole = true;
    let began = Instant::now();
    rig.engine.flush().await.unwrap_err();
    assert!(began.elapsed() < 2 * SECOND + SECOND / 2, "{:?}", began.elapsed());

    let open = async |name: usize| kind(rig.engine.counters::<i64>(&name.to_string()).await);
    let began = Instant::now();
    let reopen = async { (open(0).await.is_ok(), began.elapsed()) };
    let (new, reopened) = tokio::join!(join_all((20..40).map(open)), reopen);
    assert!(new.iter().all(|name| matches!(name, Err(ErrorKind::Unavailable))));
    assert_eq!((reopened, began.elapsed()), ((true, Duration::ZERO), SECOND));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn misses_on_different_keys_share_queries_and_leave_connections_for_writes() -> Outcome {
    let rig = Rig::new().await;
    let likes = add_to_keys(&rig, 2000).await?;
    rig.engine.flush().await?;
    rig.link.plan().round_trip = 20 * MILLISECOND;
    let get = async |key: i64| {
        wait(key.cast_unsigned() / 2).await;
        kind(likes.get(&key).await)
    };
    assert_eq!(join_all((0..2000).map(get)).await, [Ok(1); 2000]);
    let plan = rig.link.plan();
    assert!(plan.reads < 200 && plan.most_reads_at_once <= 3, "{} reads", plan.reads);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_stream_of_misses_builds_no_backlog_ahead_of_other_reads() -> Outcome {
    let rig = Rig::new().await;
    let likes = add_to_keys(&rig, 1).await?;
    rig.link.plan().round_trip = 20 * MILLISECOND;
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    let tasks_at_rest = tasks();
    for key in 0..20_000 {
        // Each caller leaves after its first poll, so the tasks that remain are the engine's.
        assert!(likes.get(&key).now_or_never().is_none());
        if key % 10 == 0 {
            wait(1).await;
            assert!(tasks() <= tasks_at_rest + 5, "{} tasks after {key} misses", tasks());
        }
    }
    let began = Instant::now();
    likes.top(1).await?;
    assert!(began.elapsed() <= 80 * MILLISECOND, "{:?}", began.elapsed());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_top_of_many_requests_may_outlast_the_timeout() -> Outcome {
    let rig = Rig::new().await;
    let likes = add_to_keys(&rig, 5000).await?;
    [(7, 9), (4321, 4)].iter().try_for_each(|(key, delta)| likes.add(key, *delta))?;
    rig.engine.flush().await?;
    rig.link.plan().round_trip = 4 * SECOND;
    assert_eq!(likes.top(2).await?, [(7, 10), (4321, 5)]);
    assert_eq!(rig.engine.stats().unreachable_for, None);
    Ok(())
}

#[test]
fn adds_fail_once_the_runtime_is_gone_and_earlier_ones_can_be_saved() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    for down in [false, true] {
        let rig = runtime().block_on(async {
            let rig = Rig::new().await;
            rig.views.add("k", 42).map(|()| rig).unwrap()
        });
        assert_eq!(kind(rig.views.inc("k")), Err(ErrorKind::ShutDown));
        rig.set_down(down);
        let ending =
            runtime().block_on(rig.engine.shutdown(20 * MILLISECOND * if down { 1 } else { 3000 }));
        let saved = ending.err().map_or(0, |error| error.unflushed().adds().map(|add| add.2).sum());
        assert_eq!((rig.stored("k"), saved), if down { (0, 42) } else { (42, 0) });
    }
}

#[tokio::test(start_paused = true)]
async fn the_store_in_memory_forgets_an_id_when_its_time_is_set_ahead() -> Outcome {
    let store = MemoryStore::new();
    let engine = Engine::builder(store.connection()).keep_request_ids_for(HOUR).start().await?;
    let tickets = engine.counters::<i64>("tickets").await?;
    for (ahead, expected) in [(Duration::ZERO, 1), (HOUR / 2, 1), (HOUR, 2)] {
        store.set_time(store.time() + ahead);
        assert_eq!(tickets.add_once("id", &1, 1).await?, expected);
    }
    let before = store.time();
    sleep(HOUR).await;
    assert_eq!(store.time(), before + HOUR);
    Ok(())
}
