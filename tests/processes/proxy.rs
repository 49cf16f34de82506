//! A loopback proxy that hangs up in place of some replies.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};

use crate::process::wait_for;

/// Tells whether a reply confirms a commit. It is given what the client has sent since the
/// previous reply, and then the reply.
pub type IsCommit = fn(&[u8], &[u8]) -> bool;

pub fn contains(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

/// Its connections end when it is dropped.
pub struct Proxy {
    pub port: u16,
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
    fn strikes(&self, commit: bool) -> bool {
        // Rare enough that a new connection often lives to commit.
        let (share, one_in) = if commit { (&self.commits, 3) } else { (&self.others, 23) };
        let strikes = self.armed.load(SeqCst) && share.seen.fetch_add(1, SeqCst) % one_in == 0;
        share.cut.fetch_add(strikes.into(), SeqCst);
        strikes
    }
}

impl Proxy {
    /// `upstream` is a port on loopback. Clients must not use TLS, so that replies can be read.
    pub fn before(upstream: u16, is_commit: IsCommit) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let port = listener.local_addr().unwrap().port();
        let cuts = Arc::<Cuts>::default();
        let shared = Arc::clone(&cuts);
        runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, upstream, is_commit, Arc::clone(&shared)));
            }
        });
        Self { port, cuts, _runtime: runtime }
    }

    /// Cuts at least this many replies to commits and as many others, and then no more.
    pub fn cut(&self, replies: usize) {
        let Cuts { armed, commits, others } = &*self.cuts;
        armed.store(true, SeqCst);
        let enough = |share: &Share| share.cut.load(SeqCst) >= replies;
        wait_for("replies to cut", || (enough(commits) && enough(others)).then_some(()));
        armed.store(false, SeqCst);
    }
}

async fn relay(
    mut client: TcpStream,
    upstream: u16,
    is_commit: IsCommit,
    cuts: Arc<Cuts>,
) -> io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", upstream)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut from_client, mut to_client) = client.split();
    let (mut from_server, mut to_server) = server.split();
    let asked = Mutex::new(Vec::new());
    let requests = async {
        let mut buffer = vec![0; 1 << 16];
        loop {
            let length = from_client.read(&mut buffer).await?;
            if length == 0 {
                return Ok(());
            }
            asked.lock().unwrap().extend(&buffer[..length]);
            to_server.write_all(&buffer[..length]).await?;
        }
    };
    let replies = async {
        let mut buffer = vec![0; 1 << 16];
        loop {
            let length = from_server.read(&mut buffer).await?;
            let request = std::mem::take(&mut *asked.lock().unwrap());
            if length == 0 || cuts.strikes(is_commit(&request, &buffer[..length])) {
                return Ok(());
            }
            to_client.write_all(&buffer[..length]).await?;
        }
    };
    tokio::select! {
        ended = replies => ended,
        ended = requests => ended,
    }
}
