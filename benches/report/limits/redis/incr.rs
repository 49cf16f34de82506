//! The usual limiter on Redis: `INCR` and `EXPIRE` for each request.

use redis::aio::MultiplexedConnection;
use redis::pipe;

use super::server::Server;
use crate::database::engine::fresh_name;
use crate::limits::contestant::{
    Audit, Caller, Contestant, Decision, Keys, REPLICAS, Replicas, Rule, Setup, Tally,
};
use crate::limits::ours::Store;

pub struct Incr(pub Server);

pub struct Connections {
    name: String,
    rule: Rule,
    open: Vec<MultiplexedConnection>,
}

impl Contestant for Incr {
    type Replicas = Connections;

    fn setups(&self) -> Vec<Setup> {
        let shared = [48, 192, 768, 3072].map(Setup::sharing);
        shared.into_iter().chain([12, 96].map(Setup::separate)).collect()
    }

    async fn start(&self, rule: Rule, setup: Setup) -> Connections {
        let mut open = Vec::new();
        for _ in 0..if setup.own_connections { setup.callers } else { REPLICAS } {
            open.push(self.0.connect().await.expect("a connection"));
        }
        Connections { name: fresh_name(), rule, open }
    }

    async fn finish(&self, connections: Connections, _: &Keys, tally: Tally) -> Audit {
        let stored = self.0.total(&connections.name).await;
        self.0.remove(&connections.name).await;
        // It counts the requests that it refuses too.
        Audit { stored, expected: tally.decided(), batches: None }
    }
}

impl Replicas for Connections {
    type Caller = Client;

    async fn caller(&self, index: usize) -> Client {
        let connection = self.open[index % self.open.len()].clone();
        Client { connection, name: self.name.clone(), rule: self.rule }
    }
}

pub struct Client {
    connection: MultiplexedConnection,
    name: String,
    rule: Rule,
}

impl Caller for Client {
    async fn decide(&mut self, key: &str) -> Decision {
        let (key, mut request) = ([&self.name, key].concat(), pipe());
        request.cmd("INCR").arg(&key);
        request.cmd("EXPIRE").arg(&key).arg(self.rule.period.as_secs()).arg("NX").ignore();
        let (count,): (u64,) = request.query_async(&mut self.connection).await.expect("a count");
        if count <= self.rule.limit { Decision::Admitted(None) } else { Decision::Refused }
    }
}
