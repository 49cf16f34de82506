//! One multiplexed connection to a server or a Cluster, replaced when it breaks or falls silent.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::cluster::{ClusterClient, ClusterConfig};
use redis::cluster_async::ClusterConnection;
use redis::{AsyncConnectionConfig, Cmd, ConnectionAddr, FromRedisValue, RedisResult, Value};
use tokio::time::Instant;

use super::failure::{Failure, damaged, not_connected};
use super::layout::PARTS;
use super::script::Invocation;
use crate::store::Error;

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// How long a part may owe a reply before its next request tries a new connection. Requests
/// themselves wait as long as the engine lets them.
const SILENCE: Duration = Duration::from_secs(5);

/// Far past any script. It ends the Cluster client's own requests to a node that has vanished.
const CLUSTER_RESPONSE_TIMEOUT: Duration = Duration::from_secs(60);

/// Without a default, rustls panics in a build that has two providers.
#[allow(deprecated, reason = "ring is the provider that the other drivers use")]
pub fn ensure_tls_provider() {
    // An error means that there is one already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

pub async fn connect_single(client: &redis::Client) -> Result<MultiplexedConnection, Error> {
    if matches!(client.get_connection_info().addr(), ConnectionAddr::TcpTls { .. }) {
        ensure_tls_provider();
    }
    let config = AsyncConnectionConfig::new()
        .set_connection_timeout(Some(CONNECT_TIMEOUT))
        .set_response_timeout(None);
    let connection = client.get_multiplexed_async_connection_with_config(&config).await;
    connection.map_err(|error| not_connected(&error))
}

pub enum Client {
    Single(Box<redis::Client>),
    Cluster(Box<ClusterClient>),
}

impl Client {
    async fn connect(&self) -> Result<Channel, Error> {
        match self {
            Self::Single(client) => connect_single(client).await.map(Channel::Single),
            Self::Cluster(client) => {
                let config = ClusterConfig::new()
                    .set_connection_timeout(CONNECT_TIMEOUT)
                    .set_response_timeout(CLUSTER_RESPONSE_TIMEOUT);
                let connection = client.get_async_connection_with_config(config).await;
                connection.map(Channel::Cluster).map_err(|error| not_connected(&error))
            }
        }
    }
}

enum Channel {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
}

struct Session {
    channel: Channel,
    /// For each part, since when it has been asked and has not answered.
    owed_since: Mutex<[Option<Instant>; PARTS]>,
}

impl Session {
    async fn send(&self, command: &Cmd) -> RedisResult<Value> {
        match &self.channel {
            Channel::Single(connection) => command.query_async(&mut connection.clone()).await,
            Channel::Cluster(connection) => command.query_async(&mut connection.clone()).await,
        }
    }

    async fn run(&self, invocation: &Invocation) -> RedisResult<Value> {
        self.owed_since.lock()[invocation.part].get_or_insert_with(Instant::now);
        let mut reply = self.send(&invocation.by_hash).await;
        if reply.as_ref().is_err_and(|error| error.code() == Some("NOSCRIPT")) {
            reply = self.send(&invocation.with_source()).await;
        }
        if reply.as_ref().err().is_none_or(|error| error.code().is_some()) {
            self.owed_since.lock()[invocation.part] = None;
        }
        reply
    }

    fn is_silent(&self, part: usize) -> bool {
        self.owed_since.lock()[part].is_some_and(|since| since.elapsed() > SILENCE)
    }
}

pub struct Link {
    client: Client,
    session: Mutex<Option<Arc<Session>>>,
    /// Held while connecting. It keeps the last failure for those who waited meanwhile.
    connecting: tokio::sync::Mutex<Option<(Instant, Error)>>,
}

impl Link {
    pub fn new(client: Client) -> Self {
        Self { client, session: Mutex::default(), connecting: tokio::sync::Mutex::default() }
    }

    /// If so, the driver sends requests again by itself.
    pub fn is_cluster(&self) -> bool {
        matches!(self.client, Client::Cluster(_))
    }

    async fn session(&self, part: usize) -> Result<Arc<Session>, Error> {
        let usable = || self.session.lock().clone().filter(|session| !session.is_silent(part));
        if let Some(session) = usable() {
            return Ok(session);
        }
        let asked = Instant::now();
        let mut failed = self.connecting.lock().await;
        if let Some(session) = usable() {
            return Ok(session);
        }
        if let Some((_, error)) = failed.as_ref().filter(|(when, _)| *when > asked) {
            return Err(error.clone());
        }
        // The old connection gets another turn if this fails or is dropped: it may know nodes of a
        // Cluster that outlive the seeds.
        if let Some(old) = &*self.session.lock() {
            *old.owed_since.lock() = [None; PARTS];
        }
        let channel = self.client.connect().await;
        let channel = channel.inspect_err(|e| *failed = Some((Instant::now(), e.clone())))?;
        let session = Arc::new(Session { channel, owed_since: Mutex::default() });
        *self.session.lock() = Some(Arc::clone(&session));
        Ok(session)
    }

    /// Runs a script, and tells whether a failure may have come after it ran.
    pub async fn attempt<T: FromRedisValue>(&self, invocation: &Invocation) -> Result<T, Failure> {
        let session = self.session(invocation.part).await.map_err(Failure::unsent)?;
        let reply = session.run(invocation).await.map_err(|error| {
            // A Cluster's connection mends itself.
            if self.is_cluster() {
                return Failure::on_cluster(&error);
            }
            // After a failover, a new connection to the same address may reach the new primary.
            if matches!(error.code(), None | Some("READONLY" | "NOAUTH")) {
                self.session.lock().take_if(|current| Arc::ptr_eq(current, &session));
            }
            Failure::on_single_server(&error)
        })?;
        T::from_redis_value(reply)
            .map_err(|_| Failure { error: damaged("entry"), may_have_run: true })
    }

    /// Runs a script, with a second try in case the server had closed an idle connection.
    pub async fn run<T: FromRedisValue>(&self, invocation: Invocation) -> Result<T, Error> {
        match self.attempt(&invocation).await {
            Err(failure) if failure.may_have_run && !self.is_cluster() => {}
            reply => return reply.map_err(|failure| failure.error),
        }
        self.attempt(&invocation).await.map_err(|failure| failure.error)
    }
}
