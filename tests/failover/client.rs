//! An engine with a short timeout and one name, as a service would hold them.

use std::time::Duration;

use hotcount::store::{self, Connection, Error, ErrorKind};
use hotcount::{Engine, EngineBuilder, StoredCounters};
use tokio::task::JoinSet;

use crate::support::{PATIENCE, settled};

pub const TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Client {
    pub engine: Engine,
    pub counters: StoredCounters<String>,
    name: String,
}

impl Client {
    /// On a name that nothing else uses.
    pub async fn start(store: Connection) -> Self {
        Self::start_with(store, |builder| builder).await
    }

    pub async fn start_with(
        store: Connection,
        configure: impl FnOnce(EngineBuilder) -> EngineBuilder,
    ) -> Self {
        let builder = configure(Engine::builder(store).no_journal().timeout(TIMEOUT));
        Self::open(builder, format!("failover_{:016x}", rand::random::<u64>())).await
    }

    /// A second engine on the same name.
    pub async fn replica(&self, url: &str) -> Self {
        Self::open(
            Engine::builder(connect(url).await).no_journal().timeout(TIMEOUT),
            self.name.clone(),
        )
        .await
    }

    pub async fn open(builder: EngineBuilder, name: String) -> Self {
        let engine = settled(|| builder.clone().start()).await.unwrap();
        let counters = settled(|| engine.counters(&name)).await.unwrap();
        Self { engine, counters, name }
    }

    /// Adds, and flushes until the add is stored.
    pub async fn store(&self, key: &str, delta: i64) {
        self.counters.add(key, delta).unwrap();
        self.flush().await.unwrap();
    }

    /// Flushes until that succeeds or fails for good.
    pub async fn flush(&self) -> Result<(), Error> {
        settled(|| self.engine.flush()).await
    }

    /// Takes the next ticket, repeating the request id until it is answered. ClickHouse has no
    /// acknowledged calls, and so no tickets.
    pub async fn ticket(&self, request_id: &str) -> Option<i64> {
        match settled(|| self.counters.add_once(request_id, "tickets", 1)).await {
            Err(error) if error.kind() == ErrorKind::Unsupported => None,
            ticket => Some(ticket.unwrap()),
        }
    }

    /// Reads twenty times at once, which fills a pool. Returns how many of the reads succeeded.
    pub async fn read_at_once(&self) -> usize {
        let read = |_| {
            let counters = self.counters.clone();
            async move { counters.top(1).await.is_ok() }
        };
        let reads: JoinSet<bool> = (0..20).map(read).collect();
        reads.join_all().await.into_iter().filter(|&succeeded| succeeded).count()
    }

    /// What the server at `url` holds, by the word of a new engine that has met no fault.
    pub async fn stored_at<const N: usize>(&self, url: &str, keys: [&str; N]) -> [i64; N] {
        let (witness, mut values) = (self.replica(url).await, [0; N]);
        for (value, key) in values.iter_mut().zip(keys) {
            *value = settled(|| witness.counters.get_fresh(key)).await.unwrap();
        }
        witness.engine.shutdown(PATIENCE).await.unwrap();
        values
    }

    /// How many times the engine has found commits lost.
    pub fn losses(&self) -> u64 {
        self.engine.stats().went_back_in_time
    }
}

pub async fn connect(url: &str) -> Connection {
    settled(|| store::connect(url)).await.unwrap()
}
