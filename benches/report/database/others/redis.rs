//! One key of a single Redis or Valkey server.

use redis::aio::MultiplexedConnection;
use redis::{Client, InfoDict, cmd};

use super::Own;
use crate::Fallible;

const KEY: &str = "hotcount_bench";

/// The server's name, and its version and durability.
pub async fn describe(connection: &mut MultiplexedConnection) -> Fallible<(String, String)> {
    let info: InfoDict = cmd("INFO").query_async(connection).await?;
    let field = |name| info.get::<String>(name);
    let (server, version) = match field("valkey_version") {
        Some(version) => ("Valkey", version),
        None => ("Redis", field("redis_version").unwrap_or_default()),
    };
    let log = if field("aof_enabled").as_deref() == Some("1") { "on" } else { "off" };
    Ok((server.into(), format!("{version} with appendonly {log}")))
}

pub struct Key(Client);

impl Own for Key {
    /// Not shared, since sharing one would pipeline its callers.
    type Caller = MultiplexedConnection;

    const INCREMENT: &'static str = "`INCR`, unpipelined";
    const ACKNOWLEDGED: Option<f64> = Some(3.0);

    async fn create(url: &str) -> Fallible<Self> {
        let key = Self(Client::open(url)?);
        cmd("SET").arg(KEY).arg(0).exec_async(&mut key.caller().await?).await?;
        Ok(key)
    }

    async fn describe(&self) -> Fallible<(String, String)> {
        describe(&mut self.caller().await?).await
    }

    async fn caller(&self) -> Fallible<MultiplexedConnection> {
        Ok(self.0.get_multiplexed_async_connection().await?)
    }

    async fn increment(caller: &mut MultiplexedConnection) {
        cmd("INCR").arg(KEY).exec_async(caller).await.expect("an increment");
    }

    async fn total(&self) -> Fallible<i64> {
        Ok(cmd("GET").arg(KEY).query_async(&mut self.caller().await?).await?)
    }

    async fn remove(self) -> Fallible<()> {
        Ok(cmd("DEL").arg(KEY).exec_async(&mut self.caller().await?).await?)
    }
}
