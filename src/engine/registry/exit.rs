//! Ends the engines that are still running when the process exits: those whose runtime is in a
//! `static` too, and all of them at `process::exit`.

use std::sync::{Arc, Once, Weak, mpsc};
use std::time::Duration;
use std::{process, thread};

use parking_lot::Mutex;

use super::Registry;
use crate::shards::at_exit;

/// An exit must not hang on a disk that does not answer.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

type End = fn(&Arc<Registry>);

/// Each engine with the process that started it, since a forked child must leave its parent's alone.
static ENGINES: Mutex<Vec<(u32, Weak<Registry>, End)>> = Mutex::new(Vec::new());

/// Calls `end` at the process's exit, unless the engine is gone by then.
pub(super) fn end_at_exit(registry: &Arc<Registry>, end: End) {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| at_exit(end_all));
    let mut engines = ENGINES.lock();
    engines.retain(|(_, engine, _)| engine.strong_count() > 0);
    engines.push((process::id(), Arc::downgrade(registry), end));
}

/// Each engine ends on a new thread, since the exiting one has lost its thread-locals.
extern "C" fn end_all() {
    let Some(engines) = ENGINES.try_lock_for(Duration::from_millis(100)) else { return };
    let (running, all_ended) = mpsc::channel::<()>();
    for (_, engine, end) in engines.iter().filter(|(owner, ..)| *owner == process::id()) {
        let (Some(engine), running, end) = (engine.upgrade(), running.clone(), *end) else {
            continue;
        };
        _ = thread::Builder::new().spawn(move || (end(&engine), drop(running)));
    }
    drop(running);
    _ = all_ended.recv_timeout(LONGEST_WAIT);
}
