//! limitador on its async Redis storage, with or without its cache.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use limitador::counter::Counter;
use limitador::limit::{Context, Expression, Limit};
use limitador::storage::redis::{AsyncRedisStorage, CachedRedisStorageBuilder};
use limitador::storage::{AsyncCounterStorage, Authorization};

use super::server::Server;
use crate::database::engine::{PATIENCE, fresh_name};
use crate::limits::REDIS;
use crate::limits::contestant::{
    Audit, Caller, Contestant, Decision, Keys, REPLICAS, Replicas, Rule, Setup, Tally,
};
use crate::limits::entry::Entry;
use crate::limits::ours::Store;
use crate::output::Role;

const FLUSH_EVERY: Duration = Duration::from_millis(10);
const BATCH_SIZE: usize = 1000;

/// Adds its two forms, and returns their method.
pub fn enter(entries: &mut Vec<Entry>, server: &Server) -> String {
    for (name, is_cached) in [("limitador", false), ("limitador, cached", true)] {
        let contests = Box::new(Limitador { server: server.clone(), is_cached });
        entries.push(Entry { name, role: Role::Peer, store: REDIS, contests });
    }
    format!(
        "limitador 0.14, built in by `--cfg hotcount_limitador`, is called at its storage, which skips \
         the matching of limits. Its keys are binary, and a caller builds its counter again only when \
         the key changes. Its cache holds every key, and flushes every {FLUSH_EVERY:?}, not every \
         second, in batches of {BATCH_SIZE}. What it has yet to flush when a turn ends is not timed."
    )
}

struct Limitador {
    server: Server,
    is_cached: bool,
}

struct Instances {
    name: String,
    limit: Arc<Limit>,
    storages: Vec<Arc<dyn AsyncCounterStorage>>,
}

impl Limitador {
    async fn storage(&self) -> Arc<dyn AsyncCounterStorage> {
        if !self.is_cached {
            return Arc::new(AsyncRedisStorage::new(&self.server.url).await.expect("a storage"));
        }
        let builder = CachedRedisStorageBuilder::new(&self.server.url)
            .flushing_period(FLUSH_EVERY)
            .batch_size(BATCH_SIZE)
            .max_cached_counters(1_000_000)
            .response_timeout(PATIENCE);
        Arc::new(builder.build().await.expect("a storage"))
    }
}

impl Contestant for Limitador {
    type Replicas = Instances;

    fn setups(&self) -> Vec<Setup> {
        let callers = if self.is_cached { [3, 12, 96] } else { [48, 192, 768] };
        callers.map(Setup::sharing).into()
    }

    async fn start(&self, rule: Rule, _: Setup) -> Instances {
        let (name, mut storages) = (fresh_name(), Vec::new());
        for _ in 0..REPLICAS {
            storages.push(self.storage().await);
        }
        // Its periods are whole seconds, which a smoke run's are not. An id makes its keys binary.
        let seconds = rule.period.as_secs().max(1);
        let key = Expression::parse("request[0].key").expect("a valid expression");
        let limit = Limit::with_id(name.as_str(), "bench", rule.limit, seconds, [], [key]);
        Instances { name, limit: Arc::new(limit), storages }
    }

    async fn finish(&self, instances: Instances, _: &Keys, tally: Tally) -> Audit {
        let mut stored = self.server.total(&instances.name).await;
        // The cache cannot be told to flush, so wait for as long as the total moves.
        while self.is_cached && stored != tally.admitted {
            tokio::time::sleep(10 * FLUSH_EVERY).await;
            let before = std::mem::replace(&mut stored, self.server.total(&instances.name).await);
            if stored == before {
                break;
            }
        }
        self.server.remove(&instances.name).await;
        Audit { stored, expected: tally.admitted, batches: None }
    }

    fn is_exact(&self) -> bool {
        !self.is_cached
    }
}

impl Replicas for Instances {
    type Caller = Checker;

    async fn caller(&self, index: usize) -> Checker {
        Checker {
            storage: Arc::clone(&self.storages[index % REPLICAS]),
            limit: Arc::clone(&self.limit),
            context: Context::default(),
            key: String::new(),
            counters: Vec::new(),
        }
    }
}

struct Checker {
    storage: Arc<dyn AsyncCounterStorage>,
    limit: Arc<Limit>,
    /// Kept between calls, since a new one registers all of CEL's functions.
    context: Context<'static>,
    /// The last call's key, and its one counter.
    key: String,
    counters: Vec<Counter>,
}

impl Caller for Checker {
    async fn decide(&mut self, key: &str) -> Decision {
        if self.key != key {
            key.clone_into(&mut self.key);
            let request = HashMap::from([("key".to_owned(), key.to_owned())]);
            self.context.list_binding("request".to_owned(), vec![request]);
            let counter = Counter::new(Arc::clone(&self.limit), &self.context);
            self.counters = vec![counter.expect("a valid key").expect("a counter")];
        }
        match self.storage.check_and_update(&mut self.counters, 1).await.expect("a decision") {
            Authorization::Ok => Decision::Admitted(self.counters[0].expires_in()),
            Authorization::Limited(_) => Decision::Refused,
        }
    }
}
