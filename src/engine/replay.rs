//! Applies saved batches under their own writers and numbers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::builder::LONGEST;
use super::lane::refusal_of_delta;
use super::shared::{Rejected, Shared};
use super::unflushed::{Saved, unix_seconds};
use super::{Engine, Unflushed};
use crate::store::contract::{Applied, Batch, Outcome, Work};
use crate::store::{Error, ErrorKind, Key};

impl Engine {
    /// Stores what a failed shutdown left, exactly once however often it is replayed. Keys that
    /// the store turns away go to `on_reject`, and may go there again at a second replay.
    ///
    /// # Errors
    /// `Unavailable` if the store is down or a row is locked: replay again later. `OutcomeUnknown`
    /// if the ledger does not know the batches, because they are older than its retention or from
    /// another database. One name's failure does not hold up the others.
    pub async fn replay(&self, unflushed: &Unflushed) -> Result<(), Error> {
        let (core, mut result) = (&self.0.0, Ok(()));
        for saved in &unflushed.0 {
            result = result.and(replay(&core.shared, saved).await);
            core.find(&saved.name.name).inspect(|series| series.forget_values());
        }
        result
    }
}

async fn replay(shared: &Shared, saved: &Saved) -> Result<(), Error> {
    // The entry must outlast the time in which another replay would register it anew.
    let open_for = saved.register_until.unwrap_or(0).saturating_sub(unix_seconds());
    let keep = shared.options.keep_ledger + Duration::from_secs(open_for).min(LONGEST);
    let store = &shared.store;
    shared.ask(store.open(&saved.name)).await?;
    if open_for > 0 {
        shared.ask(store.register(saved.writer, keep)).await?;
    }
    shared.ask(store.renew(&[saved.writer], keep)).await?;
    let Some((first, others)) = saved.batches.split_first() else { return Ok(()) };
    // If the first is superseded, so is this follow-up, and its content no longer matters.
    let deferred = apply(shared, saved, saved.first, first).await?;
    for (number, adds) in (saved.first + 1..).zip([&deferred].into_iter().chain(others)) {
        apply(shared, saved, number, adds).await?;
    }
    Ok(())
}

/// Returns the adds that the batch's original sending had deferred. A replay defers none.
async fn apply(
    shared: &Shared,
    saved: &Saved,
    number: u64,
    adds: &[(Key, i64)],
) -> Result<Vec<(Key, i64)>, Error> {
    let (name, work) = (Arc::new(saved.name.clone()), Work::Adds(adds.to_vec()));
    let batch = Batch {
        name,
        writer: saved.writer,
        number,
        work,
        may_defer: false,
        keep_ids: shared.options.keep_ids,
    };
    let which = format!("batch {number} of {:?}", saved.name.name);
    let applied = match shared.apply(&batch).await {
        Ok(applied) => applied,
        // Replaying again settles a lost reply, so to the caller this is an outage like any other.
        Err(error) if error.kind() == ErrorKind::OutcomeUnknown => {
            return Err(error.with_kind(ErrorKind::Unavailable));
        }
        Err(error) => return Err(error),
    };
    let [gap, unknown] =
        [Applied::Gap, Applied::UnknownWriter].map(|reply| applied.replies().contains(&&reply));
    let outcomes: HashMap<Key, Outcome> = applied.into_outcomes().into_iter().collect();
    for (key, delta) in adds {
        if let Some(refusal) = outcomes.get(key).and_then(refusal_of_delta) {
            shared.reject(&Rejected {
                name: saved.name.name.clone(),
                key: key.clone(),
                delta: *delta,
                cause: refusal.error(),
            });
        }
    }
    if gap {
        return Err(shared.note_lost_commits(&saved.name.name).context(which));
    }
    if unknown {
        let what = "its ledger entry has expired, or is in another database";
        return Err(Error::new(ErrorKind::OutcomeUnknown, what).context(which));
    }
    Ok(adds
        .iter()
        .filter(|(key, _)| outcomes.get(key) == Some(&Outcome::Deferred))
        .cloned()
        .collect())
}
