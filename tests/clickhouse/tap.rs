//! Records what a store sends, so that a test can send it again, late or cut short.

use std::sync::{Arc, Mutex};

use hotcount::store::{self, Connection};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::relay::Relay;
use crate::support::Database;

pub struct Tap {
    pub connection: Connection,
    sent: Arc<Mutex<String>>,
    _relay: Relay,
}

impl Tap {
    /// The store must send one request at a time.
    pub async fn before(database: &Database) -> Self {
        let sent = Arc::<Mutex<String>>::default();
        let record = Arc::clone(&sent);
        let relay = Relay::cutting(&database.address, move |request, _| {
            record.lock().unwrap().push_str(str::from_utf8(request).unwrap());
            false
        });
        let url = format!("clickhouse://127.0.0.1:{}/{}", relay.port(), database.name);
        Self { connection: store::connect(&url).await.unwrap(), sent, _relay: relay }
    }

    /// The HTTP request that inserted the first batch.
    pub fn first_batch(&self) -> String {
        let sent = self.sent.lock().unwrap();
        let request = sent.split("POST ").find(|request| request.contains("ARRAY JOIN"));
        format!("POST {}", request.unwrap())
    }
}

/// Sends this much and no more, and tells whether the server answered with success.
pub async fn resend(database: &Database, request: &str) -> bool {
    let (mut server, mut reply) =
        (TcpStream::connect(&database.address).await.unwrap(), Vec::new());
    server.write_all(request.as_bytes()).await.unwrap();
    server.shutdown().await.unwrap();
    server.read_to_end(&mut reply).await.unwrap();
    reply.starts_with(b"HTTP/1.1 200")
}
