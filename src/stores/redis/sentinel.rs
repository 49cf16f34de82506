//! Finds a service's primary by asking its Sentinels.
//!
//! The driver's own Sentinel client believes the first that answers, and asks again only when a
//! connection breaks. But a primary that has been replaced goes on taking writes until a Sentinel
//! reaches it, and those writes are lost. So this asks all of them, and is asked again and again.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{ConnectionAddr, ConnectionInfo};
use tokio::time::{Instant, timeout, timeout_at};

use super::failure::{not_connected, silent};
use super::server::{CONNECT_TIMEOUT, connect_single};
use crate::stores::{Error, ErrorKind};

/// How long after the first answer the other Sentinels may still give a newer one.
const GRACE_PERIOD: Duration = Duration::from_millis(300);

pub struct Sentinels {
    members: Vec<Sentinel>,
    service: String,
    /// The primary's login and TLS settings, with an address that is replaced.
    template: ConnectionInfo,
}

struct Sentinel {
    client: redis::Client,
    /// The connection is taken out while in use, so that one which fails or times out is not used
    /// again.
    connection: Mutex<Option<MultiplexedConnection>>,
}

#[derive(Clone)]
pub struct Primary {
    /// The Sentinel's epoch, which rises with each failover.
    epoch: u64,
    address: (String, u16),
}

impl Primary {
    pub fn replaces(&self, other: &Self) -> bool {
        self.epoch > other.epoch && self.address != other.address
    }
}

impl Sentinels {
    pub fn new(clients: Vec<redis::Client>, service: String, template: ConnectionInfo) -> Self {
        let member = |client| Sentinel { client, connection: Mutex::default() };
        Self { members: clients.into_iter().map(member).collect(), service, template }
    }

    /// The newest primary that any of the Sentinels knows.
    pub async fn primary(&self) -> Result<Primary, Error> {
        let asked = self.members.iter().map(|member| member.ask(&self.service));
        let mut answers: FuturesUnordered<_> = asked.collect();
        let (mut found, mut failures) = (Vec::new(), Vec::new());
        let mut deadline = Instant::now() + 2 * CONNECT_TIMEOUT;
        while let Ok(Some(answer)) = timeout_at(deadline, answers.next()).await {
            match answer {
                Ok(primary) => {
                    deadline = deadline.min(Instant::now() + GRACE_PERIOD);
                    found.push(primary);
                }
                Err(error) => failures.push(error),
            }
        }
        // A Sentinel that is down may come back with the answer, so its error comes first.
        let failure =
            || failures.into_iter().max_by_key(Error::is_transient).unwrap_or_else(silent);
        let newest = found.into_iter().max_by_key(|primary| primary.epoch);
        newest.ok_or_else(|| failure().context("no Sentinel named the primary"))
    }

    pub fn client_of(&self, primary: &Primary) -> Result<redis::Client, Error> {
        let mut address = self.template.addr().clone();
        if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } =
            &mut address
        {
            (*host, *port) = primary.address.clone();
        }
        redis::Client::open(self.template.clone().set_addr(address)).map_err(not_connected)
    }
}

impl Sentinel {
    async fn ask(&self, service: &str) -> Result<Primary, Error> {
        let kept = self.connection.lock().take();
        let mut connection = match kept {
            Some(connection) => connection,
            None => connect_single(&self.client).await.map_err(with_advice)?,
        };
        // During a failover the first reply has the new epoch and the old address, so the address
        // comes from the second.
        let mut commands = redis::pipe();
        commands.cmd("SENTINEL").arg("MASTER").arg(service);
        commands.cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(service);
        let reply = timeout(CONNECT_TIMEOUT, commands.query_async(&mut connection)).await;
        let (about, address): (HashMap<String, String>, _) =
            reply.map_err(|_| silent())?.map_err(|error| with_advice(refused(error)))?;
        *self.connection.lock() = Some(connection);
        let epoch = about.get("config-epoch").and_then(|epoch| epoch.parse().ok()).unwrap_or(0);
        Ok(Primary { epoch, address })
    }
}

/// A pipeline's error wraps those of its commands.
fn refused(error: redis::RedisError) -> Error {
    let first = error.clone().into_server_errors().and_then(|all| all.first().cloned());
    not_connected(first.map_or(error, |(_, first)| first.into()))
}

fn with_advice(error: Error) -> Error {
    match error.kind() == ErrorKind::Invalid && error.to_string().contains("authentication") {
        true => error.context("check sentinel_username and sentinel_password"),
        false => error,
    }
}
