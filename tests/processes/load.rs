//! Clients that post views and keep their own books.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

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
    /// Each accepted view's page, with the time of its answer.
    pub answers: Vec<(Instant, String)>,
}

/// Stops when dropped.
pub struct Load {
    books: Arc<Mutex<Books>>,
    stopped: Arc<AtomicBool>,
    clients: Vec<JoinHandle<()>>,
}

impl Load {
    pub fn on(services: &[&Service]) -> Self {
        let page = |n| if n % 2 == 0 { "/hot".to_owned() } else { format!("/tail/{}", n % 41) };
        Self::of(&services.repeat(CLIENTS_PER_SERVICE), (0..MAX_VIEWS_PER_CLIENT).map(page), PAUSE)
    }

    /// One client for each service, which posts these pages with a pause after each.
    pub fn of(
        services: &[&Service],
        pages: impl Iterator<Item = String> + Clone + Send + 'static,
        pause: Duration,
    ) -> Self {
        let mut load = Self { books: Arc::default(), stopped: Arc::default(), clients: Vec::new() };
        for service in services {
            let (books, stopped) = (Arc::clone(&load.books), Arc::clone(&load.stopped));
            let client = service.client();
            let pages = pages.clone().take_while(move |_| !stopped.load(SeqCst));
            load.clients.push(thread::spawn(move || post(client, pages, pause, &books)));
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
fn post(
    mut client: Client,
    pages: impl Iterator<Item = String>,
    pause: Duration,
    books: &Mutex<Books>,
) {
    for page in pages {
        *books.lock().unwrap().sent.entry(page.clone()).or_default() += 1;
        let Ok(reply) = client.try_request("POST", &format!("/views{page}")) else { return };
        assert!(matches!(reply.status, 200 | 202), "{reply:?}");
        books.lock().unwrap().answers.push((Instant::now(), page.clone()));
        *books.lock().unwrap().accepted.entry(page).or_default() += 1;
        thread::sleep(pause);
    }
}
