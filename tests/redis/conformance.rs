//! The suite that every store passes.

use hotcount::store::conformance::Subject;
use hotcount::store::connect;

use crate::common::servers::variable;

fn subject(name: &'static str) -> Subject {
    Subject::new(move || async move { connect(&variable(name)).await })
}

mod on_redis {
    hotcount::store_conformance!(
        #[ignore = "needs Redis"]
        super::subject(crate::support::REDIS)
    );
}

mod on_valkey {
    hotcount::store_conformance!(
        #[ignore = "needs Valkey"]
        super::subject(crate::support::VALKEY)
    );
}

mod on_cluster {
    hotcount::store_conformance!(
        without_holds,
        #[ignore = "needs a Redis Cluster"]
        super::subject(crate::support::CLUSTER)
    );
}
