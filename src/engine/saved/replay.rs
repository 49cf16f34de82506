//! Applies batches under given writers and numbers: saved ones, and those of an import.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::unflushed::{Saved, unix_seconds};
use crate::engine::client::Client;
use crate::engine::monitor::Rejected;
use crate::engine::options::LONGEST;
use crate::stores::contract::{Answer, Applied, Batch, Name, Outcome, Work, Writer};
use crate::stores::{Error, ErrorKind, Key};

/// `name` is the saved name as it is now, since its column may have been renamed.
pub(crate) async fn replay(client: &Client, name: &Name, saved: &Saved) -> Result<(), Error> {
    // The entry must outlast the time in which another replay would register it anew.
    let open_for = saved.register_until.unwrap_or(0).saturating_sub(unix_seconds());
    let keep = client.options().keep_ledger + Duration::from_secs(open_for).min(LONGEST);
    let store = client.store();
    client.ask(store.open(name)).await?;
    if open_for > 0 {
        client.ask(store.register(saved.writer, keep)).await?;
    }
    client.ask(store.renew(&[saved.writer], keep)).await?;
    let Some((first, others)) = saved.batches.split_first() else { return Ok(()) };
    // The keys that the first batch had deferred go in the next one. If the first is superseded, so
    // is that next one, and its content no longer matters.
    let deferred = apply(client, name, (saved.writer, saved.first), first).await?;
    for (number, adds) in (saved.first + 1..).zip([&deferred].into_iter().chain(others)) {
        apply(client, name, (saved.writer, number), adds).await?;
    }
    Ok(())
}

/// Applies one batch under a given writer and number, and defers none of it. Returns the adds that an
/// earlier sending of it had deferred.
pub(crate) async fn apply(
    client: &Client,
    name: &Name,
    (writer, number): (Writer, u64),
    adds: &[(Key, i64)],
) -> Result<Vec<(Key, i64)>, Error> {
    let batch = Batch {
        name: Arc::new(name.clone()),
        writer,
        number,
        work: Work::Adds(adds.to_vec()),
        may_defer: false,
        keep_ids: client.options().keep_ids,
        withdrawn: false,
    };
    let which = format!("batch {number} of {:?}", name.name);
    let applied = match client.apply(&Arc::new(batch), false).await.reply {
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
    // Most batches have no outcome, and are then not searched.
    let listed = if outcomes.is_empty() { &[] } else { adds };
    for (key, delta) in listed {
        if let Some(cause) = outcomes.get(key).and_then(refusal_of_delta) {
            client.monitor().reject(&Rejected {
                name: name.name.clone(),
                key: key.clone(),
                delta: *delta,
                cause,
            });
        }
    }
    if gap {
        return Err(client.monitor().note_lost_commits(&name.name).context(which));
    }
    if unknown {
        let what = "its ledger entry has expired, or is in another database";
        return Err(Error::new(ErrorKind::OutcomeUnknown, what).context(which));
    }
    Ok(listed
        .iter()
        .filter(|(key, _)| outcomes.get(key) == Some(&Outcome::Deferred))
        .cloned()
        .collect())
}

/// Why a key's delta was turned away, if it was. In a batch of calls it was the key's first call.
fn refusal_of_delta(outcome: &Outcome) -> Option<Error> {
    match outcome {
        Outcome::Answered(answers) => match answers.first() {
            Some(Answer::Refused(refusal)) => Some(refusal.error()),
            _ => None,
        },
        other => other.rejection(),
    }
}
