//! One turn of a single caller, whose every call is on a new key.

use super::contestant::{Caller, Contestant, Replicas, Rule, Setup, Tally};
use super::flood::as_keys;
use crate::database::latency::time_calls;
use crate::output::{Role, Table};

pub async fn run(
    contestant: &impl Contestant,
    table: &mut Table,
    name: &str,
    role: Role,
    calls: u64,
) {
    let replicas = contestant.start(Rule::lasting(100), Setup::separate(1)).await;
    let (mut caller, mut tally) = (replicas.caller(0).await, Tally::default());
    let keys = as_keys(0..=calls);
    let mut unused = keys.iter();
    let mut call = async || tally.note(caller.decide(unused.next().expect("a key")).await);
    // The first call prepares statements and loads scripts.
    call().await;
    time_calls(table, name, role, |made| made >= calls, call).await;
    let audit = contestant.finish(replicas, &keys, tally).await;
    assert_eq!((audit.stored, tally.refused), (audit.expected, 0), "the store miscounted");
}
