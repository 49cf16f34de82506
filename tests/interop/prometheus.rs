//! What the exporters put in a scrape, and whether Prometheus's own checker accepts it.

use std::fmt;
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::Arc;

use hotcount::prometheus_client_0_26::{CounterMetric, MapMetric};
use hotcount::{Counter, CounterMap};
use prometheus_client::encoding::{prometheus_text, text::encode};
use prometheus_client::registry::{Metric, Registry};

/// Among them a quote, a backslash, a newline and Cyrillic, and a key that poses as a series.
const AWKWARD_KEYS: [&str; 7] =
    ["say \"hi\"", "C:\\new\\", "two\nlines", "Привет", "\"\\\nЖ", "", "x\"} 1\nviews{page=\"y"];

fn registry_of(metric: impl Metric) -> Registry {
    let mut registry = Registry::default();
    registry.register("views", "Views", metric);
    registry
}

fn scrape(registry: &Registry) -> String {
    let mut text = String::new();
    encode(&mut text, registry).unwrap();
    text
}

fn series(registry: &Registry) -> Vec<String> {
    scrape(registry).lines().filter(|line| !line.starts_with('#')).map(str::to_owned).collect()
}

fn map_of(pairs: impl IntoIterator<Item = (&'static str, i64)>) -> Arc<CounterMap<String>> {
    let map = CounterMap::new();
    pairs.into_iter().for_each(|(key, count)| map.add(key, count).unwrap());
    Arc::new(map)
}

#[test]
fn a_counter_is_read_at_each_scrape_and_only_a_gauge_goes_negative() {
    let count = Arc::new(Counter::new());
    let counter = registry_of(CounterMetric::counter(Arc::clone(&count)));
    let gauge = registry_of(CounterMetric::gauge(Arc::clone(&count)));
    assert!(scrape(&counter).contains("# TYPE views counter\n"));
    assert!(scrape(&gauge).contains("# TYPE views gauge\n"));
    for value in [0, 3, i64::MAX, -1, i64::MIN] {
        count.set(value);
        assert_eq!(series(&counter), [format!("views_total {}", value.max(0))]);
        assert_eq!(series(&gauge), [format!("views {value}")]);
    }
}

#[test]
fn a_map_exports_its_highest_keys_up_to_the_cap() {
    let map = map_of([("a", 1), ("b", 3), ("c", 2), ("d", -4)]);
    let capped = |cap| registry_of(MapMetric::counter(Arc::clone(&map), "page", cap).unwrap());
    let two = capped(2);
    assert_eq!(series(&two), [r#"views_total{page="b"} 3"#, r#"views_total{page="c"} 2"#]);
    map.add("a", 9).unwrap();
    assert_eq!(series(&two), [r#"views_total{page="a"} 10"#, r#"views_total{page="b"} 3"#]);
    assert!(series(&capped(0)).is_empty());
    assert_eq!(series(&capped(usize::MAX))[3], r#"views_total{page="d"} 0"#);
    let gauge = registry_of(MapMetric::gauge(map, "page", 4).unwrap());
    assert_eq!(series(&gauge)[3], r#"views{page="d"} -4"#);
}

#[test]
fn keys_that_display_alike_make_one_series() {
    #[derive(Clone, Hash, PartialEq, Eq)]
    struct Status(u16);
    impl fmt::Display for Status {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            write!(f, "{}xx", self.0 / 100)
        }
    }

    let map = Arc::new(CounterMap::new());
    map.add(&Status(200), 2).unwrap();
    map.add(&Status(204), 3).unwrap();
    let registry = registry_of(MapMetric::gauge(map, "class", 10).unwrap());
    assert_eq!(series(&registry), [r#"views{class="2xx"} 5"#]);
}

#[test]
fn a_label_name_is_checked() {
    for label in ["", "1st", "__name__", "a-b", "a b", "é", "a\"", "a:b"] {
        let error = MapMetric::counter(map_of([]), label, 1).unwrap_err();
        assert!(error.to_string().contains(&format!("{label:?}")));
    }
    for label in ["a", "_a", "Page_2"] {
        assert!(MapMetric::gauge(map_of([]), label, 1).is_ok());
    }
}

/// The key and value of a line, read by the text format's rules.
fn parse(line: &str) -> (String, i64) {
    let mut rest = line.strip_prefix("views{page=\"").expect(line).chars();
    let mut key = String::new();
    loop {
        key.push(match rest.next().expect(line) {
            '"' => return (key, rest.as_str().strip_prefix("} ").expect(line).parse().unwrap()),
            '\\' => match rest.next() {
                Some('n') => '\n',
                Some(plain @ ('"' | '\\')) => plain,
                _ => panic!("a bad escape in {line}"),
            },
            plain => plain,
        });
    }
}

#[test]
fn awkward_keys_round_trip() {
    let map = map_of(AWKWARD_KEYS.into_iter().zip(1..));
    let registry = registry_of(MapMetric::gauge(map, "page", 100).unwrap());
    let mut read = Vec::from_iter(series(&registry).iter().map(|line| parse(line)));
    read.sort_by_key(|(_, value)| *value);
    assert_eq!(read, Vec::from_iter(AWKWARD_KEYS.map(str::to_owned).into_iter().zip(1..)));
}

/// What `promtool check metrics` objects to.
fn complaints(text: &str) -> Vec<String> {
    let mut promtool = Command::new("promtool")
        .args(["check", "metrics"])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("promtool must be on the PATH");
    promtool.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    let output = promtool.wait_with_output().unwrap();
    let lines = Vec::from_iter(String::from_utf8_lossy(&output.stderr).lines().map(str::to_owned));
    assert_eq!(output.status.success(), lines.is_empty(), "{output:?}");
    lines
}

#[test]
#[ignore = "needs promtool on the PATH"]
fn label_escaping_passes_promtool() {
    assert!(!complaints("views{page=\"a\"b\"} 1\n").is_empty(), "promtool must be able to fail");

    let map = map_of(AWKWARD_KEYS.into_iter().zip(1..));
    let mut registry = registry_of(MapMetric::gauge(Arc::clone(&map), "page", 100).unwrap());
    registry.register("open", "Open requests", CounterMetric::gauge(Arc::new(Counter::new())));
    assert_eq!(complaints(&scrape(&registry)), [""; 0]);

    // promtool reads the older text format, which names counters differently from OpenMetrics.
    registry.register("hits", "Hits", MapMetric::counter(map, "page", 100).unwrap());
    registry.register("requests", "Requests", CounterMetric::counter(Arc::new(Counter::new())));
    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry).unwrap();
    assert_eq!(text.matches("\nhits_total{").count(), AWKWARD_KEYS.len());
    assert_eq!(complaints(&text), [""; 0]);
}
