//! `Window` beside governor's keyed limiter.

use std::num::NonZeroU32;
use std::rc::Rc;
use std::time::Duration;

use governor::{Quota, RateLimiter};
use hotcount::{RandomState, Window};

use crate::output::{Role, Turn};
use crate::race::Race;
use crate::streams::{Shape, batches};

pub const GOVERNOR: &str = "governor";

/// Every key is used once first, which is all that a limit of one allows.
pub fn turns(race: Race, shape: Shape, calls: usize, admitted: bool) -> Vec<Turn<'static>> {
    fn turn(
        race: Race,
        stream: Rc<[u64]>,
        admitted: bool,
        admit: impl Fn(&u64) -> bool + Sync,
    ) -> impl FnMut() -> f64 {
        stream.iter().for_each(|key| _ = admit(key));
        move || {
            let (stream, admit) = (&*stream, &admit);
            let outcome = race.run(|thread| {
                let mut batches = batches(stream, thread, race.threads);
                move || {
                    assert!(
                        batches.next().unwrap_or_default().iter().all(|key| admit(key) == admitted)
                    )
                }
            });
            outcome.millions_a_second
        }
    }

    let stream: Rc<[u64]> = shape.draw(calls).into();
    let (limit, quota) = match admitted {
        true => {
            (3_600_000_000_000, Quota::per_second(NonZeroU32::new(1_000_000_000).expect("not 0")))
        }
        false => (1, Quota::per_hour(NonZeroU32::MIN)),
    };
    let window = Window::<u64>::new(Duration::from_secs(3600));
    let limiter = RateLimiter::dashmap_with_hasher(quota, RandomState::default());
    let ours =
        turn(race, stream.clone(), admitted, move |key| window.try_add(key, 1, limit).is_ok());
    let theirs = turn(race, stream, admitted, move |key| limiter.check_key(key).is_ok());
    vec![Turn::new("`Window`", Role::Subject, ours), Turn::new(GOVERNOR, Role::Peer, theirs)]
}
