//! The pool that a server's URL gives.

use std::time::Duration;

use sqlx::pool::PoolOptions;
use sqlx::{ConnectOptions, Connection, Database, Pool};

use crate::store::{Error, ErrorKind};

const CONNECTIONS: u32 = 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A connection that was in use this recently is not worth a round trip to test.
const FRESH: Duration = Duration::from_millis(250);

/// Connects once first: a pool would retry, and then report only that it timed out.
pub async fn open<DB: Database>(
    server: &str,
    options: <DB::Connection as Connection>::Options,
    refused: fn(&sqlx::Error) -> Error,
) -> Result<Pool<DB>, Error> {
    // The statements' text holds the user's keys.
    let options = options.disable_statement_logging();
    let first = tokio::time::timeout(CONNECT_TIMEOUT, options.connect()).await;
    let silent = |_| Error::new(ErrorKind::Unavailable, format!("{server} did not answer in time"));
    let _ = first.map_err(silent)?.map_err(|error| refused(&error))?.close().await;
    Ok(PoolOptions::<DB>::new()
        .max_connections(CONNECTIONS)
        .acquire_timeout(CONNECT_TIMEOUT)
        .test_before_acquire(false)
        .before_acquire(|connection, about| {
            Box::pin(async move { Ok(about.idle_for < FRESH || connection.ping().await.is_ok()) })
        })
        .connect_lazy_with(options))
}
