//! The MongoDB store, against the servers of `scripts/servers`.
#![cfg(all(feature = "mongodb", feature = "unstable-store", not(hotcount_loom)))]

#[path = "../common/mod.rs"]
mod common;
mod support;

mod connecting;
mod contention;
mod failover;
mod format;
mod limits;

mod conformance {
    use hotcount::store::conformance::Subject;

    use crate::common::servers::variable;
    use crate::support::VARIABLE;

    hotcount::store_conformance!(
        #[ignore = "needs MongoDB"]
        Subject::new(|| async { hotcount::store::connect(&variable(VARIABLE)).await })
    );
}
