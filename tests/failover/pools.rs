//! The ways to connect: by URL, or with the user's own sqlx pool.

use hotcount::store::{self, Connection};

use crate::deployment::Store;
use crate::support::settled;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pool {
    FromUrl,
    /// The user's, with sqlx's default options.
    Own,
    /// The user's, with `test_before_acquire(false)`.
    OwnUntested,
}

impl Pool {
    pub fn all_for(store: Store) -> &'static [Self] {
        match store {
            Store::PostgreSQL | Store::MySQL => &[Self::FromUrl, Self::Own, Self::OwnUntested],
            _ => &[Self::FromUrl],
        }
    }

    pub async fn connect(self, store: Store, url: &str) -> (Connection, OwnPool) {
        match (self, store) {
            (Self::FromUrl, _) => (settled(|| store::connect(url)).await.unwrap(), OwnPool::None),
            #[cfg(feature = "postgres")]
            (_, Store::PostgreSQL) => {
                let pool = self.own(url);
                (store::postgres::from_sqlx_0_9_pool(pool.clone()), OwnPool::Postgres(pool))
            }
            #[cfg(feature = "mysql")]
            (_, Store::MySQL) => {
                let pool = self.own(url);
                (store::mysql::from_sqlx_0_9_pool(pool.clone()), OwnPool::MySql(pool))
            }
            _ => panic!("{store:?} takes no sqlx pool"),
        }
    }

    #[cfg(any(feature = "postgres", feature = "mysql"))]
    fn own<DB: sqlx::Database>(self, url: &str) -> sqlx::Pool<DB> {
        let options = sqlx::pool::PoolOptions::new().test_before_acquire(self == Self::Own);
        options.connect_lazy(url).unwrap()
    }
}

/// The user's handle to the pool that an engine was given.
pub enum OwnPool {
    None,
    #[cfg(feature = "postgres")]
    Postgres(sqlx::PgPool),
    #[cfg(feature = "mysql")]
    MySql(sqlx::MySqlPool),
}

impl OwnPool {
    /// Borrows as many connections at once as the pool may hold, and uses each.
    pub async fn assert_every_slot_works(&self) {
        match self {
            Self::None => {}
            #[cfg(feature = "postgres")]
            Self::Postgres(pool) => use_every_slot(pool).await,
            #[cfg(feature = "mysql")]
            Self::MySql(pool) => use_every_slot(pool).await,
        }
    }
}

#[cfg(any(feature = "postgres", feature = "mysql"))]
async fn use_every_slot<DB: sqlx::Database>(pool: &sqlx::Pool<DB>) {
    use sqlx::Connection;

    let mut held = Vec::new();
    for slot in 0..pool.options().get_max_connections() {
        let mut connection = pool.acquire().await.unwrap_or_else(|e| panic!("slot {slot}: {e}"));
        let ping = tokio::time::timeout(crate::support::PATIENCE, connection.ping());
        ping.await.expect("a connection that answers").unwrap();
        held.push(connection);
    }
}
