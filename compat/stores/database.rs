//! A fresh database on each store. It is left to go with the throw-away server.

use sqlx::{AssertSqlSafe, Connection, MySqlConnection, PgConnection, SqliteConnection};
use tempfile::TempDir;

use crate::Outcome;

const USER_TABLE: &str = "CREATE TABLE posts (id integer PRIMARY KEY, likes bigint, seats bigint);
    INSERT INTO posts VALUES (1, 100, 10)";

pub struct Database {
    pub url: String,
    /// Whether the store takes acknowledged calls and stock.
    pub has_calls: bool,
    /// Whether it has the user's table `posts`.
    pub has_columns: bool,
    _dir: Option<TempDir>,
}

fn server(store: &str) -> Outcome<String> {
    let name = format!("HOTCOUNT_TEST_{store}");
    Ok(std::env::var(&name)
        .map_err(|_| format!("set {name}; `scripts/servers start` prints it"))?)
}

fn fresh_name() -> String {
    format!("compat_{:016x}", rand::random::<u64>())
}

macro_rules! execute {
    ($connection:ty, $url:expr, $sql:expr) => {{
        let mut connection = <$connection>::connect($url).await?;
        sqlx::raw_sql(AssertSqlSafe($sql)).execute(&mut connection).await?;
        connection.close().await?;
    }};
}

impl Database {
    fn at(url: String) -> Self {
        Self { url, has_calls: true, has_columns: false, _dir: None }
    }

    pub async fn sqlite() -> Outcome<Self> {
        let dir = tempfile::tempdir()?;
        let url = format!("sqlite://{}/counts.db", dir.path().display());
        execute!(SqliteConnection, &format!("{url}?mode=rwc"), USER_TABLE);
        Ok(Self { has_columns: true, _dir: Some(dir), ..Self::at(url) })
    }

    pub async fn postgres() -> Outcome<Self> {
        let (server, name) = (server("POSTGRES")?, fresh_name());
        execute!(PgConnection, &server, format!("CREATE DATABASE {name}"));
        let url = server.replace("/hotcount?", &format!("/{name}?"));
        execute!(PgConnection, &url, USER_TABLE);
        Ok(Self { has_columns: true, ..Self::at(url) })
    }

    pub async fn mysql() -> Outcome<Self> {
        let (server, name) = (server("MYSQL")?, fresh_name());
        execute!(MySqlConnection, &server, format!("CREATE DATABASE {name}"));
        let url = server.replace("/hotcount?", &format!("/{name}?"));
        execute!(MySqlConnection, &url, USER_TABLE);
        Ok(Self { has_columns: true, ..Self::at(url) })
    }

    pub async fn redis() -> Outcome<Self> {
        Ok(Self::at(format!("{}?prefix={}", server("REDIS")?, fresh_name())))
    }

    pub async fn mongodb() -> Outcome<Self> {
        Ok(Self::at(server("MONGODB")?.replace("/hotcount?", &format!("/{}?", fresh_name()))))
    }

    pub async fn clickhouse() -> Outcome<Self> {
        let (server, name) = (server("CLICKHOUSE")?.replace("/hotcount", ""), fresh_name());
        let client = clickhouse::Client::default().with_url(server.replace("clickhouse:", "http:"));
        client.query(&format!("CREATE DATABASE {name}")).execute().await?;
        Ok(Self { has_calls: false, ..Self::at(format!("{server}/{name}")) })
    }
}
