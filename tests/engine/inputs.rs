//! Bad options, names, keys and ids.

use std::time::Duration;

use hotcount::store::{Column, ErrorKind};
use hotcount::{Engine, EngineBuilder};

use crate::link::Link;
use crate::support::{Outcome, Rig, kind};

const INVALID: Option<ErrorKind> = Some(ErrorKind::Invalid);

#[tokio::test]
async fn a_bad_option_is_named() {
    let builder = || Engine::builder(Link::default().connection()).no_journal();
    let cases: [(&str, EngineBuilder); 10] = [
        ("flush_every", builder().flush_every(Duration::ZERO)),
        ("flush_every", builder().flush_every(Duration::MAX)),
        ("max_staleness", builder().max_staleness(Duration::MAX)),
        ("timeout", builder().timeout(Duration::ZERO)),
        ("timeout", builder().timeout(Duration::MAX)),
        ("keep_ledger_for", builder().keep_ledger_for(Duration::from_millis(999))),
        ("keep_request_ids_for", builder().keep_request_ids_for(Duration::ZERO)),
        ("max_pending_keys", builder().max_pending_keys(0)),
        ("max_cached_keys", builder().max_cached_keys(999)),
        ("max_queued_calls", builder().max_queued_calls(0)),
    ];
    for (option, builder) in cases {
        let error = builder.start().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert!(error.to_string().starts_with(option), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_extreme_options_work() -> Outcome {
    let (decade, most) = (Duration::from_secs(3650 * 86_400), usize::MAX);
    for staleness in [Duration::ZERO, decade] {
        let rig = Rig::with(|builder| {
            let spans = builder.flush_every(decade).timeout(decade).max_staleness(staleness);
            let kept = spans.keep_ledger_for(decade).keep_request_ids_for(decade);
            kept.max_pending_keys(most).max_cached_keys(most).max_queued_calls(most)
        })
        .await;
        rig.views.inc("k")?;
        assert_eq!((rig.views.add_once("id", "k", 1).await?, rig.views.get("k").await?), (2, 2));
    }
    Ok(())
}

#[test]
fn starting_outside_a_runtime_is_an_error() {
    let start = std::pin::pin!(Engine::builder(Link::default().connection()).no_journal().start());
    let polled = start.poll(&mut std::task::Context::from_waker(std::task::Waker::noop()));
    assert_eq!(polled.map(|started| kind(started).err()), INVALID.into());
}

#[tokio::test]
async fn a_key_has_at_most_1024_bytes() -> Outcome {
    let (rig, long) = (Rig::new().await, "я".repeat(512) + "a");
    let bytes = rig.engine.counters::<Vec<u8>>("bytes").await?;
    assert_eq!(kind(rig.views.inc(&long)).err(), INVALID);
    assert_eq!(kind(bytes.inc(long.as_bytes())).err(), INVALID);
    assert_eq!(kind(rig.views.get(&long).await).err(), INVALID);
    assert_eq!(kind(rig.views.get_many(&["k", &long]).await).err(), INVALID);
    assert_eq!(kind(rig.views.set(&long, 1).await).err(), INVALID);
    rig.views.inc(&long[..1024])?;
    rig.engine.flush().await
}

#[tokio::test]
async fn a_name_or_id_has_1_to_128_bytes_and_no_nul() -> Outcome {
    let rig = Rig::new().await;
    let stock = rig.engine.stock::<i64>("sale").await?;
    for bad in ["", "a\0b", &"x".repeat(129)] {
        assert_eq!(kind(rig.engine.counters::<i64>(bad).await).err(), INVALID);
        assert_eq!(kind(rig.views.add_once(bad, "k", 1).await).err(), INVALID);
        assert_eq!(kind(stock.put(bad, &1, 1).await).err(), INVALID);
        assert_eq!(kind(stock.take(bad, &1, 1).await).err(), INVALID);
        assert_eq!(kind(stock.release(bad, &1).await).err(), INVALID);
    }
    assert!(rig.link.plan().batches.is_empty());
    Ok(())
}

#[tokio::test]
async fn sizes_and_calls_that_cannot_be_served_are_refused() -> Outcome {
    let rig = Rig::new().await;
    let stock = rig.engine.stock::<i64>("sale").await?;
    assert_eq!(kind(stock.put("id", &1, 1 << 63).await), Err(ErrorKind::Overflow));
    assert_eq!(kind(stock.set_if_absent(&1, u64::MAX).await), Err(ErrorKind::Overflow));
    assert_eq!(kind(rig.views.top(10_001).await).err(), INVALID);
    assert_eq!(kind(rig.views.scan(None, usize::MAX).await).err(), INVALID);
    let likes = rig.engine.counters_in::<i64>("likes", Column::new("posts", "likes")).await?;
    assert_eq!(kind(likes.remove(&1).await), Err(ErrorKind::Unsupported));
    assert_eq!(kind(rig.engine.counters::<i64>("likes").await).err(), Some(ErrorKind::Mismatch));
    Ok(())
}

#[tokio::test]
async fn an_engine_opens_1000_names() -> Outcome {
    let rig = Rig::new().await;
    for name in 1..1000 {
        rig.engine.stock::<i64>(&name.to_string()).await?;
    }
    let error = rig.engine.counters::<i64>("one more").await.unwrap_err();
    assert_eq!((error.kind(), error.is_retryable()), (ErrorKind::Full, false));
    assert!(error.to_string().contains("1000 names"), "{error}");
    assert_eq!(rig.engine.counters::<String>("views").await?.add_and_get("k", 1).await?, 1);
    Ok(())
}

#[tokio::test]
async fn a_mismatch_tells_how_the_name_is_open() {
    let error = Rig::new().await.engine.stock::<i64>("views").await.unwrap_err();
    let expected = r#""views" is already open as counters with text keys in hotcount's own table"#;
    assert!(error.to_string().starts_with(expected), "{error}");
}
