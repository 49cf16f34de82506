// Every item of the engine and the stores, with its argument and result types.

use std::borrow::Borrow;
use std::hash::Hash;
use std::time::Duration;

use super::version::prometheus_client_0_26::EngineMetrics;
use super::version::store::{self, Column, Connection, Error, ErrorKind, Key};
use super::version::{
    Engine, EngineBuilder, Rejected, ShutdownError, Stats, StoreKey, StoredCounters, StoredStock,
    Unflushed,
};

/// Holds for a future that can be spawned, and that gives a `T` or an `Error`.
fn gives<T>(_: impl Future<Output = Result<T, Error>> + Send) {}

fn stores(url: &str, prefix: &str) {
    gives::<Connection>(store::connect(url));
    let _: fn(sqlx::SqlitePool) -> Connection = store::sqlite::from_sqlx_0_9_pool;
    let _: fn(sqlx::PgPool) -> Connection = store::postgres::from_sqlx_0_9_pool;
    let _: fn(sqlx::MySqlPool) -> Connection = store::mysql::from_sqlx_0_9_pool;
    let _: fn(mongodb::Database) -> Connection = store::mongodb::from_mongodb_3_database;
    let _: fn(clickhouse::Client) -> Connection = store::clickhouse::from_clickhouse_0_15_client;
    let _ = |client: redis::Client| -> Result<Connection, Error> {
        store::redis::from_redis_1_client(client, prefix)
    };
    let _ = |client: redis::cluster::ClusterClient| -> Result<Connection, Error> {
        store::redis::from_redis_1_cluster_client(client, prefix)
    };
}

const DDL: [&str; 4] =
    [store::sqlite::DDL, store::postgres::DDL, store::mysql::DDL, store::clickhouse::DDL];

fn builder(
    store: Connection,
    span: Duration,
    on_reject: impl Fn(&Rejected) + Send + Sync + 'static,
) {
    let builder: EngineBuilder = Engine::builder(store)
        .flush_every(span)
        .max_staleness(span)
        .timeout(span)
        .keep_ledger_for(span)
        .keep_request_ids_for(span)
        .max_pending_keys(usize::MAX)
        .max_cached_keys(usize::MAX)
        .max_queued_calls(usize::MAX)
        .create_tables(true)
        .on_reject(on_reject);
    gives::<Engine>(builder.start());
}

fn engine<K: StoreKey>(engine: &Engine, name: &str, unflushed: &Unflushed) {
    let column: Column = Column::new(name, name).by(name).in_schema(name);
    gives::<StoredCounters<K>>(engine.counters::<K>(name));
    gives::<StoredCounters<K>>(engine.counters_in::<K>(name, column.clone()));
    gives::<StoredStock<K>>(engine.stock::<K>(name));
    gives::<StoredStock<K>>(engine.stock_in::<K>(name, column));
    gives::<()>(engine.flush());
    gives::<()>(engine.replay(unflushed));
    let _: &(dyn Future<Output = Result<(), ShutdownError>> + Send) =
        &engine.shutdown(Duration::MAX);
    let _: (Stats, EngineMetrics) = (engine.stats(), EngineMetrics::new(engine));
}

fn counters<K: StoreKey>(counters: &StoredCounters<K>, id: &str, key: &K::Borrowed, n: i64) {
    let _: [Result<(), Error>; 2] = [counters.inc(key), counters.add(key, n)];
    gives::<i64>(counters.get(key));
    gives::<i64>(counters.get_fresh(key));
    gives::<Vec<i64>>(counters.get_many(&[key][..]));
    gives::<Vec<(K, i64)>>(counters.top(usize::MAX));
    gives::<Vec<(K, i64)>>(counters.scan(Some(key), usize::MAX));
    gives::<i64>(counters.add_and_get(key, n));
    gives::<i64>(counters.add_once(id, key, n));
    gives::<()>(counters.set(key, n));
    gives::<bool>(counters.set_if_absent(key, n));
    gives::<Option<i64>>(counters.remove(key));
}

fn stock<K: StoreKey>(stock: &StoredStock<K>, id: &str, key: &K::Borrowed, units: u64) {
    gives::<bool>(stock.set_if_absent(key, units));
    gives::<u64>(stock.available(key));
    gives::<()>(stock.put(id, key, units));
    gives::<()>(stock.take(id, key, units));
    gives::<bool>(stock.release(id, key));
}

fn key_bounds<K: StoreKey>() {
    fn implied<K, Q>()
    where
        K: Borrow<Q> + Clone + Ord + Hash + Send + Sync + 'static,
        Q: ToOwned<Owned = K> + Hash + Eq + Sync + ?Sized,
    {
    }
    implied::<K, K::Borrowed>();
}

fn key_types(text: String, integer: i64, bytes: Vec<u8>) -> [Key; 3] {
    let _ = (counters::<String>, counters::<i64>, counters::<Vec<u8>>);
    let _: &<String as StoreKey>::Borrowed = text.as_str();
    let _: &<i64 as StoreKey>::Borrowed = &integer;
    let _: &<Vec<u8> as StoreKey>::Borrowed = bytes.as_slice();
    [Key::Text(text), Key::Integer(integer), Key::Bytes(bytes)]
}

fn reports(stats: Stats, rejected: Rejected, shutdown: &ShutdownError, bytes: &[u8]) {
    let _: [usize; 3] = [stats.pending_keys, stats.cached_keys, stats.queued_calls];
    let _: [u64; 3] = [stats.batches, stats.errors, stats.rejects];
    let _: [Option<Duration>; 3] =
        [stats.oldest_unflushed, stats.last_flush, stats.unreachable_for];
    let _: Option<Error> = stats.last_error;
    let _: (String, Key, i64, Error) =
        (rejected.name, rejected.key, rejected.delta, rejected.cause);
    let (unflushed, error): (&Unflushed, &Error) = (shutdown.unflushed(), shutdown.cause());
    let _: Option<(&str, &Key, i64)> = unflushed.adds().next();
    let _: Vec<u8> = unflushed.to_bytes();
    let _: Result<Unflushed, Error> = Unflushed::from_bytes(bytes);
    let _: (ErrorKind, bool) = (error.kind(), error.is_retryable());
}

const ERROR_KINDS: [ErrorKind; 15] = [
    ErrorKind::OutcomeUnknown,
    ErrorKind::Unavailable,
    ErrorKind::Full,
    ErrorKind::ShutDown,
    ErrorKind::Insufficient,
    ErrorKind::Overflow,
    ErrorKind::MissingRow,
    ErrorKind::IdReused,
    ErrorKind::Released,
    ErrorKind::Unstorable,
    ErrorKind::Invalid,
    ErrorKind::Mismatch,
    ErrorKind::NewerFormat,
    ErrorKind::WentBackInTime,
    ErrorKind::Unsupported,
];
