//! A store that goes back to an earlier state, as a replica that is promoted while behind does.

use hotcount::store::ErrorKind::WentBackInTime;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::time::sleep;

use crate::link::Link;
use crate::support::{Outcome, Rig, SECOND, kind, wait};

#[tokio::test(start_paused = true)]
async fn a_ledger_entry_too_young_to_have_expired_is_a_loss() -> Outcome {
    let rig = Rig::new().await;
    let mut standby = rig.link.database().clone();
    standby.clear_ledger();
    rig.views.add("k", 100)?;
    rig.engine.flush().await?;
    *rig.link.database() = standby;

    rig.views.add("k", 1)?;
    assert_eq!(kind(rig.engine.flush().await), Err(WentBackInTime));
    rig.engine.flush().await?;
    assert_eq!((rig.stored("k"), rig.engine.stats().went_back_in_time), (1, 1));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_idle_name_finds_its_loss_and_the_next_flush_returns_it() -> Outcome {
    let rig = Rig::new().await;
    let standby = rig.link.database().clone();
    rig.views.add("k", 100)?;
    rig.engine.flush().await?;
    rig.views.add_and_get("tickets", 1).await?;
    assert_eq!(rig.views.get("k").await?, 100);
    *rig.link.database() = standby;

    sleep(61 * SECOND).await;
    let stats = rig.engine.stats();
    assert_eq!((stats.went_back_in_time, stats.unreachable_for), (2, None));
    assert_eq!(kind(rig.engine.flush().await), Err(WentBackInTime));
    rig.engine.flush().await?;
    sleep(600 * SECOND).await;
    assert_eq!(rig.engine.stats().went_back_in_time, 2);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_loss_of_adds_that_travelled_with_a_call_is_returned_by_flush() -> Outcome {
    let rig = Rig::new().await;
    let standby = rig.link.database().clone();
    rig.views.add("k", 5)?;
    rig.views.add_and_get("k", 1).await?;
    *rig.link.database() = standby;
    assert_eq!(rig.views.add_and_get("k", 1).await?, 1);
    assert_eq!(kind(rig.engine.flush().await), Err(WentBackInTime));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_outage_brings_the_check_forward() -> Outcome {
    let rig = Rig::new().await;
    let standby = rig.link.database().clone();
    rig.views.set("k", 1).await?;
    rig.set_down(true);
    assert!(rig.views.get_fresh("k").await.is_err());
    *rig.link.database() = standby;
    rig.set_down(false);
    sleep(3 * SECOND).await;
    assert_eq!(rig.engine.stats().went_back_in_time, 1);
    Ok(())
}

/// A read may see a commit that no standby has yet, so only a write may confirm one.
#[tokio::test(start_paused = true)]
async fn a_winner_who_retries_after_the_sale_is_confirmed_by_a_write() -> Outcome {
    let rig = Rig::new().await;
    let stock = rig.engine.stock::<String>("sale").await?;
    stock.set_if_absent("sku", 1).await?;
    stock.take("winner", "sku", 1).await?;
    stock.take("loser", "sku", 1).await.unwrap_err();
    let before = rig.engine.stats().batches;
    stock.take("winner", "sku", 1).await?;
    assert_eq!(rig.engine.stats().batches, before + 1);
    Ok(())
}

/// Engines on bad links, and a standby that is behind by a random time, or not at all.
#[tokio::test(start_paused = true)]
async fn a_loss_is_reported_by_just_the_engines_that_had_one() -> Outcome {
    for seed in 0..40 {
        let (mut dice, link) = (StdRng::seed_from_u64(seed), Link::default());
        let mut rigs = Vec::new();
        for _ in 0..3 {
            let rig = Rig::on(link.another(), |builder| builder.timeout(SECOND)).await;
            rig.link.plan().dice = Some(StdRng::seed_from_u64(dice.random()));
            rigs.push(rig);
        }
        let (mut standby, mut lost) = (link.database().clone(), [false; 3]);
        for _ in 0..dice.random_range(0..12) {
            let at = dice.random_range(0..3);
            rigs[at].views.inc("before")?;
            while rigs[at].engine.flush().await.is_err() {}
            lost[at] = true;
            if dice.random_bool(0.4) {
                (standby, lost) = (link.database().clone(), [false; 3]);
            }
        }
        // Lets late copies of batches arrive, which would otherwise restore some that were lost.
        wait(1000).await;
        *link.database() = standby;
        rigs.iter().for_each(|rig| rig.link.plan().dice = None);
        sleep(70 * SECOND).await;
        for (rig, lost) in rigs.iter().zip(lost) {
            assert_eq!(rig.engine.stats().went_back_in_time, u64::from(lost), "seed {seed}");
            rig.views.inc("after")?;
            assert_eq!(kind(rig.engine.flush().await).err(), lost.then_some(WentBackInTime));
        }
        assert_eq!(rigs[0].stored("after"), 3, "seed {seed}");
    }
    Ok(())
}
