//! Refusals name their cause, and count nothing.

use serde_json::json;

use crate::server::Server;

#[test]
fn the_length_limit_is_in_decoded_bytes() {
    let server = Server::start(&[]);
    let mut client = server.client();
    client.post(&format!("/views/{}", "%61".repeat(1023))).ok();
    for long in ["a".repeat(1024), "%C3%A9".repeat(512)] {
        for method in ["GET", "POST"] {
            client.request(method, &format!("/views/{long}")).assert_error(414, "1025 bytes");
        }
    }
    assert_eq!(client.get("/top").ok().as_array().unwrap().len(), 1);
}

#[test]
fn invalid_utf8_is_refused() {
    let server = Server::start(&[]);
    let mut client = server.client();
    for page in ["%FF", "%C3", "%C0%AF", "%ED%A0%80"] {
        for method in ["GET", "POST"] {
            client.request(method, &format!("/views/{page}")).assert_error(400, "UTF-8");
        }
    }
    assert_eq!(client.get("/top").ok(), json!([]));
}

#[test]
fn a_bad_n_is_refused() {
    let server = Server::start(&[]);
    let mut client = server.client();
    for query in ["n", "n=", "n=-1", "n=1.5", "n=ten", "n=%FF", "n=1001", "n=99999999999999999999"]
    {
        client.get(&format!("/top?{query}")).assert_error(400, "from 0 to 1000");
    }
    client.get("/top?n=1&n=2").assert_error(400, "more than once");
}

#[test]
fn unknown_routes_and_methods_are_refused() {
    let server = Server::start(&[]);
    let mut client = server.client();
    for target in ["/views", "/viewsa", "/nothing"] {
        client.post(target).assert_error(404, "/views/{page}");
    }
    client.post("/top").assert_error(405, "method");
    let reply = client.request("DELETE", "/views/a");
    reply.assert_error(405, "method");
    assert!(reply.headers["allow"].contains("POST"));
}

#[test]
fn at_the_cap_only_new_pages_are_refused() {
    let server = Server::start(&["--max-pages", "2"]);
    let mut client = server.client();
    client.get("/views/only-read").ok();
    client.post("/views/a").ok();
    client.post("/views/b").ok();
    client.post("/views/c").assert_error(409, "--max-pages is 2");
    assert_eq!(client.post("/views/a").ok()["views"], 2);
    assert_eq!(client.get("/views/c").ok()["views"], 0);
}
