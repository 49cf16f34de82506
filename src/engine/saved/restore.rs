//! Stores a writer's acknowledged adds again, after the store has lost them.
//!
//! The batches go under their old writer and numbers, so the ledger skips any that the store still
//! has, even if it has since come forward again. Each names the batch that it follows, which lets it
//! pass over the numbers of those that had no adds or are no longer kept.

use std::collections::BTreeSet;
use std::time::SystemTime;

use super::replay::{Resender, unless_back_again};
use crate::engine::client::kept::{Label, Replayed};
use crate::engine::client::{Client, WITNESS};
use crate::stores::Error;
use crate::stores::contract::{Name, Writer};

/// How many keys of the latest kept adds are looked for in a store whose ledger is empty.
const SAMPLE: usize = 100;

/// Records the format and the name again, in case the store has come back without them.
pub(crate) async fn record_again(client: &Client, name: &Name) -> Result<(), Error> {
    // A store that may not be set up from here can still take counts.
    _ = client.ask(client.store().start(client.options().create_tables)).await;
    client.ask(client.store().open(name)).await
}

/// Whether the store has really lost the writer's batches, given that it lacks some. If only the entry
/// has been deleted, the adds are still stored, and restoring them would count them twice.
pub(crate) async fn has_gone_back(
    client: &Client,
    name: &Name,
    (writer, label): (Writer, &Label),
) -> Result<bool, Error> {
    // The keys are read first, since an engine that restores them registers the witness before.
    let (batches, overwritten) = (client.kept().after(label, 0).0, client.kept().overwritten(name));
    let adds = batches.iter().rev().flat_map(|batch| batch.adds(name.key_type, &overwritten));
    let mut seen = BTreeSet::new();
    let keys = adds.map(|(key, _)| key).filter(|key| seen.insert(key.clone()));
    let keys = Vec::from_iter(BTreeSet::from_iter(keys.take(SAMPLE)));
    let values = client.ask(client.store().read(name, &[], &keys, &[])).await?.values;
    let gone = values.iter().filter(|value| value.is_none()).count();

    let ledger = client.read_ledger(&[writer, WITNESS]).await?;
    if ledger.numbers.first().is_some_and(Option::is_some) {
        return Ok(true);
    }
    // If some of the store's parts still have the entry, only the keys of the others can be gone.
    let are_keys_gone = if ledger.knows(0) { gone > 0 } else { 2 * gone > keys.len() };
    // A clock that has leapt ahead prunes young entries.
    let time = client.ask(client.store().time()).await?;
    let has_leapt = time > SystemTime::now() + client.options().keep_ledger / 2;
    Ok(!has_leapt && (ledger.knows(1) || are_keys_gone))
}

/// Returns the batch that the writer's next one is to follow. It starts from where the ledger stands,
/// so it is safe to repeat after a failure. `on_loss` is told if some lost adds are no longer kept.
pub(crate) async fn restore(
    client: &Client,
    name: &Name,
    (writer, label): (Writer, &Label),
    on_loss: impl FnOnce(),
) -> Result<u64, Error> {
    record_again(client, name).await?;
    client.register_witness().await?;
    client.register(writer).await?;
    let mut last = client.read_ledger(&[writer]).await?.intact(0);
    let (batches, is_all) = client.kept().after(label, last);
    if !is_all {
        on_loss();
    }
    let (resender, overwritten) =
        (Resender::new(client, name, writer), client.kept().overwritten(name));
    for batch in batches {
        let adds = batch.adds(name.key_type, &overwritten);
        let sent = resender.send(batch.number, Some(last), &adds).await;
        client.monitor().note_restored(sent.map_err(unless_back_again)?.stored.len());
        last = batch.number;
    }
    Ok(last)
}

/// Restores what the store has lost of the saved batches that this engine has replayed. No lane sends
/// under their writers any more, so nothing else would notice. Returns whether all were whole.
pub(crate) async fn check_replayed(client: &Client) -> Result<bool, Error> {
    // Nobody renews their entries, which are trusted for only half of their life.
    let age = client.options().keep_ledger / 2;
    let replayed = client.kept().replayed_within(age);
    if replayed.is_empty() || !client.store().capabilities().restores {
        return Ok(true);
    }
    // A replay may be under way, so only the batches from before the read must be in it.
    let last_kept = |one: &Replayed| client.kept().after(&one.label, 0).0.last().map(|b| b.number);
    let last_kept = Vec::from_iter(replayed.iter().map(last_kept));
    let ledger = client.read_ledger(&Vec::from_iter(replayed.iter().map(|one| one.writer))).await?;
    let mut is_whole = true;
    for (index, Replayed { name, writer, label, .. }) in replayed.iter().enumerate() {
        let is_lost = last_kept[index] > Some(ledger.intact(index));
        if is_lost && has_gone_back(client, name, (*writer, label)).await? {
            client.monitor().note_lost_commits(&name.name);
            restore(client, name, (*writer, label), || {}).await?;
            is_whole = false;
        }
    }
    Ok(is_whole)
}
