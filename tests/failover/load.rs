//! Twenty callers that keep an engine busy, and the account of what they were told.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};

use tokio::task::JoinSet;

use crate::client::Client;
use crate::support::{PATIENCE, pause, settled, until};

const CALLERS: usize = 20;

/// In each round a caller adds a view, takes a ticket and reads. Without tickets, it flushes.
pub struct Load {
    client: Client,
    progress: Arc<Progress>,
    callers: JoinSet<Vec<i64>>,
}

#[derive(Default)]
struct Progress {
    stop: AtomicBool,
    rounds: [AtomicI64; CALLERS],
}

/// What the callers were told.
pub struct Account {
    pub rounds: i64,
    /// Sorted. There is one for each round, or none at all.
    pub tickets: Vec<i64>,
}

impl Load {
    /// Returns once every caller has done a round.
    pub async fn on(client: &Client) -> Self {
        let progress = Arc::<Progress>::default();
        let caller = |caller| call(client.clone(), caller, Arc::clone(&progress));
        let callers = (0..CALLERS).map(caller).collect();
        let mut load = Self { client: client.clone(), progress, callers };
        load.wait_for_progress().await;
        load
    }

    /// Waits until every caller has done a whole round that began after this call.
    pub async fn wait_for_progress(&mut self) {
        let rounds = || self.progress.rounds.each_ref().map(|rounds| rounds.load(SeqCst));
        let before = rounds();
        until("every caller to be answered", async || {
            assert!(self.callers.try_join_next().is_none(), "a caller has failed");
            rounds().into_iter().zip(before).all(|(now, before)| now >= before + 2)
        })
        .await;
    }

    /// Stops the callers, and flushes.
    pub async fn finish(self) -> Account {
        self.progress.stop.store(true, SeqCst);
        let mut tickets = self.callers.join_all().await.concat();
        tickets.sort_unstable();
        self.client.flush().await.unwrap();
        let rounds = self.progress.rounds.iter().map(|rounds| rounds.load(SeqCst)).sum();
        Account { rounds, tickets }
    }
}

async fn call(client: Client, caller: usize, progress: Arc<Progress>) -> Vec<i64> {
    let (rounds, mut tickets) = (&progress.rounds[caller], Vec::new());
    while !progress.stop.load(SeqCst) {
        client.counters.inc("views").unwrap();
        match client.ticket(&format!("{caller}-{}", rounds.load(SeqCst))).await {
            Some(ticket) => tickets.push(ticket),
            None => client.flush().await.unwrap(),
        }
        // Only ClickHouse has no tickets, and twenty readers would swamp its test server.
        if !tickets.is_empty() || caller < 2 {
            let key = format!("unused-{caller}");
            settled(|| client.counters.get_fresh(&key)).await.unwrap();
        }
        rounds.fetch_add(1, SeqCst);
        pause().await;
    }
    tickets
}

impl Account {
    /// Shuts the engine down. The server at `url` must then hold each add once, and the engine
    /// must have reported no loss.
    pub async fn assert_stored_exactly(&self, client: &Client, url: &str) {
        client.engine.shutdown(PATIENCE).await.unwrap();
        let tickets = self.tickets.len() as i64;
        assert!(self.tickets.iter().copied().eq(1..=tickets), "{:?}", self.tickets);
        assert_eq!(client.stored_at(url, ["views", "tickets"]).await, [self.rounds, tickets]);
        assert_eq!((client.losses(), client.engine.stats().rejects), (0, 0));
    }
}
