//! A networked store's own servers from `scripts/servers`, with a standby where it can have one.

use super::relay::Relay;
use super::servers::OwnServer;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Store {
    PostgreSQL,
    MySQL,
    Redis,
    MongoDB,
    ClickHouse,
}

impl Store {
    /// Those whose feature is on.
    pub fn enabled() -> impl Iterator<Item = Self> {
        let stores = [
            (Self::PostgreSQL, cfg!(feature = "postgres")),
            (Self::MySQL, cfg!(feature = "mysql")),
            (Self::Redis, cfg!(feature = "redis")),
            (Self::MongoDB, cfg!(feature = "mongodb")),
            (Self::ClickHouse, cfg!(feature = "clickhouse")),
        ];
        stores.into_iter().filter_map(|(store, enabled)| enabled.then_some(store))
    }

    /// The variable that holds the URL of its single server.
    pub fn variable(self) -> &'static str {
        match self {
            Self::PostgreSQL => "HOTCOUNT_TEST_POSTGRES",
            Self::MySQL => "HOTCOUNT_TEST_MYSQL",
            Self::Redis => "HOTCOUNT_TEST_REDIS",
            Self::MongoDB => "HOTCOUNT_TEST_MONGODB",
            Self::ClickHouse => "HOTCOUNT_TEST_CLICKHOUSE",
        }
    }

    pub fn has_standby(self) -> bool {
        matches!(self, Self::PostgreSQL | Self::MySQL | Self::Redis)
    }
}

/// The host and port in a URL from `scripts/servers`.
pub fn address(url: &str) -> &str {
    let rest = &url[url.find("127.0.0.1:").expect("a server on loopback")..];
    rest.split(['/', '?']).next().unwrap()
}

/// A relay before the server at `url`, and the URL that leads through it.
pub fn behind_a_relay(url: &str) -> (Relay, String) {
    let relay = Relay::to(address(url));
    let url = url.replace(address(url), &format!("127.0.0.1:{}", relay.port()));
    // Given a replica set, MongoDB's driver would learn the member's own address, and use that.
    (relay, url.replace("replicaSet=rs0", "directConnection=true"))
}

/// Stopped when dropped.
pub struct Deployment {
    store: Store,
    pub servers: OwnServer,
}

impl Deployment {
    pub fn start(store: Store) -> Self {
        let servers = OwnServer::start(match store {
            Store::PostgreSQL => "postgres_pair",
            Store::MySQL => "mysql_pair",
            Store::Redis => "redis_pair",
            Store::MongoDB => "mongodb",
            Store::ClickHouse => "clickhouse",
        });
        Self { store, servers }
    }

    pub fn primary_url(&self) -> String {
        self.url(if self.store.has_standby() { "_PRIMARY" } else { "" })
    }

    pub fn standby_url(&self) -> String {
        self.url("_STANDBY")
    }

    fn url(&self, suffix: &str) -> String {
        self.servers.variable(&format!("{}{suffix}", self.store.variable()))
    }

    /// Moves the relay's clients to the standby. A store without one turns read-only itself:
    /// MongoDB's member steps down, and ClickHouse's table gets the setting `table_readonly`.
    pub fn turn_read_only(&self, relay: &Relay) {
        if self.store.has_standby() {
            self.servers.run("catch_up");
            relay.forward_new_to(address(&self.standby_url()));
            relay.cut_open();
        } else {
            self.servers.run("read_only");
        }
    }

    /// New connections reach the primary again, while those to the standby stay open.
    pub fn turn_writable(&self, relay: &Relay) {
        if self.store.has_standby() {
            relay.forward_new_to(address(&self.primary_url()));
        } else {
            self.servers.run("writable");
        }
    }
}
