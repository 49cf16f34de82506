//! The last known total, with no I/O.

use tokio::time::sleep;

use crate::support::{HOUR, Outcome, Rig, SECOND};

#[tokio::test(start_paused = true)]
async fn it_is_the_last_read_with_each_later_add_counted_once() -> Outcome {
    let rig = Rig::new().await;
    rig.views.add("k", 1)?;
    assert_eq!(rig.views.peek("k"), None);
    rig.engine.flush().await?;
    rig.views.get("k").await?;
    sleep(30 * SECOND).await;
    let reads = rig.link.plan().reads;
    rig.views.add("k", 2)?;
    assert_eq!(rig.views.peek("k"), Some((3, 30 * SECOND)));
    rig.engine.flush().await?;
    assert_eq!(rig.views.peek("k").map(|(total, _)| total), Some(3));
    assert_eq!(rig.link.plan().reads, reads);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn it_outlasts_a_long_outage_and_a_flood_of_reads_that_fail() -> Outcome {
    let rig = Rig::with(|builder| builder.flush_every(SECOND).max_cached_keys(1000)).await;
    rig.views.add_and_get("k", 7).await?;
    rig.views.get("k").await?;
    rig.set_down(true);
    for key in 0..3000 {
        assert!(rig.views.get(&key.to_string()).await.is_err());
    }
    sleep(2 * HOUR).await;
    assert!(rig.views.get("k").await.is_err());
    let (total, age) = rig.views.peek("k").unwrap();
    assert!(total == 7 && age >= 2 * HOUR, "{total}, {age:?}");
    Ok(())
}
