//! A single Redis server, and the keys that a turn leaves on it.

use hotcount::{Engine, EngineBuilder, store};
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, RedisResult, cmd};

use crate::database::engine::PATIENCE;
use crate::limits::ours::Store;

#[derive(Clone)]
pub struct Server {
    pub url: String,
    client: Client,
}

impl Server {
    pub fn new(url: &str) -> RedisResult<Self> {
        Ok(Self { url: url.to_owned(), client: Client::open(url)? })
    }

    pub async fn connect(&self) -> RedisResult<MultiplexedConnection> {
        // The default buffer of 50 would hold back the callers of a shared connection.
        let config = AsyncConnectionConfig::new()
            .set_pipeline_buffer_size(4096)
            .set_connection_timeout(Some(PATIENCE))
            .set_response_timeout(Some(PATIENCE));
        self.client.get_multiplexed_async_connection_with_config(&config).await
    }

    /// Runs a command on each page of the keys that contain `name`, and returns its replies.
    async fn on_keys<T: redis::FromRedisValue>(&self, name: &str, command: &str) -> Vec<T> {
        let mut connection = self.connect().await.expect("a connection");
        let (mut keys, mut cursor, mut replies) = (Vec::new(), 0, Vec::new());
        loop {
            let mut scan = cmd("SCAN");
            scan.arg(cursor).arg("MATCH").arg(format!("*{name}*")).arg("COUNT").arg(10_000);
            let page: Vec<Vec<u8>>;
            (cursor, page) = scan.query_async::<(u64, _)>(&mut connection).await.expect("keys");
            keys.extend(page);
            if cursor == 0 {
                break;
            }
        }
        // A scan may give a key twice.
        keys.sort_unstable();
        keys.dedup();
        for page in keys.chunks(10_000) {
            replies.push(cmd(command).arg(page).query_async(&mut connection).await.expect(command));
        }
        replies
    }

    /// The sum of the plain counters whose keys contain `name`.
    pub async fn total(&self, name: &str) -> u64 {
        self.on_keys::<Vec<Option<u64>>>(name, "MGET").await.iter().flatten().flatten().sum()
    }
}

impl Store for Server {
    async fn replica(&self) -> EngineBuilder {
        Engine::builder(store::connect(&self.url).await.expect("a store"))
    }

    async fn remove(&self, name: &str) {
        // Not `UNLINK`, which would free the memory during the next contestant's turn.
        self.on_keys::<()>(name, "DEL").await;
    }
}
