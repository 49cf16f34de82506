//! What a store that takes only buffered adds does with the rest.

use super::Subject;
use super::subject::{CLEAN, kind, text};
use crate::stores::contract::{Call, Kind, Work};
use crate::stores::{Error, ErrorKind};

const UNSUPPORTED: Option<ErrorKind> = Some(ErrorKind::Unsupported);

pub async fn acknowledged_calls_are_unsupported(subject: &Subject) -> Result<(), Error> {
    let (engine, counters) = subject.counters::<String>().await?;
    counters.add("k", 5)?;
    assert_eq!(kind(counters.add_and_get("k", 1).await).err(), UNSUPPORTED);
    assert_eq!(kind(counters.add_once("id", "k", 1).await).err(), UNSUPPORTED);
    assert_eq!(kind(counters.set("k", 1).await).err(), UNSUPPORTED);
    assert_eq!(kind(counters.set_if_absent("k", 1).await).err(), UNSUPPORTED);
    assert_eq!(kind(counters.remove("k").await).err(), UNSUPPORTED);
    assert_eq!(engine.stats().errors, 0, "a refusal needs no request to the store");
    // The buffered add that would have travelled with them is neither lost nor doubled.
    engine.flush().await?;
    assert_eq!((counters.get("k").await?, subject.stored("k").await?), (5, 5));
    assert_eq!(engine.stats().rejects, 0);
    Ok(())
}

pub async fn a_batch_of_calls_takes_no_number(subject: &Subject) -> Result<(), Error> {
    let bare = subject.bare(Kind::Counters).await?;
    let calls = Work::Calls(vec![(text("k"), vec![Call::Set(9)])]);
    assert_eq!(kind(bare.apply(1, calls).await).err(), UNSUPPORTED);
    assert_eq!(bare.add(1, 5).await?, CLEAN);
    assert_eq!(bare.state().await?, (Some(1), Some(5)));
    Ok(())
}

pub async fn stock_and_limits_are_unsupported(subject: &Subject) -> Result<(), Error> {
    assert_eq!(kind(subject.stock().await).err(), UNSUPPORTED);
    assert_eq!(kind(super::limits::open(subject).await).err(), UNSUPPORTED);
    // The refusals have not recorded the name.
    assert_eq!(subject.stored("k").await?, 0);
    Ok(())
}
