//! A loopback proxy for PostgreSQL that hangs up in place of some replies.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use sqlx::postgres::PgConnectOptions;
use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};

use crate::process::wait_for;

/// The message by which the server says that it has committed.
const COMMITTED: &[u8] = b"C\0\0\0\x0bCOMMIT\0";

/// Its connections end when it is dropped.
pub struct Proxy {
    pub url: String,
    cuts: Arc<Cuts>,
    _runtime: Runtime,
}

#[derive(Default)]
struct Cuts {
    armed: AtomicBool,
    commits: Share,
    others: Share,
}

#[derive(Default)]
struct Share {
    seen: AtomicUsize,
    cut: AtomicUsize,
}

impl Cuts {
    fn strikes(&self, reply: &[u8]) -> bool {
        let commit = reply.windows(COMMITTED.len()).any(|bytes| bytes == COMMITTED);
        // Rare enough that a new connection often lives to commit.
        let (share, one_in) = if commit { (&self.commits, 3) } else { (&self.others, 23) };
        let strikes = self.armed.load(SeqCst) && share.seen.fetch_add(1, SeqCst) % one_in == 0;
        share.cut.fetch_add(strikes.into(), SeqCst);
        strikes
    }
}

impl Proxy {
    /// `url` must have a query already.
    pub fn before(url: &str) -> Self {
        let options: PgConnectOptions = url.parse().unwrap();
        let upstream = (options.get_host().to_owned(), options.get_port());
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let port = listener.local_addr().unwrap().port();
        let cuts = Arc::<Cuts>::default();
        let shared = Arc::clone(&cuts);
        runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, upstream.clone(), Arc::clone(&shared)));
            }
        });
        // Without TLS, so that the replies can be read.
        let url = format!("{url}&host=127.0.0.1&port={port}&sslmode=disable");
        Self { url, cuts, _runtime: runtime }
    }

    /// Cuts at least this many replies to COMMIT and as many others, and then no more.
    pub fn cut(&self, replies: usize) {
        let Cuts { armed, commits, others } = &*self.cuts;
        armed.store(true, SeqCst);
        let enough = |share: &Share| share.cut.load(SeqCst) >= replies;
        wait_for("replies to cut", || (enough(commits) && enough(others)).then_some(()));
        armed.store(false, SeqCst);
    }
}

async fn relay(mut client: TcpStream, upstream: (String, u16), cuts: Arc<Cuts>) -> io::Result<()> {
    let mut server = TcpStream::connect(upstream).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut from_client, mut to_client) = client.split();
    let (mut from_server, mut to_server) = server.split();
    let replies = async {
        let mut buffer = vec![0; 1 << 16];
        loop {
            let length = from_server.read(&mut buffer).await?;
            if length == 0 || cuts.strikes(&buffer[..length]) {
                return Ok(());
            }
            to_client.write_all(&buffer[..length]).await?;
        }
    };
    tokio::select! {
        ended = replies => ended,
        ended = io::copy(&mut from_client, &mut to_server) => ended.map(drop),
    }
}
