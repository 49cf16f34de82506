//! Ends the transactions of replicas that have died or paused.
//!
//! The server would leave them their documents for a minute or more. Any user may list and kill its
//! own sessions, and a batch whose transaction is killed is simply sent again.

use std::time::{Duration, Instant};

use mongodb::Client;
use mongodb::bson::doc;
use parking_lot::Mutex;

/// Marks a client whose transactions are all hotcount's. No other client's are touched.
pub const APP_NAME: &str = "hotcount";

/// A transaction that has been idle this long, all gaps added up, counts as stalled. A live replica
/// takes far less.
const STALLED: Duration = Duration::from_secs(3);

const CHECK_EVERY: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct StallCheck {
    last_checked: Mutex<Option<Instant>>,
}

impl StallCheck {
    pub async fn end_stalled(&self, client: &Client) {
        {
            let mut last_checked = self.last_checked.lock();
            if last_checked.is_some_and(|last_checked| last_checked.elapsed() < CHECK_EVERY) {
                return;
            }
            *last_checked = Some(Instant::now());
        }
        if let Err(error) = kill_stalled(client).await {
            let error = super::failure::explain(error);
            tracing::debug!(%error, "cannot look for stalled transactions");
        }
    }
}

async fn kill_stalled(client: &Client) -> mongodb::error::Result<()> {
    let admin = client.database("admin");
    let stalled = doc! {
        "type": "idleSession",
        "appName": APP_NAME,
        "transaction.timeInactiveMicros": { "$gt": STALLED.as_micros() as i64 },
    };
    let pipeline = [
        doc! { "$currentOp": { "allUsers": false, "idleSessions": true } },
        doc! { "$match": stalled },
        doc! { "$project": { "id": "$lsid.id" } },
    ];
    let list = doc! { "aggregate": 1, "pipeline": pipeline.to_vec(), "cursor": {} };
    let (mut cursor, mut sessions) = (admin.run_cursor_command(list).await?, Vec::new());
    while cursor.advance().await? {
        sessions.push(cursor.deserialize_current()?);
    }
    // An empty list would mean all of the user's sessions.
    if !sessions.is_empty() {
        tracing::warn!(count = sessions.len(), "ending stalled hotcount transactions in MongoDB");
        admin.run_command(doc! { "killSessions": sessions }).await?;
    }
    Ok(())
}
