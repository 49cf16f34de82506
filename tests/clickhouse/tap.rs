//! Records what a store sends, so that a test can send it again, late or cut short.

use std::sync::{Arc, Mutex};

use hotcount::store::{self, Connection};
use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::support::Database;

pub struct Tap {
    pub connection: Connection,
    sent: Arc<Mutex<String>>,
}

impl Tap {
    /// The store must send one request at a time.
    pub async fn before(database: &Database) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("clickhouse://{}/{}", listener.local_addr().unwrap(), database.name);
        let (sent, upstream) = (Arc::<Mutex<String>>::default(), database.address.clone());
        let record = Arc::clone(&sent);
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, upstream.clone(), Arc::clone(&record)));
            }
        });
        Self { connection: store::connect(&url).await.unwrap(), sent }
    }

    /// The HTTP request that inserted the first batch.
    pub fn first_batch(&self) -> String {
        let sent = self.sent.lock().unwrap();
        let request = sent.split("POST ").find(|request| request.contains("ARRAY JOIN"));
        format!("POST {}", request.unwrap())
    }
}

async fn relay(
    mut client: TcpStream,
    upstream: String,
    sent: Arc<Mutex<String>>,
) -> io::Result<()> {
    let mut server = TcpStream::connect(upstream).await?;
    let (mut from_client, mut to_client) = client.split();
    let (mut from_server, mut to_server) = server.split();
    let requests = async {
        let mut buffer = vec![0; 1 << 16];
        while let length @ 1.. = from_client.read(&mut buffer).await? {
            sent.lock().unwrap().push_str(str::from_utf8(&buffer[..length]).unwrap());
            to_server.write_all(&buffer[..length]).await?;
        }
        Ok(())
    };
    tokio::select! {
        ended = io::copy(&mut from_server, &mut to_client) => ended.map(drop),
        ended = requests => ended,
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
