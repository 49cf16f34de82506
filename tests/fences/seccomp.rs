//! A process in which a seccomp filter forbids `membarrier`, from its start or only later.

use std::env::{consts::ARCH, current_exe};
use std::process::Command;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use hotcount::{CounterMap, ManualClock};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

/// What a removal waits for when its `membarrier` call fails, by `docs/guarantees.md`.
const DOCUMENTED_WAIT: Duration = Duration::from_millis(20);

/// Runs `work` on a new thread, in which and in whose children the call fails.
fn without_membarrier<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    let (calls, refuse) =
        ([(libc::SYS_membarrier, vec![])], SeccompAction::Errno(libc::EPERM as u32));
    let filter =
        SeccompFilter::new(calls.into(), SeccompAction::Allow, refuse, ARCH.try_into().unwrap());
    let program = BpfProgram::try_from(filter.unwrap()).unwrap();
    let filtered = || {
        seccompiler::apply_filter(&program).unwrap();
        work()
    };
    thread::scope(|scope| scope.spawn(filtered).join().unwrap())
}

/// How long `remove` takes without the call, once a thread that is still alive has heated the key.
fn time_removal(by_handle: bool, remove: fn(&CounterMap<u64>) -> i64) -> Duration {
    let map = &CounterMap::builder().clock(ManualClock::new()).build();
    let ((heated, is_hot), (removed, is_removed)) = (mpsc::channel(), mpsc::channel::<()>());
    thread::scope(|scope| {
        scope.spawn(move || {
            let handle = by_handle.then(|| map.handle(&7).unwrap());
            for _ in 0..10_000 {
                handle.as_ref().map_or_else(|| map.inc(&7).unwrap(), |handle| handle.inc());
            }
            heated.send(()).unwrap();
            _ = is_removed.recv();
        });
        is_hot.recv().unwrap();
        without_membarrier(move || {
            let (start, _until_here) = (Instant::now(), removed);
            assert_eq!(remove(map), 10_000);
            start.elapsed()
        })
    })
}

/// The wait shows that the call was made. Load can only lengthen it, so this never fails by chance.
#[test]
#[ignore = "needs membarrier and seccomp"]
fn removing_another_threads_hot_key_calls_membarrier_and_waits_if_that_fails() {
    let removals: [fn(&CounterMap<u64>) -> i64; 2] =
        [|map| map.remove(&7).unwrap(), |map| map.drain()[0].1];
    for (remove, by_handle) in removals.into_iter().flat_map(|r| [(r, false), (r, true)]) {
        // Repeated, so that a thread that loses its core does not pass for one that waits.
        for _ in 0..5 {
            let took = time_removal(by_handle, remove);
            assert!(took >= DOCUMENTED_WAIT, "took {took:?}; by a handle: {by_handle}");
        }
    }
}

#[test]
#[ignore = "needs seccomp"]
fn the_races_lose_nothing_in_a_process_that_never_had_membarrier() {
    let mut races = Command::new(current_exe().unwrap());
    races.args(["races::", "--test-threads", "1"]);
    let output = without_membarrier(|| races.output().unwrap());
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && !report.contains("running 0 tests"), "{report}");
}
