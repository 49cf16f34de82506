//! Puts many names' small batches into one transaction.
//!
//! While few batches are under way, each goes alone. Beyond that they queue, and whichever caller
//! gets the lock starts a task that sends all that are waiting. Each batch keeps its own ledger
//! entry, and so can be sent alone later, or saved, whatever it was grouped with.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;

use futures_util::future::{Either, select};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit, oneshot};
use tokio::time::{Instant, timeout};

use super::batch_size::{BatchSize, Timing};
use crate::store::contract::{Applied, Batch, Store};
use crate::store::{Error, ErrorKind};

/// The most keys of a batch that shares a transaction. A larger batch is worth one of its own.
pub(super) const MAX_KEYS_TO_SHARE: usize = 250;

/// The most batches in one transaction. This bounds its statements, of which each batch has
/// several.
const MAX_BATCHES: usize = 500;

const MAX_ALONE: usize = 2;

/// A group's reply to one batch. `None` means that nothing was done, and the batch must be sent
/// alone.
type Reply = Option<Result<Applied, Error>>;
/// A batch that waits for a group, and the way back to its caller.
type Queued = (Arc<Batch>, oneshot::Sender<Reply>);

pub(super) struct Grouping {
    alone: Semaphore,
    waiting: Mutex<VecDeque<Queued>>,
    /// The size of a whole group. Whoever holds the lock is sending one.
    size: Arc<tokio::sync::Mutex<BatchSize>>,
}

impl Grouping {
    pub(super) fn new(largest: usize) -> Arc<Self> {
        let size = Arc::new(BatchSize::new(largest).into());
        Arc::new(Self { alone: Semaphore::new(MAX_ALONE), waiting: Mutex::default(), size })
    }

    /// While the permit is held, its batch counts among those that go alone.
    pub(super) fn go_alone(&self) -> Option<SemaphorePermit<'_>> {
        self.alone.try_acquire().ok()
    }

    pub(super) async fn apply(
        self: &Arc<Self>,
        store: &Arc<dyn Store>,
        batch: &Arc<Batch>,
        timing: Timing,
    ) -> Reply {
        let (reply, mut replied) = oneshot::channel();
        self.waiting.lock().push_back((Arc::clone(batch), reply));
        loop {
            let mut size =
                match select(&mut replied, pin!(Arc::clone(&self.size).lock_owned())).await {
                    Either::Left((reply, _)) => {
                        return reply.unwrap_or_else(|_| Some(Err(unanswered())));
                    }
                    Either::Right((size, _)) => size,
                };
            // A task has a whole timeout for the group, however little is left of this caller's.
            let (grouping, store) = (Arc::clone(self), Arc::clone(store));
            tokio::spawn(async move { grouping.send_group(&*store, &mut size, timing).await });
        }
    }

    async fn send_group(&self, store: &dyn Store, size: &mut BatchSize, timing: Timing) {
        // The yield lets the other names of the same flush queue up first.
        tokio::task::yield_now().await;
        let (mut group, keys) = self.take_group(size.keys());
        if group.is_empty() {
            return;
        }
        // Every replica locks names in this order, so that their groups cannot deadlock.
        group.sort_unstable_by(|(a, _), (b, _)| a.name.name.cmp(&b.name.name));
        let (batches, replies): (Vec<_>, Vec<_>) = group.into_iter().unzip();
        let batches: Vec<&Batch> = batches.iter().map(|batch| &**batch).collect();

        let began = Instant::now();
        let result = timeout(timing.timeout, store.apply_together(&batches)).await;
        let timed_out = result.is_err();
        match result.unwrap_or_else(|_| Err(unanswered())) {
            Ok(Some(applied)) => {
                size.after_success(keys, began.elapsed(), timing);
                replies
                    .into_iter()
                    .zip(applied)
                    .for_each(|(to, applied)| _ = to.send(Some(Ok(applied))));
            }
            Ok(None) => replies.into_iter().for_each(|to| _ = to.send(None)),
            Err(error) => {
                size.after_failure(keys, timed_out);
                replies.into_iter().for_each(|to| _ = to.send(Some(Err(error.clone()))));
            }
        }
    }

    /// The oldest batches whose callers still wait, at least one if there is any, and their keys.
    fn take_group(&self, max_keys: usize) -> (Vec<Queued>, usize) {
        let (mut waiting, mut keys) = (self.waiting.lock(), 0);
        waiting.retain(|(_, reply)| !reply.is_closed());
        let fits = |(batch, _): &&(Arc<Batch>, _)| {
            let total = keys + batch.work.key_count().max(1);
            (keys == 0 || total <= max_keys).then(|| keys = total).is_some()
        };
        let count = waiting.iter().take(MAX_BATCHES).take_while(fits).count();
        (waiting.drain(..count).collect(), keys)
    }
}

fn unanswered() -> Error {
    let message = "the transaction that this batch shared with others got no answer in time";
    Error::new(ErrorKind::OutcomeUnknown, message)
}
