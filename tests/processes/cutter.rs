//! Picks the replies in whose place a relay hangs up: some that confirm a commit, and some others.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use crate::process::wait_for;
use crate::relay::Relay;

/// Tells whether a reply confirms a commit. It is given what the client has sent since the
/// previous reply, and then the reply.
pub type IsCommit = fn(&[u8], &[u8]) -> bool;

pub fn contains(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

/// Its connections end when it is dropped.
pub struct Cutter {
    pub port: u16,
    cuts: Arc<Cuts>,
    _relay: Relay,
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

impl Cutter {
    /// `upstream` is a port on loopback. Clients must not use TLS, so that replies can be read.
    pub fn before(upstream: u16, is_commit: IsCommit) -> Self {
        let cuts = Arc::<Cuts>::default();
        let shared = Arc::clone(&cuts);
        let relay = Relay::cutting(&format!("127.0.0.1:{upstream}"), move |request, reply| {
            shared.strikes(is_commit(request, reply))
        });
        Self { port: relay.port(), cuts, _relay: relay }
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
