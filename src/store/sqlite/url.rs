//! From a URL to a pool.

use std::time::{Duration, Instant};

use sqlx::sqlite::{
    SqliteConnectOptions, SqliteConnection, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous,
};
use sqlx::{ConnectOptions, Connection as _};

use super::database::Sqlite;
use super::{SQLITE_BUSY, code, unavailable};
use crate::store::{Connection, Error, ErrorKind, sql};

const CONNECTIONS: u32 = 4;
const BUSY_TIMEOUT: Duration = Duration::from_secs(3);

pub async fn connect(url: &str) -> Result<Connection, Error> {
    let invalid = || {
        let message = "the SQLite URL is not valid; write it as sqlite://path or sqlite::memory:";
        Error::new(ErrorKind::Invalid, message)
    };
    let options: SqliteConnectOptions = url.parse().map_err(|_| invalid())?;
    let options = options
        .create_if_missing(true)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        // On macOS, a plain fsync stops short of the disk.
        .pragma("fullfsync", "ON")
        .busy_timeout(BUSY_TIMEOUT)
        .disable_statement_logging();
    // An empty path would be a temporary database, which silently keeps nothing.
    if options.get_filename().as_os_str().is_empty() && !url.contains("mode=memory") {
        return Err(invalid());
    }
    let mut first = open(&options).await?;
    let file = sqlx::query_scalar("SELECT file FROM pragma_database_list WHERE name = 'main'");
    let file: String = file.fetch_one(&mut first).await.map_err(unavailable)?;
    let pool = SqlitePoolOptions::new().test_before_acquire(false);
    let database = if file.is_empty() {
        // A database in memory ends with its last connection, and two in use would lock each other.
        let pool = pool.max_connections(1).idle_timeout(None).max_lifetime(None);
        Sqlite::new(pool.connect_lazy_with(options), Some(first))
    } else {
        let _ = first.close().await;
        Sqlite::new(pool.max_connections(CONNECTIONS).connect_lazy_with(options), None)
    };
    Ok(sql::connection(database))
}

/// The switch to WAL ignores the busy timeout, so processes that start together must retry.
async fn open(options: &SqliteConnectOptions) -> Result<SqliteConnection, Error> {
    let deadline = Instant::now() + BUSY_TIMEOUT;
    loop {
        match options.connect().await {
            Err(error) if code(&error) == Some(SQLITE_BUSY) && Instant::now() < deadline => {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            result => return result.map_err(unavailable),
        }
    }
}
