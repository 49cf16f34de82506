//! Which rows go when they expire, or when their name is deleted.

use std::time::Duration;

use super::database::{Database, Deletion};
use super::dialect::Dialect;
use crate::stores::Error;
use crate::stores::contract::Expired;
use crate::stores::key::period_bound;

/// One of hotcount's tables, and the columns that identify a row of it.
type Keyed = (&'static str, &'static [&'static str]);

const COUNTERS: Keyed = ("hotcount_counters", &["name", "key"]);
const HOLDS: Keyed = ("hotcount_holds", &["name", "id"]);
const LEDGER: Keyed = ("hotcount_ledger", &["writer"]);
const NAMES: Keyed = ("hotcount_names", &["name"]);
const REQUESTS: Keyed = ("hotcount_requests", &["name", "key", "id"]);

/// Deletes a bounded number of expired rows, leaving those that are locked. True if more may remain.
pub async fn prune<D: Database>(db: &D, expired: Expired<'_>) -> Result<bool, Error> {
    let Dialect { text, now, expiry, .. } = D::DIALECT;
    let deletion = |(table, key): Keyed, condition, index: Option<(_, &str)>| {
        let index = index.map(|(name, order)| (name, order.into()));
        Deletion { table, key, condition, index, waits: false }
    };
    let deletions = match expired {
        Expired::Records => {
            let passed = format!("expires_at < {}", expiry(Duration::ZERO));
            let by_expiry = Some(("hotcount_requests_expiry", "expires_at"));
            vec![deletion(LEDGER, passed.clone(), None), deletion(REQUESTS, passed, by_expiry)]
        }
        Expired::Periods(name, before) => {
            let (name, bound) = (text(&name.name), text(&period_bound(before)));
            let earlier = format!("name = {name} AND t.key < {bound}");
            vec![deletion(COUNTERS, earlier, Some(("PRIMARY", "key")))]
        }
        Expired::Holds(name) => {
            // The first test of the state selects a partial index, and the second bounds MySQL's ranges.
            let ended = format!(
                "name = {} AND expires_at < {now} AND state <> 'held' \
                 AND state IN ('confirmed', 'cancelled', 'expired')",
                text(&name.name)
            );
            vec![deletion(HOLDS, ended, Some(("hotcount_holds_expiry", "expires_at")))]
        }
    };
    db.delete(&deletions).await
}

/// Deletes a bounded number of a name's rows, and its record after all others. True if more may remain.
pub async fn delete_name<D: Database>(db: &D, name: &str, has_holds: bool) -> Result<bool, Error> {
    for (table, key) in has_holds.then_some(HOLDS).into_iter().chain([COUNTERS, REQUESTS, NAMES]) {
        let condition = format!("name = {}", (D::DIALECT.text)(name));
        let index = Some(("PRIMARY", key.join(", ")));
        if db.delete(&[Deletion { table, key, condition, index, waits: true }]).await? {
            return Ok(true);
        }
    }
    Ok(false)
}
