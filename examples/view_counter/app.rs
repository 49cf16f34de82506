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
    pub fn leak(options: Options) -> &'static Self {
        let counts = Counts::in_memory(options.max_pages);
        Box::leak(Box::new(Self { options, counts, summaries: Pacer::default() }))
    }

    /// A summary that includes every view answered before this call. Callers share the scans.
    pub async fn summary(&'static self) -> Result<Arc<Summary>, Error> {
        let scan = async { self.counts.summary().await.map(Arc::new) };
        self.summaries.run(scan).await?
    }
}
