//! A fresh prefix on a Redis server or Cluster.

use std::path::Path;

use redis::ConnectionLike;
use redis::cluster::ClusterClient;
use tempfile::TempDir;

use crate::database::{Database, Totals};

pub struct Redis {
    dir: TempDir,
    nodes: Vec<String>,
    prefix: String,
    url: String,
}

impl Redis {
    pub fn on(url: &str) -> Self {
        let (_, hosts) = url.split_once("://").unwrap();
        let prefix = format!("processes-{:016x}", rand::random::<u64>());
        Self {
            dir: tempfile::tempdir().unwrap(),
            nodes: hosts.split(',').map(|host| format!("redis://{host}")).collect(),
            url: format!("{url}?prefix={prefix}"),
            prefix,
        }
    }

    /// Of its first node.
    pub fn port(&self) -> u16 {
        self.nodes[0].rsplit(':').next().unwrap().parse().unwrap()
    }

    fn connection(&self) -> Box<dyn ConnectionLike> {
        match &self.nodes[..] {
            [node] => Box::new(redis::Client::open(&**node).unwrap().get_connection().unwrap()),
            nodes => {
                Box::new(ClusterClient::new(nodes.to_vec()).unwrap().get_connection().unwrap())
            }
        }
    }
}

impl Database for Redis {
    fn url(&self) -> &str {
        &self.url
    }

    fn dir(&self) -> &Path {
        self.dir.path()
    }

    fn totals(&self, name: &str) -> Totals {
        let mut connection = self.connection();
        let part = |part: u8| {
            let hash = format!("{}:{{{part:x}}}:values:{name}", self.prefix);
            redis::cmd("HGETALL").arg(hash).query::<Totals>(&mut *connection).unwrap()
        };
        (0..16).flat_map(part).collect()
    }

    /// A script runs to its end whatever becomes of its client.
    fn stock_is_locked(&self) -> bool {
        false
    }
}
