//! Clients that post views and keep their own books.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::client::Client;
use crate::database::Totals;
use crate::process::wait_for;
use crate::service::Service;

const CLIENTS_PER_SERVICE: usize = 3;
/// With the pause, enough for over a minute.
const MAX_VIEWS_PER_CLIENT: usize = 50_000;
const PAUSE: Duration = Duration::from_millis(2);

#[derive(Clone, Default)]
pub struct Books {
    /// Includes the requests that got no answer.
    pub sent: Totals,
    pub accepted: Totals,
}

/// Stops when dropped.
pub struct Load {
    books: Arc<Mutex<Books>>,
    stopped: Arc<AtomicBool>,
    clients: Vec<JoinHandle<()>>,
}

impl Load {
    pub fn on(services: &[&Service]) -> Self {
        let mut load = Self { books: Arc::default(), stopped: Arc::default(), clients: Vec::new() };
        for service in services.repeat(CLIENTS_PER_SERVICE) {
            let (books, stopped) = (Arc::clone(&load.books), Arc::clone(&load.stopped));
            let client = service.client();
            load.clients.push(thread::spawn(move || post(client, &books, &stopped)));
        }
        load
    }

    pub fn books(&self) -> Books {
        self.books.lock().unwrap().clone()
    }

    pub fn wait_for_more(&self, views: i64) {
        let accepted = || self.books().accepted.values().sum::<i64>();
        let goal = accepted() + views;
        wait_for("views to be accepted", || (accepted() >= goal).then_some(()));
    }

    /// Panics if any view was refused.
    pub fn finish(mut self) -> Books {
        self.stopped.store(true, SeqCst);
        self.clients.drain(..).for_each(|client| client.join().unwrap());
        self.books()
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.stopped.store(true, SeqCst);
    }
}

/// Ends early if the service does.
fn post(mut client: Client, books: &Mutex<Books>, stopped: &AtomicBool) {
    for n in (0..MAX_VIEWS_PER_CLIENT).take_while(|_| !stopped.load(SeqCst)) {
        let page = if n % 2 == 0 { "/hot".to_owned() } else { format!("/tail/{}", n % 41) };
        *books.lock().unwrap().sent.entry(page.clone()).or_default() += 1;
        let Ok(reply) = client.try_request("POST", &format!("/views{page}")) else { return };
        assert!(matches!(reply.status, 200 | 202), "{reply:?}");
        *books.lock().unwrap().accepted.entry(page).or_default() += 1;
        thread::sleep(PAUSE);
    }
}
