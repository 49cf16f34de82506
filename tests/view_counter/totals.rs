//! Concurrent clients.

use std::collections::{HashMap, HashSet};
use std::thread;

use crate::client::Client;
use crate::server::Server;

const CLIENTS: usize = 8;

fn on_each_client<T: Send>(server: &Server, job: impl Fn(usize, Client) -> T + Sync) -> Vec<T> {
    let job = &job;
    thread::scope(|scope| {
        let spawn = |id| scope.spawn(move || job(id, server.client()));
        let threads: Vec<_> = (0..CLIENTS).map(spawn).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn every_view_is_counted_once() {
    let server = Server::start(&[]);
    let sent = on_each_client(&server, |id, mut client| {
        let page = |i| if i % 3 == 0 { format!("/tail/{}", i * id % 97) } else { "/hot".into() };
        let pages: Vec<String> = (0..1000).map(page).collect();
        let mut seen = HashMap::new();
        for page in &pages {
            let views = client.post(&format!("/views{page}")).ok()["views"].as_i64().unwrap();
            assert!(views > seen.insert(page, views).unwrap_or(0), "an answer lacks its own view");
        }
        pages
    });

    let mut expected = HashMap::<String, i64>::new();
    for page in sent.into_iter().flatten() {
        *expected.entry(page).or_default() += 1;
    }
    let mut client = server.client();
    for (page, views) in &expected {
        assert_eq!(client.get(&format!("/views{page}")).ok()["views"], *views, "{page}");
    }
    let feed = client.get("/live.json").ok();
    assert_eq!(feed["views"], expected.values().sum::<i64>());
    assert_eq!(feed["pages"], expected.len());
}

#[test]
fn racing_clients_fill_the_cap_exactly() {
    let server = Server::start(&["--max-pages", "50"]);
    let admitted = on_each_client(&server, |id, mut client| {
        (0..40).filter(|i| client.post(&format!("/views/{id}/{i}")).status == 200).count()
    });
    assert_eq!(admitted.iter().sum::<usize>(), 50);
    assert_eq!(server.client().get("/live.json").ok()["refused"], CLIENTS * 40 - 50);
}

#[test]
fn a_shared_scan_includes_each_callers_own_view() {
    let server = Server::start(&[]);
    on_each_client(&server, |id, mut client| {
        for _ in 0..5 {
            let mine = client.post(&format!("/views/{id}")).ok();
            assert!(client.get("/top").ok().as_array().unwrap().contains(&mine));
        }
    });
}

#[test]
fn scans_keep_their_distance_however_many_ask() {
    let server = Server::start(&[]);
    let seen = on_each_client(&server, |_, mut client| {
        [(); 5].map(|()| client.get("/live.json").ok()["uptime"].as_f64().unwrap().to_bits())
    });
    let distinct: HashSet<u64> = seen.into_iter().flatten().collect();
    let mut scans: Vec<f64> = distinct.into_iter().map(f64::from_bits).collect();
    scans.sort_by(f64::total_cmp);
    // A lower bound on the rest between scans, which no slow machine can break.
    assert!(scans.windows(2).all(|pair| pair[1] - pair[0] > 0.049), "{scans:?}");
}
