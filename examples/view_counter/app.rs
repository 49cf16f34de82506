//! What the handlers share.

use std::sync::Arc;

use crate::counts::{Counts, MAX_TOP, Summary};
use crate::error::Error;
use crate::history::History;
use crate::options::Options;
use crate::pacer::Pacer;
use crate::span::Span;

/// Pages with their views, most viewed first.
type Ranking = Arc<[(String, i64)]>;

pub struct App {
    pub options: Options,
    pub counts: Counts,
    summaries: Pacer<Result<Arc<Summary>, Error>>,
    /// One for each span.
    rankings: [Pacer<Result<Ranking, Error>>; 3],
}

impl App {
    /// Leaked, because an `Arc` cloned for each request would be a contended counter of its own.
    pub fn leak(options: Options, counts: Counts) -> &'static Self {
        let (summaries, rankings) = Default::default();
        Box::leak(Box::new(Self { options, counts, summaries, rankings }))
    }

    pub fn history(&self) -> Result<&History, Error> {
        self.counts.history.as_ref().ok_or(Error::NoHistory)
    }

    /// The span's top pages, from a query that began after this call. Callers share the queries.
    pub async fn trending(&'static self, span: Span) -> Result<Ranking, Error> {
        let history = self.history()?;
        let query = async move { history.trending(MAX_TOP, span).await.map(Ranking::from) };
        self.rankings[span as usize].run(query, Result::is_ok).await?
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
