//! SQLite, in a file or in memory. Feature `sqlite`.

mod column;
mod database;
mod dialect;
mod errors;
pub(crate) mod holds;
mod statements;
mod transaction;
mod url;

use super::{Connection, sql};
pub(super) use url::connect;

/// The statements that create hotcount's tables, for your own migrations. Safe to run again.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), sqlx::Error> {
/// # let pool = sqlx::SqlitePool::connect("sqlite::memory:").await?;
/// sqlx::raw_sql(hotcount::store::sqlite::DDL).execute(&pool).await?;
/// # Ok(()) }
/// ```
pub const DDL: &str = dialect::DIALECT.ddl;

/// A store on your own pool, whose journal mode, durability and busy timeout stay as you set them.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), sqlx::Error> {
/// let pool = sqlx::SqlitePool::connect("sqlite::memory:").await?;
/// let store = hotcount::store::sqlite::from_sqlx_0_9_pool(pool.clone());
/// # Ok(()) }
/// ```
#[must_use]
pub fn from_sqlx_0_9_pool(pool: sqlx::SqlitePool) -> Connection {
    let file = pool.connect_options().get_filename().to_string_lossy().into_owned();
    let is_in_memory = file == ":memory:" || file.starts_with("file:sqlx-in-memory");
    sql::connection(database::Sqlite::new(pool, None)).in_memory(is_in_memory)
}
