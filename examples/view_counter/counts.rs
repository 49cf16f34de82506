//! All access to the counts. The methods are async and fallible so that a database fits behind them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hotcount::{Counter, CounterMap};

use crate::error::Error;

/// How many of the top pages a summary holds.
pub const MAX_TOP: usize = 1000;

pub struct Counts {
    pages: Arc<CounterMap<String>>,
    max_pages: usize,
    views: Counter,
    refused: Counter,
    started: Instant,
}

/// What one pass over all pages found.
pub struct Summary {
    /// Most viewed first, and ties by name.
    pub top: Vec<(String, i64)>,
    /// The pages that are sharded now, busiest first.
    pub sharded: Vec<String>,
    pub pages: usize,
    pub views: i64,
    /// Views of new pages that found no room.
    pub refused: i64,
    /// When `views` was read, so that two summaries give a rate.
    pub uptime: Duration,
}

impl Counts {
    pub fn in_memory(max_pages: usize) -> Self {
        Self {
            pages: Arc::new(CounterMap::builder().max_keys(max_pages).build()),
            max_pages,
            views: Counter::new(),
            refused: Counter::new(),
            started: Instant::now(),
        }
    }

    /// Counts a view, and returns a total that includes it.
    pub async fn record(&self, page: &str) -> Result<i64, Error> {
        // Not `add_and_get`: it queues writers on the key's lock, and never shards the key.
        if self.pages.inc(page).is_err() {
            self.refused.inc();
            return Err(Error::Full { max_pages: self.max_pages });
        }
        self.views.inc();
        Ok(self.pages.get(page))
    }

    pub async fn views(&self, page: &str) -> Result<i64, Error> {
        Ok(self.pages.get(page))
    }

    /// Visits every page, off the async workers. Handlers reach it through `App::summary`.
    pub async fn summary(&self) -> Result<Summary, Error> {
        let (views, refused) = (self.views.get(), self.refused.get());
        let uptime = self.started.elapsed();
        let map = Arc::clone(&self.pages);
        let scan = tokio::task::spawn_blocking(move || {
            let mut top = map.top(MAX_TOP);
            top.sort_unstable_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
            Summary { top, sharded: map.hot_keys(), pages: map.len(), views, refused, uptime }
        });
        Ok(scan.await?)
    }
}
