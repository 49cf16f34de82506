//! Confirms a hold inside the user's own SQL transaction.
//!
//! These functions take a `StoredStock`, so they are defined here, and exported from each store's module.

use std::time::Duration;

use super::{StoredStock, hold_refusal};
use crate::engine::key::{StoreKey, checked_id};
use crate::stores::Error;
use crate::stores::contract::Answer;
use crate::stores::logic::holds::{answer_when_over, decode_state};

/// `confirm` gets the stock's name and how long to keep the hold, and returns the state afterwards.
async fn confirm_by<'a, K: StoreKey, F>(
    stock: &'a StoredStock<K>,
    order: &str,
    confirm: impl FnOnce(&'a str, Duration) -> F,
) -> Result<(), Error>
where
    F: Future<Output = Result<Option<String>, Error>>,
{
    checked_id("order id", order)?;
    let (name, keep) = stock.name_and_keep();
    match answer_when_over(confirm(name, keep).await?.as_deref().map(decode_state).transpose()?) {
        Answer::Refused(refusal) => Err(hold_refusal(refusal.error())),
        _ => Ok(()),
    }
}

macro_rules! confirm_in {
    ($feature:literal, $store:ident, $connection:ident, $pool:literal) => {
        #[cfg(feature = $feature)]
        pub(crate) mod $store {
            use super::{Error, StoreKey, StoredStock, confirm_by};
            use crate::stores::$store::holds::confirm;

            /// Confirms a hold as a part of your own transaction, so that your order and the sale of its
            /// units are committed together or not at all. After a rollback the hold is as it was.
            ///
            /// It takes no other connection, and locks only the hold's own row. The transaction must be on
            /// the database and schema that the stock is in, and must begin after the hold was made.
            ///
            /// ```no_run
            #[doc = concat!("# async fn sell(pool: sqlx::", $pool, ", stock: hotcount::StoredStock<String>)")]
            /// # -> Result<(), Box<dyn std::error::Error>> {
            #[doc = concat!("use hotcount::store::", $feature, "::confirm_with_sqlx_0_9;")]
            ///
            /// let mut transaction = pool.begin().await?;
            /// confirm_with_sqlx_0_9(&mut transaction, &stock, "order-18").await?;
            /// sqlx::query("INSERT INTO orders VALUES ('order-18')").execute(&mut *transaction).await?;
            /// transaction.commit().await?;
            /// # Ok(()) }
            /// ```
            ///
            /// # Errors
            /// As for [`StoredStock::confirm`], or the database's error. Roll back after any of them.
            pub async fn confirm_with_sqlx_0_9<K: StoreKey>(
                transaction: &mut sqlx::$connection,
                stock: &StoredStock<K>,
                order: &str,
            ) -> Result<(), Error> {
                confirm_by(stock, order, |name, keep| confirm(transaction, (name, order), keep)).await
            }
        }
    };
}

confirm_in!("postgres", postgres, PgConnection, "PgPool");
confirm_in!("mysql", mysql, MySqlConnection, "MySqlPool");
confirm_in!("sqlite", sqlite, SqliteConnection, "SqlitePool");
