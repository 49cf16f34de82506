//! The service report: the view counter under `wrk`, beside its own handler that does nothing.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::output::{Against, Report, Role, Turn, Unit};
use crate::{Fallible, Options};

const CONNECTIONS: &str = "64";
const VIEW: &str = "`POST /views/{page}`";
const NOTHING: &str = "`GET /health`";

/// wrk stops with requests in flight, so for an exact count the views end a little earlier.
const COUNTED: &str = r#"
local left, threads = 0, {}
answered = 0
function setup(thread) table.insert(threads, thread) end
function init(arguments) left = tonumber(arguments[1]) end
function request()
  left = left - 1
  return left >= 0 and wrk.format("POST") or wrk.format("GET", "/health")
end
function response(status, headers, body)
  if status < 300 and body:find('"page"') then answered = answered + 1 end
end
function done() print("Answered: " .. threads[1]:get("answered")) end
"#;

/// A running view counter, killed when dropped.
struct Service {
    process: Child,
    address: String,
    dir: tempfile::TempDir,
}

fn build(options: &Options) -> Fallible<PathBuf> {
    let features = options.scale("--features=sqlite", "--all-features");
    let mut cargo = Command::new(env!("CARGO"));
    // Build scripts watch these, and would run again.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    let built = cargo
        .args(["build", "--example=view_counter", "--message-format=json", features])
        .args(["--profile", options.scale("release", "dev")])
        .stderr(Stdio::inherit())
        .output()?;
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter();
    let binary = |message: serde_json::Value| Some(message["executable"].as_str()?.into());
    Ok(messages.flatten().find_map(binary).ok_or("the view counter did not build")?)
}

fn figure_after(label: &str, output: &str) -> f64 {
    let rest = output.split_once(label).unwrap_or_else(|| panic!("no {label} in {output}")).1;
    rest.split_whitespace().next().and_then(|figure| figure.parse().ok()).expect("a number")
}

impl Service {
    fn start(binary: &Path, store: &str) -> Fallible<Self> {
        let dir = tempfile::tempdir()?;
        let mut command = Command::new(binary);
        command.args(["--listen", "127.0.0.1:0", "--store", store]).current_dir(&dir);
        let process = command.stdout(Stdio::piped()).spawn()?;
        let mut service = Self { process, address: String::new(), dir };
        let mut line = String::new();
        BufReader::new(service.process.stdout.as_mut().ok_or("no output")?).read_line(&mut line)?;
        let (_, address) = line.trim().split_once("http://").ok_or("it did not start")?;
        service.address = address.to_owned();
        Ok(service)
    }

    fn wrk(&self, seconds: u32, script: &str, path: &str, argument: &str) -> String {
        let file = self.dir.path().join("script.lua");
        fs::write(&file, script).expect("a script");
        let output = Command::new("wrk")
            .args(["-t1", "-c", CONNECTIONS, "-d", &seconds.to_string(), "-s"])
            .arg(file)
            .args([&format!("http://{}{path}", self.address), "--", argument])
            .output()
            .expect("wrk");
        let output = String::from_utf8_lossy(&output.stdout).into_owned();
        assert!(!output.contains("Non-2xx") && !output.contains("Socket errors"), "{output}");
        output
    }

    fn rate(&self, seconds: u32, method: &str, path: &str) -> f64 {
        figure_after(
            "Requests/sec:",
            &self.wrk(seconds, &format!("wrk.method = '{method}'"), path, ""),
        )
    }

    fn views(&self, path: &str) -> Fallible<f64> {
        let (mut stream, mut reply) = (TcpStream::connect(&self.address)?, String::new());
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n")?;
        stream.read_to_string(&mut reply)?;
        let body: serde_json::Value =
            serde_json::from_str(reply.lines().last().unwrap_or_default())?;
        Ok(body["views"].as_f64().ok_or("no views in the reply")?)
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub fn report(options: &Options) -> Fallible<Report> {
    Command::new("wrk").arg("-v").output().map_err(|cause| format!("cannot run wrk: {cause}"))?;
    let (binary, rounds, views) =
        (build(options)?, options.scale(9, 1), options.scale("100000", "100"));
    let mut report = Report::new("service", "The view counter", "-- service", String::new());
    let (mut services, mut counts) = (Vec::new(), Vec::new());
    for (case, store) in [("in memory", "memory"), ("on SQLite", "sqlite://views.db")] {
        let (service, page) = (Service::start(&binary, store)?, "/views/counted");
        let answered =
            figure_after("Answered:", &service.wrk(options.scale(5, 2), COUNTED, page, views));
        let counted = service.views(page)?;
        assert!(answered > 0.0 && counted == answered, "{answered} answered, {counted} counted");
        counts.push(format!("{case}, {answered} answered and {counted} counted"));
        services.push((case, service));
    }
    let (title, unit) =
        ("Requests answered", Unit { name: "requests a second", more_is_better: true });
    let note = "Every view is of one page, and its reply carries the new total.";
    report.table(options, title, unit, note, |table| {
        for (case, service) in &services {
            let view = Turn::new(VIEW, Role::Subject, || service.rate(1, "POST", "/views/hot"));
            let nothing = Turn::new(NOTHING, Role::Reference, || service.rate(1, "GET", "/health"));
            table.take_turns(case, rounds, vec![view, nothing]);
        }
    });
    services
        .iter()
        .for_each(|(case, _)| report.target(title, case, Against::Named(&[NOTHING]), 0.85));
    report.method = format!(
        "wrk runs on loopback with one thread and {CONNECTIONS} connections, and shares the cores \
         with the service. The two routes take turns of a second for {rounds} rounds. {NOTHING} goes \
         through the same router, and answers with an empty body. A run before them compares \
         answers with counts: {}.",
        counts.join("; ")
    );
    Ok(report)
}
