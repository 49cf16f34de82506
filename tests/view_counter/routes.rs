//! Counting, reading and ranking.

use serde_json::json;

use crate::server::Server;

#[test]
fn post_counts_and_get_only_reads() {
    let server = Server::start(&[]);
    let mut client = server.client();
    assert_eq!(client.get("/views/blog/a").ok(), json!({"page": "/blog/a", "views": 0}));
    assert_eq!(client.get("/top").ok(), json!([]));
    for views in 1..=3 {
        assert_eq!(client.post("/views/blog/a").ok(), json!({"page": "/blog/a", "views": views}));
    }
    assert_eq!(client.get("/views/blog/a").ok(), json!({"page": "/blog/a", "views": 3}));
}

#[test]
fn health_answers_and_counts_nothing() {
    let server = Server::start(&[]);
    let mut client = server.client();
    let reply = client.get("/health");
    assert_eq!((reply.status, &*reply.body), (200, ""));
    assert_eq!(client.get("/top").ok(), json!([]));
}

#[test]
fn a_page_is_decoded_once_and_otherwise_untouched() {
    let server = Server::start(&[]);
    let mut client = server.client();
    for (path, page) in [
        ("/", "/"),
        ("//", "//"),
        ("//a//", "//a//"),
        ("/a/../b", "/a/../b"),
        ("/A", "/A"),
        ("/a?query=1", "/a"),
        ("/views/a", "/views/a"),
        ("/a%20b+c", "/a b+c"),
        ("/a%2Fb%3f", "/a/b?"),
        ("/%2541", "/%41"),
        ("/100%", "/100%"),
        ("/%zz", "/%zz"),
        ("/caf%C3%A9", "/café"),
        ("/%00%0A%22%5C", "/\0\n\"\\"),
    ] {
        let reply = client.post(&format!("/views{path}"));
        assert_eq!(reply.ok(), json!({"page": page, "views": 1}), "{path}");
    }
    assert_eq!(client.get("/views/a/b%3F").ok()["views"], 1);
}

#[test]
fn top_ranks_by_views_then_name_and_is_never_stale() {
    let server = Server::start(&[]);
    let mut client = server.client();
    for page in ('a'..='l').rev() {
        client.post(&format!("/views/{page}")).ok();
    }
    for views in 2..=4 {
        client.post("/views/k").ok();
        let expected = json!([{"page": "/k", "views": views}, {"page": "/a", "views": 1}]);
        assert_eq!(client.get("/top?n=2").ok(), expected);
    }
    for (query, rows) in [("", 10), ("?n=0", 0), ("?n=1000", 12), ("?other=1&n=3", 3)] {
        let top = client.get(&format!("/top{query}")).ok();
        assert_eq!(top.as_array().unwrap().len(), rows, "{query}");
    }
}
