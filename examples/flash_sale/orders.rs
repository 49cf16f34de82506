//! The shop's own orders. In a SQL database, an order's row and its confirm share one transaction.

use hotcount::StoredStock;
use hotcount::store::{self, ErrorKind};
use tokio::time::{Instant, sleep};

use crate::retry::{Failure, PATIENCE, RETRIES, RETRY_AFTER};

pub enum Orders {
    #[cfg(feature = "sqlite")]
    Sqlite(sqlx::SqlitePool),
    #[cfg(feature = "postgres")]
    Postgres(sqlx::PgPool),
    #[cfg(feature = "mysql")]
    MySql(sqlx::MySqlPool),
    /// In the other stores, the confirmed holds are the only record.
    None,
}

#[allow(unused_macros, reason = "only the SQL stores use it")]
macro_rules! in_one_transaction {
    ($pool:expr, $store:ident, $insert:literal, $stock:expr, $order:expr) => {{
        let mut transaction = $pool.begin().await?;
        store::$store::confirm_with_sqlx_0_9(&mut transaction, $stock, $order).await?;
        sqlx::query($insert).bind($order).execute(&mut *transaction).await?;
        transaction.commit().await?
    }};
}

impl Orders {
    pub async fn open(url: &str) -> Result<Self, Failure> {
        #[allow(unused_macros, reason = "only the SQL stores use it")]
        macro_rules! with_table {
            ($variant:ident) => {{
                let pool = sqlx::Pool::connect(url).await?;
                let table =
                    "CREATE TABLE IF NOT EXISTS flash_sale_orders (id varchar(128) PRIMARY KEY)";
                // Of copies that create it at the same moment, all but one may fail the first time.
                if sqlx::raw_sql(table).execute(&pool).await.is_err() {
                    sqlx::raw_sql(table).execute(&pool).await?;
                }
                Self::$variant(pool)
            }};
        }
        Ok(match url.split(':').next() {
            #[cfg(feature = "sqlite")]
            Some("sqlite") => with_table!(Sqlite),
            #[cfg(feature = "postgres")]
            Some("postgres" | "postgresql") => with_table!(Postgres),
            #[cfg(feature = "mysql")]
            Some("mysql" | "mariadb") => with_table!(MySql),
            _ => Self::None,
        })
    }

    /// Confirms the hold and records the order. Returns false if the hold has expired.
    pub async fn place(&self, stock: &StoredStock<String>, order: &str) -> Result<bool, Failure> {
        let began = Instant::now();
        loop {
            let Err(error) = self.try_to_place(stock, order).await else { return Ok(true) };
            match error.downcast_ref::<store::Error>() {
                Some(error) if error.kind() == ErrorKind::Expired => return Ok(false),
                known
                    if known.is_none_or(store::Error::is_retryable)
                        && began.elapsed() < PATIENCE => {}
                _ => return Err(error),
            }
            RETRIES.inc();
            sleep(RETRY_AFTER).await;
        }
    }

    /// A repeat of a commit whose reply was lost finds the hold confirmed, and the row there.
    async fn try_to_place(&self, stock: &StoredStock<String>, order: &str) -> Result<(), Failure> {
        match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(pool) => in_one_transaction!(
                pool,
                sqlite,
                "INSERT OR IGNORE INTO flash_sale_orders VALUES (?)",
                stock,
                order
            ),
            #[cfg(feature = "postgres")]
            Self::Postgres(pool) => in_one_transaction!(
                pool,
                postgres,
                "INSERT INTO flash_sale_orders VALUES ($1) ON CONFLICT DO NOTHING",
                stock,
                order
            ),
            #[cfg(feature = "mysql")]
            Self::MySql(pool) => in_one_transaction!(
                pool,
                mysql,
                "INSERT IGNORE INTO flash_sale_orders VALUES (?)",
                stock,
                order
            ),
            Self::None => stock.confirm(order).await?,
        }
        Ok(())
    }
}
