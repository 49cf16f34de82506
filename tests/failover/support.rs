//! Waiting, retrying, and running cases side by side.

use std::fmt::Debug;
use std::thread;
use std::time::{Duration, Instant};

use hotcount::store::Error;
use tokio::runtime::Builder;

/// How long anything may take before a test calls it stuck. No test asserts a speed.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub async fn pause() {
    tokio::time::sleep(Duration::from_millis(50)).await;
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !holds().await {
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        pause().await;
    }
}

/// Repeats a call while its error is retryable, and returns its first other result.
pub async fn settled<T, F>(mut call: impl FnMut() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    let began = Instant::now();
    loop {
        match call().await {
            Err(error) if error.is_retryable() => {
                assert!(began.elapsed() < PATIENCE, "a call still fails: {error:?}");
            }
            result => return result,
        }
        pause().await;
    }
}

/// Runs each case to its end on a thread and a runtime of its own, and fails if any did. The
/// runtime has a worker, so `run` may block without stopping its engines.
pub fn side_by_side<C: Debug + Send>(
    cases: impl IntoIterator<Item = C>,
    run: impl AsyncFn(C) + Sync,
) {
    let failed: Vec<String> = thread::scope(|scope| {
        let spawn = |case: C| {
            let (name, run) = (format!("{case:?}"), &run);
            let thread = thread::Builder::new().name(name.clone());
            let mut runtime = Builder::new_multi_thread();
            runtime.worker_threads(1).thread_name(&name).enable_all();
            let work = move || runtime.build().unwrap().block_on(run(case));
            (name, thread.spawn_scoped(scope, work).unwrap())
        };
        let threads: Vec<_> = cases.into_iter().map(spawn).collect();
        assert!(!threads.is_empty(), "this test needs the feature of a store that it runs on");
        threads.into_iter().filter_map(|(name, thread)| thread.join().err().map(|_| name)).collect()
    });
    assert!(failed.is_empty(), "failed: {failed:?}");
}
