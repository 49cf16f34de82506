//! `/metrics`.

use std::io::Write;
use std::process::{Command, Stdio};

use crate::server::Server;

const ODD_PAGES: [&str; 4] =
    ["/%22%5C%0A", "/%00%0D", "/%F0%9F%A6%80", "/%0A%23%20TYPE%20hotcount_views%20gauge"];

fn scrape(flags: &[&str], pages: &[&str]) -> String {
    let server = Server::start(flags);
    let mut client = server.client();
    for page in pages {
        client.post(&format!("/views{page}"));
    }
    let reply = client.get("/metrics");
    assert_eq!(reply.status, 200);
    assert!(reply.headers["content-type"].starts_with("text/plain; version=0.0.4"));
    reply.body
}

#[test]
fn totals_cover_all_pages_and_series_only_the_top() {
    let flags = ["--max-pages", "3", "--max-series", "2"];
    let text = scrape(&flags, &["/a", "/b", "/b", "/c", "/c", "/c", "/refused"]);
    let samples: Vec<_> = text.lines().filter(|line| !line.starts_with('#')).collect();
    let expected = [
        "hotcount_views_total 6",
        "hotcount_refused_views_total 1",
        "hotcount_pages 3",
        "hotcount_max_pages 3",
        "hotcount_sharded_pages 0",
        r#"hotcount_page_views_total{page="/c"} 3"#,
        r#"hotcount_page_views_total{page="/b"} 2"#,
    ];
    assert_eq!(samples, expected);
    assert!(text.contains("# TYPE hotcount_page_views_total counter\n"), "{text}");
}

#[test]
fn a_page_cannot_break_out_of_its_label() {
    let text = scrape(&[], &ODD_PAGES);
    assert!(text.contains(r#"{page="/\"\\\n"} 1"#), "{text}");
    assert!(text.contains(r#"{page="/\n# TYPE hotcount_views gauge"} 1"#), "{text}");
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_output() {
    for text in [scrape(&[], &[]), scrape(&[], &ODD_PAGES)] {
        let mut command = Command::new("promtool");
        command.args(["check", "metrics"]).stdin(Stdio::piped());
        let mut promtool = command.spawn().expect("promtool should be on PATH");
        promtool.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
        assert!(promtool.wait().unwrap().success(), "{text}");
    }
}
