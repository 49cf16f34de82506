//! Counting in plain SQL: prepared statements on connections that each serve one caller.

use std::time::{Duration, Instant};

use rand::RngExt;
use rand::rngs::SmallRng;
use rand_distr::Zipf;
use sqlx::{Connection, PgConnection, query, query_scalar};
use tokio::task::JoinSet;

use super::server::Server;
use crate::database::engine::unique;

const STOCK: i64 = 1 << 40;

/// The items that carts have beside the hot one, which is 0.
pub const CART_ITEMS: i64 = 1000;

/// Three items in order: the hot one, and one from each half of the others.
pub fn cart(random: &mut impl RngExt) -> [i64; 3] {
    [
        0,
        random.random_range(1..=CART_ITEMS / 2),
        random.random_range(CART_ITEMS / 2 + 1..=CART_ITEMS),
    ]
}

#[derive(Clone, Copy, PartialEq)]
pub enum Plain {
    ReadThenWrite,
    OneRow,
    Returning,
    ShardRows(u32),
    /// One upsert a count, on Zipf over this many keys.
    Upsert(u64),
    /// A conditional update and an order row, in one transaction.
    Take,
    /// A transaction that stores a hold and takes its cart, and then a statement that confirms it.
    Checkout,
}

pub struct Run {
    pub stored_a_second: f64,
    pub lost_percent: f64,
}

impl Plain {
    pub async fn once(
        self,
        connection: &mut PgConnection,
        random: &mut SmallRng,
    ) -> sqlx::Result<()> {
        const INCREMENT: &str = "UPDATE plain SET n = n + 1 WHERE id = $1";
        match self {
            Self::ReadThenWrite => {
                let n: i64 = query_scalar("SELECT n FROM plain WHERE id = 0")
                    .fetch_one(&mut *connection)
                    .await?;
                query("UPDATE plain SET n = $1 WHERE id = 0")
                    .bind(n + 1)
                    .execute(connection)
                    .await?;
            }
            Self::OneRow => _ = query(INCREMENT).bind(0_i64).execute(connection).await?,
            Self::Returning => {
                _ = query("UPDATE plain SET n = n + 1 WHERE id = 0 RETURNING n")
                    .fetch_one(connection)
                    .await?
            }
            Self::ShardRows(rows) => {
                _ = query(INCREMENT)
                    .bind(i64::from(random.random_range(0..rows)))
                    .execute(connection)
                    .await?
            }
            Self::Upsert(keys) => {
                let key = random.sample(Zipf::new(keys as f64, 0.99).expect("a valid distribution"))
                    as i64;
                let sql = "INSERT INTO plain VALUES ($1, 1) ON CONFLICT (id) DO UPDATE SET n = plain.n + 1";
                query(sql).bind(key).execute(connection).await?;
            }
            Self::Take => {
                let mut order = connection.begin().await?;
                // The order row goes first, so that the hot row is locked for the shortest time.
                query("INSERT INTO orders VALUES ($1, 1)")
                    .bind(format!("order-{}", unique()))
                    .execute(&mut *order)
                    .await?;
                let taken = query("UPDATE shelf SET n = n - 1 WHERE id = 0 AND n >= 1")
                    .execute(&mut *order)
                    .await?;
                assert_eq!(taken.rows_affected(), 1);
                order.commit().await?;
            }
            Self::Checkout => {
                // One statement, so that the hot row is locked for no round trip.
                const HOLD: &str = "WITH locked AS MATERIALIZED ( \
                      SELECT id FROM shelf WHERE id = ANY ($2) AND n >= 1 ORDER BY id FOR UPDATE), \
                    taken AS (UPDATE shelf SET n = n - 1 \
                      WHERE id = ANY ($2) AND (SELECT count(*) FROM locked) = 3 RETURNING id) \
                    INSERT INTO holds SELECT $1, $2, now() + interval '1 hour' \
                    WHERE (SELECT count(*) FROM taken) = 3";
                const CONFIRM: &str =
                    "UPDATE holds SET until = NULL WHERE id = $1 AND until > now()";
                let order = format!("order-{}", unique());
                query(HOLD).bind(&order).bind(cart(random)).execute(&mut *connection).await?;
                assert_eq!(
                    query(CONFIRM).bind(&order).execute(connection).await?.rows_affected(),
                    1
                );
            }
        }
        Ok(())
    }

    pub async fn reset(server: &Server) {
        let sql = format!(
            "DROP TABLE IF EXISTS plain, shelf, orders, holds;
             CREATE TABLE plain (id bigint PRIMARY KEY, n bigint NOT NULL);
             CREATE TABLE shelf (LIKE plain INCLUDING ALL);
             CREATE TABLE orders (id text PRIMARY KEY, units bigint NOT NULL);
             CREATE TABLE holds (id text PRIMARY KEY, items bigint[] NOT NULL, until timestamptz);
             CREATE INDEX ON holds (until) WHERE until IS NOT NULL;
             INSERT INTO plain SELECT id, 0 FROM generate_series(0, 31) id;
             INSERT INTO shelf SELECT id, {STOCK} FROM generate_series(0, {CART_ITEMS}) id;"
        );
        server.execute(&sql).await;
    }

    /// Checks the stored total against the calls made, and returns it.
    pub async fn stored(self, server: &Server, calls: i64) -> i64 {
        let stored = match self {
            Self::Take | Self::Checkout => {
                STOCK - server.number("SELECT n FROM shelf WHERE id = 0").await
            }
            _ => server.number("SELECT SUM(n)::bigint FROM plain").await,
        };
        assert!(
            stored == calls || self == Self::ReadThenWrite && stored < calls,
            "{stored} of {calls} stored"
        );
        stored
    }

    pub async fn run(self, server: &Server, connections: usize, time: Duration) -> Run {
        Self::reset(server).await;
        let mut open = Vec::new();
        for _ in 0..connections {
            open.push(server.connect().await);
        }
        let start = Instant::now();
        let caller = |mut connection: PgConnection| async move {
            let (mut random, mut calls) = (rand::SeedableRng::seed_from_u64(unique()), 0);
            while calls == 0 || start.elapsed() < time {
                self.once(&mut connection, &mut random).await.expect("a plain statement");
                calls += 1;
            }
            calls
        };
        let calls: i64 =
            open.into_iter().map(caller).collect::<JoinSet<i64>>().join_all().await.iter().sum();
        let seconds = start.elapsed().as_secs_f64();
        let stored = self.stored(server, calls).await as f64;
        Run {
            stored_a_second: stored / seconds,
            lost_percent: 100.0 * (1.0 - stored / calls as f64),
        }
    }

    /// The count of connections at which short trials stored the most.
    pub async fn best_connections(
        self,
        server: &Server,
        counts: &[usize],
        trial: Duration,
    ) -> usize {
        let mut best = (0.0, 1);
        for &connections in counts {
            let rate = self.run(server, connections, trial).await.stored_a_second;
            if rate > best.0 {
                best = (rate, connections);
            }
        }
        best.1
    }
}
