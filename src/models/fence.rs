//! An add against its key's removal, with `membarrier` and without it.
//!
//! The other models have the call. Each of these loses the add if either side omits its fence.

use super::counter_map::{MINUTE, Map, builder, cached};
use super::handle::pinned;
use super::harness::{explore, race};
use super::keys::A;
use crate::ManualClock;
use crate::shards::fence::without_membarrier;

fn removals_keep_a_racing_add() {
    let removals: [fn(&Map) -> i64; 2] = [|map| map.remove(A).unwrap(), |map| map.drain()[0].1];
    for remove in removals {
        // A key with a lifetime takes another way through its gate.
        for ttl in [None, Some(MINUTE)] {
            let builder = move || {
                let builder = builder(&ManualClock::new());
                if let Some(ttl) = ttl { builder.ttl(ttl) } else { builder }
            };
            explore([(3, 4), (7, 0)], move || {
                let map = cached(builder());
                (race(&map, |map| map.add(A, 4), remove).1, map.get(A))
            });
            explore([(3, 4), (7, 0)], move || {
                let (map, handle) = pinned(builder());
                (race(&map, |_| handle.add(4), remove).1, map.get(A))
            });
        }
    }
}

#[test]
fn membarrier_covers_a_writer_that_does_not_fence() {
    removals_keep_a_racing_add();
}

#[test]
fn a_writer_fences_where_membarrier_is_missing() {
    without_membarrier(removals_keep_a_racing_add);
}
