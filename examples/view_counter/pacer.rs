//! Shares one costly job among its callers, and bounds how often it runs.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::task::JoinError;
use tokio::time::{Instant, sleep_until};

const MIN_REST: Duration = Duration::from_millis(50);
/// Resting nine times as long as the job ran holds it to a tenth of one core.
const REST_FACTOR: u32 = 9;

pub struct Pacer<T> {
    last: Arc<Mutex<Option<Run<T>>>>,
}

struct Run<T> {
    began: Instant,
    rest_until: Instant,
    result: T,
}

impl<T> Default for Pacer<T> {
    fn default() -> Self {
        Self { last: Arc::default() }
    }
}

impl<T: Clone + Send + 'static> Pacer<T> {
    /// The result of a run that began after this call did: of `job`, or of another caller's.
    /// Only a run that `worked` is followed by more than the least rest.
    pub async fn run(
        &self,
        job: impl Future<Output = T> + Send + 'static,
        worked: fn(&T) -> bool,
    ) -> Result<T, JoinError> {
        let asked = Instant::now();
        let mut last = Arc::clone(&self.last).lock_owned().await;
        match &*last {
            Some(run) if run.began > asked => return Ok(run.result.clone()),
            Some(run) => sleep_until(run.rest_until).await,
            None => {}
        }
        // A task of its own keeps the lock, so a client that hangs up cannot start a second run.
        let task = tokio::spawn(async move {
            let began = Instant::now();
            let result = job.await;
            let work = if worked(&result) { began.elapsed() } else { Duration::ZERO };
            let rest_until = Instant::now() + MIN_REST.max(work * REST_FACTOR);
            *last = Some(Run { began, rest_until, result: result.clone() });
            result
        });
        task.await
    }
}
