//! The contestants on Redis.

mod incr;
#[cfg(hotcount_limitador)]
mod limitador;
mod server;

use tokio::runtime::Runtime;

use super::entry::Entry;
use super::ours::Hotcount;
use super::{INCR, REDIS};
use crate::Fallible;
use crate::database::others::redis::describe;
use crate::output::Role;
use server::Server;

/// Adds its contestants, and returns their method.
pub fn enter(entries: &mut Vec<Entry>, url: &str, role: Role) -> Fallible<String> {
    let server = Server::new(url)?;
    let (product, settings) =
        Runtime::new()?.block_on(async { describe(&mut server.connect().await?).await })?;
    let entry = |name, role, contests| Entry { name, role, store: REDIS, contests };
    entries.extend([
        entry("hotcount on Redis", role, Box::new(Hotcount(server.clone()))),
        entry(INCR, Role::Plain, Box::new(incr::Incr(server.clone()))),
    ]);
    #[cfg(hotcount_limitador)]
    let peer = limitador::enter(entries, &server);
    #[cfg(not(hotcount_limitador))]
    let peer = "limitador was left out of this build.";
    Ok(format!(
        "{product} {settings}. `INCR` and `EXPIRE … NX` go in one round trip, on a connection for each \
         caller or on a multiplexed one for each replica, which pipelines its callers. {peer}"
    ))
}
