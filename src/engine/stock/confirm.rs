//! Confirms a hold inside the user's own SQL transaction.
//!
//! These functions take a `StoredStock`, so they are defined here, and exported from each store's module.

macro_rules! confirm_in {
    ($feature:literal, $store:ident, $connection:ident, $pool:literal) => {
        #[cfg(feature = $feature)]
        pub(crate) mod $store {
            use crate::engine::key::{StoreKey, checked_id};
            use crate::engine::stock::{StoredStock, hold_refusal};
            use crate::stores::Error;
            use crate::stores::contract::Answer;
            use crate::stores::$store::holds::confirm;

            /// Confirms a hold within your own transaction, so that your order and the sale of its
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
                checked_id("order id", order)?;
                let (name, keep) = stock.name_and_keep();
                match confirm(transaction, name, order, keep).await? {
                    Answer::Refused(refusal) => Err(hold_refusal(refusal.error())),
                    _ => Ok(()),
                }
            }
        }
    };
}

confirm_in!("postgres", postgres, PgConnection, "PgPool");
confirm_in!("mysql", mysql, MySqlConnection, "MySqlPool");
confirm_in!("sqlite", sqlite, SqliteConnection, "SqlitePool");
