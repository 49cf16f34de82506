//! Repeats a call until it has an answer. Its id stays the same, so a call that had been applied is not
//! applied again.

use std::time::Duration;

use hotcount::{Counter, store};
use tokio::time::{Instant, sleep};

/// How long one call is retried before the copy gives up.
pub const PATIENCE: Duration = Duration::from_secs(120);
pub const RETRY_AFTER: Duration = Duration::from_millis(100);

pub static RETRIES: Counter = Counter::new();

pub type Failure = Box<dyn std::error::Error + Send + Sync>;

pub async fn settle<T, F>(call: impl Fn() -> F) -> Result<T, store::Error>
where
    F: Future<Output = Result<T, store::Error>>,
{
    let began = Instant::now();
    loop {
        match call().await {
            Err(error) if began.elapsed() >= PATIENCE => return Err(error),
            Err(error) if error.is_retryable() => {}
            answer => return answer,
        }
        RETRIES.inc();
        sleep(RETRY_AFTER).await;
    }
}
