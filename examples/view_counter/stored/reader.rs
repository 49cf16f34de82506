//! Reads totals without letting a store that is down hold up requests.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Poll;
use std::time::Duration;

use hotcount::StoredCounters;
use hotcount::store::ErrorKind;
use tokio::time::{sleep, timeout};

use crate::error::Error;

/// The longest that a request waits for the store.
const PATIENCE: Duration = Duration::from_millis(500);
const PROBE_EVERY: Duration = Duration::from_millis(250);

pub struct Reader {
    views: StoredCounters<String>,
    /// While it is set, one task asks the store and no request does.
    down: Arc<AtomicBool>,
}

impl Reader {
    pub fn new(views: StoredCounters<String>) -> Self {
        Self { views, down: Arc::default() }
    }

    pub async fn get(&self, page: &str) -> Result<i64, Error> {
        if self.down.load(Relaxed) {
            return Err(Error::silent_store());
        }
        let mut read = pin!(self.views.get(page));
        // A hot page is answered from memory, and need not pay for a timer.
        let result = match poll_fn(|context| Poll::Ready(read.as_mut().poll(context))).await {
            Poll::Ready(result) => Some(result),
            Poll::Pending => timeout(PATIENCE, read).await.ok(),
        };
        match result {
            Some(Ok(views)) => return Ok(views),
            Some(Err(error)) if error.kind() != ErrorKind::Unavailable => return Err(error.into()),
            _ => {}
        }
        if !self.down.swap(true, Relaxed) {
            tokio::spawn(probe(self.views.clone(), Arc::clone(&self.down)));
        }
        Err(Error::silent_store())
    }
}

async fn probe(views: StoredCounters<String>, down: Arc<AtomicBool>) {
    while views.get_fresh("/").await.is_err_and(|error| error.kind() == ErrorKind::Unavailable) {
        sleep(PROBE_EVERY).await;
    }
    down.store(false, Relaxed);
}
