//! Deletes a name and all that it stored.

use tokio::time::{Instant, sleep};

use super::import::forget_imports;
use super::registry::Registry;
use crate::store::contract::{HoldQuery, KeyType, Kind, Name};
use crate::store::{Error, ErrorKind};

/// Returns whether the store had the name on record.
pub(super) async fn delete(registry: &Registry, name: String) -> Result<bool, Error> {
    let (client, store) = (registry.client(), registry.client().store());
    let recorded = client.ask(store.names()).await?.into_iter().find(|found| found.name == name);
    // Every key can be read as text, so this stands for the name whatever its type.
    let name =
        Name { name, kind: Kind::Counters, key_type: KeyType::TEXT, column: None, period: None };
    if recorded.as_ref().is_some_and(|recorded| recorded.column.is_some()) {
        let any_held = HoldQuery::Held { after: (-1, ""), only_due: false, limit: 1 };
        if !client.ask(store.find_holds(&name, any_held)).await?.holds.is_empty() {
            let message = format!(
                "{:?} has open holds, whose units would never return to its column; cancel them, or \
                 keep it open until they expire",
                name.name
            );
            return Err(Error::new(ErrorKind::Invalid, message));
        }
    }
    registry.close_name(&name.name).await?;
    forget_imports(client, &name).await?;
    let mut from = None;
    loop {
        let began = Instant::now();
        from = client.ask(store.delete(&name, from)).await?;
        if from.is_none() {
            return Ok(recorded.is_some());
        }
        // The pause leaves the database to other writers for half of the time.
        sleep(began.elapsed()).await;
    }
}
