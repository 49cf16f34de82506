//! A schema of the benchmark's own on the given server, and ways to reach it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hotcount::store::postgres::from_sqlx_0_9_pool;
use hotcount::{Engine, EngineBuilder};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;

pub struct Server {
    pub runtime: Runtime,
    options: PgConnectOptions,
    schema: String,
}

impl Server {
    pub fn new(url: &str) -> Result<Self, Box<dyn std::error::Error>> {
        let schema = format!("hotcount_bench_{:08x}", rand::random::<u32>());
        let options = url.parse::<PgConnectOptions>()?.options([("search_path", &schema)]);
        let runtime = Runtime::new()?;
        runtime.block_on(async {
            let mut connection = PgConnection::connect_with(&options).await?;
            sqlx::raw_sql(AssertSqlSafe(format!("CREATE SCHEMA {schema}")))
                .execute(&mut connection)
                .await
        })?;
        Ok(Self { runtime, options, schema })
    }

    pub async fn connect(&self) -> PgConnection {
        PgConnection::connect_with(&self.options).await.expect("a connection")
    }

    pub async fn execute(&self, sql: &str) {
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut self.connect().await).await.expect(sql);
    }

    pub async fn number(&self, sql: &'static str) -> i64 {
        sqlx::query_scalar(sql).fetch_one(&mut self.connect().await).await.expect(sql)
    }

    pub fn describe(&self) -> String {
        let sql = "SELECT format('PostgreSQL %s with fsync %s and synchronous_commit %s', \
                   split_part(current_setting('server_version'), ' ', 1), current_setting('fsync'), \
                   current_setting('synchronous_commit'))";
        self.runtime.block_on(async {
            sqlx::query_scalar(sql).fetch_one(&mut self.connect().await).await.expect(sql)
        })
    }

    /// An engine with connections of its own, as a replica has.
    pub fn builder(&self) -> EngineBuilder {
        self.builder_for(self.options.clone())
    }

    fn builder_for(&self, options: PgConnectOptions) -> EngineBuilder {
        let _runtime = self.runtime.enter();
        let pool = PgPoolOptions::new().test_before_acquire(false).connect_lazy_with(options);
        Engine::builder(from_sqlx_0_9_pool(pool))
    }

    /// An engine behind a loopback relay, which cuts it off while the flag is set.
    pub async fn builder_with_switch(&self) -> (EngineBuilder, Arc<AtomicBool>) {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let port = listener.local_addr().expect("an address").port();
        let (down, server) = (
            Arc::new(AtomicBool::new(false)),
            (self.options.get_host().to_owned(), self.options.get_port()),
        );
        let switch = Arc::clone(&down);
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, server.clone(), Arc::clone(&down)));
            }
        });
        (self.builder_for(self.options.clone().host("127.0.0.1").port(port)), switch)
    }
}

async fn relay(
    mut client: TcpStream,
    server: (String, u16),
    down: Arc<AtomicBool>,
) -> std::io::Result<()> {
    let cut = async {
        while !down.load(Relaxed) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    let copy = async {
        let mut server = TcpStream::connect(server).await?;
        client.set_nodelay(true).and(server.set_nodelay(true))?;
        tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
    };
    tokio::select! { biased; () = cut => Ok(()), result = copy => result }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.runtime.block_on(self.execute(&format!("DROP SCHEMA {} CASCADE", self.schema)));
    }
}
