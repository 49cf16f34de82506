//! The routes for charts and for what is trending.

use crate::server::Server;

#[cfg(not(feature = "engine"))]
#[test]
fn a_build_without_the_engine_says_that_it_has_none() {
    let server = Server::start(&[]);
    let mut client = server.client();
    assert_eq!(client.get("/live.json").ok()["history"], false);
    for route in ["/history", "/trending"] {
        let reply = client.get(route);
        assert!(reply.status == 501 && reply.body.contains("engine"), "{}", reply.body);
    }
}

#[test]
fn a_bad_parameter_is_named() {
    let server = Server::start(&[]);
    let long = format!("/history?page=/{}", "a".repeat(1024));
    for (route, status, words) in [
        ("/history?span=week", 400, "hour, day or month"),
        ("/trending?span=", 400, "hour, day or month"),
        ("/history?span=day&span=hour", 400, "span is given more than once"),
        ("/history?page=", 400, "slash"),
        ("/history?page=/%ff", 400, "UTF-8"),
        ("/trending?n=1001", 400, "n must be"),
        (&long, 414, "1025"),
    ] {
        let reply = server.client().get(route);
        assert!(reply.status == status && reply.body.contains(words), "{route}: {}", reply.body);
    }
}

#[cfg(feature = "engine")]
mod with_the_engine {
    use serde_json::json;

    use crate::process::wait_for;
    use crate::server::Server;

    /// The length of a chart, and its sum.
    fn chart(server: &Server, query: &str) -> (usize, i64) {
        let chart = server.client().get(&format!("/history?{query}")).ok();
        let points = chart["points"].as_array().unwrap();
        let field = |at: usize, name: &str| points[at][name].as_i64().unwrap();
        assert_eq!(field(1, "start") - field(0, "start"), chart["period_seconds"]);
        (points.len(), (0..points.len()).map(|at| field(at, "views")).sum())
    }

    #[test]
    fn each_span_has_every_view_and_ranks_the_pages() {
        let server = Server::start(&["--flush-ms", "20"]);
        let mut client = server.client();
        for page in ["/a%20b", "/", "/a%20b"] {
            client.post(&format!("/views{page}")).ok();
        }
        let ranked = json!([{"page": "/a b", "views": 2}, {"page": "/", "views": 1}]);
        for (span, periods) in [("hour", 60), ("day", 24), ("month", 30)] {
            for (page, views) in [("", 3), ("&page=/a+b", 2), ("&page=%2F", 1), ("&page=/no", 0)] {
                assert_eq!(chart(&server, &format!("span={span}{page}")), (periods, views));
            }
            let route = format!("/trending?span={span}");
            wait_for("a flush", || (client.get(&route).ok() == ranked).then_some(()));
        }
        assert_eq!(client.get("/trending?n=1").ok(), json!([ranked[0]]));
    }

    #[cfg(feature = "sqlite")]
    #[test]
    fn history_survives_a_restart_and_adds_up_over_copies() {
        let dir = tempfile::tempdir().unwrap();
        let start = || {
            let mut command = crate::process::example("view_counter");
            Server::spawn(command.args(["--flush-ms", "20"]).current_dir(&dir))
        };
        let copies = [start(), start()];
        for copy in &copies {
            copy.client().post("/views/a").ok();
        }
        for span in ["hour", "day", "month"] {
            let (route, both) =
                (format!("/trending?span={span}"), json!([{"page": "/a", "views": 2}]));
            wait_for("both views", || (copies[0].client().get(&route).ok() == both).then_some(()));
        }
        drop(copies);
        let restarted = start();
        assert_eq!(chart(&restarted, "page=/a"), (60, 2));
        assert_eq!(chart(&restarted, "span=month"), (30, 2));
    }
}
