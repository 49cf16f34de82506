//! Imports and deletions on a bad link.

use hotcount::StoredCounters;
use hotcount::store::{Error, ErrorKind};

use crate::link::{Fault, Refusal};
use crate::support::{Outcome, Rig, SECOND, kind, wait};

async fn import(views: &StoredCounters<String>) -> Result<u64, Error> {
    let mut import = views.import("old").await?;
    import.add("k", 5).await?;
    import.finish().await
}

#[tokio::test(start_paused = true)]
async fn an_import_waits_out_lost_replies_and_a_full_buffer() -> Outcome {
    let rig = Rig::with(|builder| builder.max_pending_keys(1)).await;
    rig.views.add("other", 1)?;
    rig.link.plan().on_apply.extend([Fault::Refused, Fault::LostReply, Fault::Late(50)]);
    assert_eq!(import(&rig.views).await?, 1);
    wait(100).await;
    assert_eq!((rig.stored("k"), rig.views.get("k").await?), (5, 5));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_deletion_that_is_cut_short_lets_no_import_count_twice() -> Outcome {
    for millis in 0..12 {
        let rig = Rig::new().await;
        let other = rig.replica().await;
        import(&rig.views).await?;
        rig.link.plan().round_trip = SECOND / 1000;
        _ = tokio::time::timeout(SECOND / 1000 * millis, rig.engine.delete("views")).await;
        let again = kind(import(&other.views).await);
        assert!(again == Err(ErrorKind::Invalid) || rig.stored("k") == 5, "{again:?} at {millis}");

        rig.engine.delete("views").await?;
        assert_eq!((import(&rig.engine.counters("views").await?).await?, rig.stored("k")), (1, 5));
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_name_whose_deletion_failed_is_not_opened_and_keeps_its_adds() -> Outcome {
    let rig = Rig::new().await;
    rig.views.add("k", 5)?;
    rig.refuse_writes(Some(Refusal::Lasting));
    assert!(rig.engine.delete("views").await.unwrap_err().to_string().contains("permission"));
    assert_eq!(kind(rig.engine.counters::<String>("views").await).err(), Some(ErrorKind::Invalid));
    assert_eq!(rig.engine.shutdown(SECOND).await.unwrap_err().unflushed().adds().count(), 1);
    assert_eq!(kind(rig.engine.delete("views").await), Err(ErrorKind::ShutDown));
    Ok(())
}
