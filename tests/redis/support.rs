//! A fresh prefix on a server, with a plain client beside the store.

use std::sync::Arc;
use std::time::Duration;

use hotcount::store::contract::{
    Applied, Batch, KeyType, Kind, Name, Receipt, Store, Work, Writer,
};
use hotcount::store::{Connection, Error, ErrorKind, Key, connect};
use hotcount::{Engine, EngineBuilder, StoredCounters};
use redis::cluster::ClusterClient;
use redis::{ConnectionLike, FromRedisValue};

use crate::servers::{OwnServer, variable};

pub const REDIS: &str = "HOTCOUNT_TEST_REDIS";
pub const VALKEY: &str = "HOTCOUNT_TEST_VALKEY";
pub const CLUSTER: &str = "HOTCOUNT_TEST_CLUSTER";

pub const HOUR: Duration = Duration::from_secs(3600);
pub const PATIENCE: Duration = Duration::from_secs(60);
pub const CLEAN: Applied = Applied::Receipt(Receipt(Vec::new()));

/// Keys, each with the digit of its part. On the test Cluster they are on nodes 0, 1 and 2.
pub const A: (&str, char) = ("a1", 'f');
pub const B: (&str, char) = ("b3", '2');
pub const C: (&str, char) = ("c3", 'a');

pub fn kind<T>(result: Result<T, Error>) -> Result<T, ErrorKind> {
    result.map_err(|error| error.kind())
}

pub fn text(key: &str) -> Key {
    Key::Text(key.to_owned())
}

pub fn ask<T: FromRedisValue>(connection: &mut dyn ConnectionLike, words: &[&str]) -> T {
    let reply = redis::cmd(words[0]).arg(&words[1..]).query(connection);
    reply.unwrap_or_else(|error| panic!("{words:?}: {error}"))
}

pub async fn until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(PATIENCE, waiting).await.unwrap_or_else(|_| panic!("waited for {what}"));
}

pub struct Place {
    /// One URL for each node.
    pub nodes: Vec<String>,
    pub prefix: String,
    pub url: String,
}

impl Place {
    pub fn shared(name: &str) -> Self {
        Self::at(&variable(name))
    }

    /// For a test that changes the server's settings, or kills it.
    pub fn own(server: &'static str) -> (OwnServer, Self) {
        let own = OwnServer::start(server);
        let place = Self::at(&own.variable(&format!("HOTCOUNT_TEST_{}", server.to_uppercase())));
        (own, place)
    }

    fn at(url: &str) -> Self {
        let (scheme, hosts) = url.split_once("://").unwrap();
        let prefix = format!("hotcount-{:016x}", rand::random::<u64>());
        let nodes = hosts.split(',').map(|host| format!("{scheme}://{host}")).collect();
        Self { nodes, url: format!("{url}?prefix={prefix}"), prefix }
    }

    pub fn key(&self, part: char, what: &str) -> String {
        format!("{}:{{{part}}}:{what}", self.prefix)
    }

    pub fn node(&self, node: usize) -> redis::Connection {
        redis::Client::open(&*self.nodes[node]).unwrap().get_connection().unwrap()
    }

    pub fn ask<T: FromRedisValue>(&self, words: &[&str]) -> T {
        if self.nodes.len() == 1 {
            return ask(&mut self.node(0), words);
        }
        ask(&mut ClusterClient::new(self.nodes.clone()).unwrap().get_connection().unwrap(), words)
    }

    /// A counter of the name `n`, as the plain client reads it.
    pub fn stored(&self, (key, part): (&str, char)) -> Option<i64> {
        self.ask(&["HGET", &self.key(part, "values:n"), key])
    }

    pub async fn connect(&self) -> Connection {
        connect(&self.url).await.unwrap()
    }

    /// It flushes only when told to.
    pub async fn builder(&self) -> EngineBuilder {
        Engine::builder(self.connect().await).flush_every(HOUR).timeout(PATIENCE)
    }

    pub async fn counters(&self) -> (Engine, StoredCounters<String>) {
        opened(self.builder().await).await
    }

    pub async fn bare(&self) -> Bare {
        let bare = self.bare_as(rand::random()).await;
        bare.store.register(bare.writer, HOUR).await.unwrap();
        bare
    }

    /// A store that knows nothing of the writer, as in another process.
    pub async fn bare_as(&self, writer: Writer) -> Bare {
        let store = self.connect().await.store();
        let (kind, key_type) = (Kind::Counters, KeyType::Text);
        let name = Arc::new(Name { name: "n".into(), kind, key_type, column: None });
        store.start(true).await.unwrap();
        store.open(&name).await.unwrap();
        Bare { store, name, writer }
    }
}

pub async fn opened(builder: EngineBuilder) -> (Engine, StoredCounters<String>) {
    let engine = builder.start().await.unwrap();
    let counters = engine.counters("n").await.unwrap();
    (engine, counters)
}

pub struct Bare {
    pub store: Arc<dyn Store>,
    pub name: Arc<Name>,
    pub writer: Writer,
}

impl Bare {
    pub fn batch(&self, number: u64, work: Work) -> Batch {
        let (name, writer) = (Arc::clone(&self.name), self.writer);
        Batch { name, writer, number, work, may_defer: true, keep_ids: HOUR, withdrawn: false }
    }

    pub async fn apply(&self, number: u64, work: Work) -> Result<Applied, Error> {
        self.store.apply(&self.batch(number, work)).await
    }

    /// Adds 1 to each key.
    pub async fn inc(&self, number: u64, keys: &[(&str, char)]) -> Result<Applied, Error> {
        self.apply(number, Work::Adds(keys.iter().map(|(key, _)| (text(key), 1)).collect())).await
    }
}
