//! Connections that lose a reply, or fall silent.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use hotcount::Engine;
use hotcount::store::redis::from_redis_1_cluster_client;
use hotcount::store::{ErrorKind, connect};
use redis::cluster::{ClusterClient, NodeAddress};
use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::common::errors::kind;
use crate::common::time::{HOUR, builder, until};
use crate::support::{A, B, C, CLUSTER, Place, REDIS, opened};

#[derive(Clone, Copy)]
enum Then {
    HangUp,
    FallSilent,
}

/// Stands before one node, and swallows as many of its receipts as `to_lose` says.
struct Relay {
    upstream: u16,
    port: u16,
    to_lose: AtomicUsize,
    then: Then,
}

impl Relay {
    async fn before(node: &str, then: Then) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let upstream = node.rsplit(':').next().unwrap().parse().unwrap();
        let port = listener.local_addr().unwrap().port();
        let relay = Arc::new(Self { upstream, port, to_lose: AtomicUsize::new(0), then });
        let serving = Arc::clone(&relay);
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(Arc::clone(&serving).serve(client));
            }
        });
        relay
    }

    fn loses(&self, reply: &[u8]) -> bool {
        reply.windows(7).any(|word| word == b"receipt")
            && self.to_lose.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok()
    }

    async fn serve(self: Arc<Self>, mut client: TcpStream) -> io::Result<()> {
        let mut server = TcpStream::connect(("127.0.0.1", self.upstream)).await?;
        let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
            (client.split(), server.split());
        let replies = async {
            let mut buffer = vec![0; 1 << 16];
            loop {
                let length = from_server.read(&mut buffer).await?;
                match (length == 0 || self.loses(&buffer[..length]), self.then) {
                    (false, _) => to_client.write_all(&buffer[..length]).await?,
                    (true, Then::HangUp) => return Ok(()),
                    (true, Then::FallSilent) => std::future::pending().await,
                }
            }
        };
        tokio::select! {
            ended = replies => ended,
            ended = io::copy(&mut from_client, &mut to_server) => ended.map(drop),
        }
    }
}

/// With no retries the engine sends the batch again, and otherwise the driver sends its share.
#[tokio::test]
#[ignore = "needs a Redis Cluster"]
async fn one_nodes_lost_replies_double_nothing() {
    for retries in [0, 16] {
        let place = Place::shared(CLUSTER);
        let relay = Relay::before(&place.nodes[1], Then::HangUp).await;
        let [node, detour] = [relay.upstream, relay.port].map(|p| NodeAddress::new("127.0.0.1", p));
        let client = ClusterClient::builder([&*place.nodes[0]])
            .node_address_map(HashMap::from([(node, detour)]))
            .retries(retries)
            .min_retry_wait(1)
            .max_retry_wait(20);
        let store = from_redis_1_cluster_client(client.build().unwrap(), &place.prefix).unwrap();
        let builder = builder(store);
        let (engine, counters) = opened(builder).await;
        for round in 1..=5 {
            relay.to_lose.store(1, SeqCst);
            [A, B, C].iter().for_each(|(key, _)| counters.inc(key).unwrap());
            engine.flush().await.unwrap();
            assert_eq!(relay.to_lose.swap(1, SeqCst), 0);
            let (a, b) = tokio::join!(counters.add_and_get(A.0, 1), counters.add_and_get(B.0, 1));
            assert_eq!((a.unwrap(), b.unwrap()), (2 * round, 2 * round));
            assert_eq!(relay.to_lose.load(SeqCst), 0);
        }
        assert_eq!([A, B, C].map(|key| place.stored(key).unwrap()), [10, 10, 5]);
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_silent_connection_is_replaced() {
    let place = Place::shared(REDIS);
    let relay = Relay::before(&place.nodes[0], Then::FallSilent).await;
    let url = format!("redis://127.0.0.1:{}?prefix={}", relay.port, place.prefix);
    let builder = Engine::builder(connect(&url).await.unwrap()).no_journal().flush_every(HOUR);
    let (engine, counters) = opened(builder.timeout(Duration::from_secs(3))).await;
    relay.to_lose.store(1, SeqCst);
    counters.add(A.0, 5).unwrap();
    assert_eq!(kind(engine.flush().await), Err(ErrorKind::OutcomeUnknown));
    until("a new connection", async || engine.flush().await.is_ok()).await;
    assert_eq!(place.stored(A), Some(5));
}
