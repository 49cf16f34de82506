//! The counts in a database, behind hotcount's engine.

mod metrics;
mod reader;

use std::time::Duration;

use hotcount::{CounterMap, Engine, StoredCounters, store};
use tokio::time::timeout;

use crate::counts::Listing;
use crate::engines;
use crate::error::Error;
use crate::options::Options;
use reader::Reader;

const ROWS_PER_SCAN: usize = 5000;
/// For each query of a listing. Well under the 10 s that Prometheus gives a scrape.
const SCAN_PATIENCE: Duration = Duration::from_secs(3);

pub struct Stored {
    engine: Engine,
    views: StoredCounters<String>,
    reader: Reader,
}

impl Stored {
    /// Replays what an earlier run left, and enters the stored pages into `known`.
    pub async fn open(options: &Options, known: &CounterMap<String>) -> Result<Self, String> {
        crate::common::show_warnings();
        let store = Self::connect(options)
            .await
            .map_err(|error| format!("cannot open the store: {error:#}"))?;
        engines::replay_saved(&store.engine, options).await;
        store.list(known).await.map_err(|error| error.explain().1)?;
        Ok(store)
    }

    async fn connect(options: &Options) -> Result<Self, store::Error> {
        let engine = engines::start(store::connect(&options.store).await?, options).await?;
        let views = engine.counters::<String>("views").await?;
        Ok(Self { engine, reader: Reader::new(views.clone()), views })
    }

    /// No I/O, so it goes on through an outage.
    pub fn count(&self, page: &str, views: i64) -> Result<(), Error> {
        Ok(self.views.add(page, views)?)
    }

    pub async fn views(&self, page: &str) -> Result<i64, Error> {
        self.reader.get(page).await
    }

    /// Not the engine's `top`: the same pass gives the totals, and the pages of other copies.
    pub async fn list(&self, known: &CounterMap<String>) -> Result<Listing, Error> {
        let (mut listing, mut after) = (Listing::default(), None::<String>);
        loop {
            let scan = timeout(SCAN_PATIENCE, self.views.scan(after.as_deref(), ROWS_PER_SCAN));
            let rows = scan.await.map_err(|_| Error::silent_store())??;
            let Some((last, _)) = rows.last() else { return Ok(listing) };
            after = Some(last.clone());
            for (page, views) in &rows {
                // Stored pages use up `--max-pages`. Those that find no room still count.
                let _ = known.set_if_absent(page.as_str(), 0);
                listing.total = listing.total.saturating_add(*views);
            }
            listing.pages += rows.len();
            listing.top.extend(rows);
            listing.rank();
        }
    }

    pub async fn close(&self) -> Result<(), String> {
        engines::shut_down(&self.engine).await
    }
}
