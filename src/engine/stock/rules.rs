//! How the calls on a stock, and those on its holds, travel.

use async_trait::async_trait;

use crate::engine::name::rules::Rules;
use crate::stores::contract::{Answer, Call, HoldCall, Name, Refusal, Store, Work};
use crate::stores::{Error, Key};

pub(super) struct StockRules;

impl Rules for StockRules {
    fn refusal_by_read(&self, call: &Call) -> Option<Refusal> {
        matches!(call, Call::Take { .. }).then_some(Refusal::Insufficient)
    }
}

pub(super) struct HoldRules;

#[async_trait]
impl Rules for HoldRules {
    async fn check(&self, store: &dyn Store, name: &Name) -> Result<(), Error> {
        store.open_holds(name, false).await
    }

    fn work(&self, calls: Vec<(Key, Vec<Call>)>) -> Work {
        let unwrap = |call| if let Call::OnHold(call) = call { Some(call) } else { None };
        let orders = calls
            .into_iter()
            .map(|(id, calls)| (id, calls.into_iter().filter_map(unwrap).collect()));
        Work::Holds(orders.collect())
    }

    fn harmless_call(&self) -> Call {
        Call::OnHold(HoldCall::Expire)
    }

    /// An expiry does not wait for a locked row, since its sweep must go on to other holds.
    fn answer_if_locked(&self, call: &Call) -> Option<Answer> {
        (*call == Call::OnHold(HoldCall::Expire)).then_some(Answer::StockLocked)
    }
}
