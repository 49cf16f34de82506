//! What the handlers share.

use std::sync::Arc;

use crate::counts::{Counts, Summary};
use crate::error::Error;
use crate::options::Options;
use crate::pacer::Pacer;

pub struct App {
    pub options: Options,
    pub counts: Counts,
    summaries: Pacer<Result<Arc<Summary>, Error>>,
}

impl App {
    /// Leaked, because an `Arc` cloned for each request would be a contended counter of its own.
    pub fn leak(options: Options, counts: Counts) -> &'static Self {
        Box::leak(Box::new(Self { options, counts, summaries: Pacer::default() }))
    }

    /// A summary that began after this call. Callers share the scans.
    pub async fn summary(&'static self) -> Result<Arc<Summary>, Error> {
        let scan = async { self.counts.summary().await.map(Arc::new) };
        // Time spent waiting for a store that is down earns no rest.
        let worked =
            |scan: &Result<Arc<Summary>, _>| scan.as_ref().is_ok_and(|s| s.listing.is_ok());
        self.summaries.run(scan, worked).await?
    }
}
