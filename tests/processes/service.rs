//! The view counter on a test's database.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::client::Client;
use crate::database::Totals;
use crate::process::{example, wait_for};
use crate::server::Server;

/// Flags with which nothing is stored before the shutdown.
pub const NEVER: &[&str] = &["--flush-ms", "3600000"];
pub const OFTEN: &[&str] = &["--flush-ms", "20"];

pub struct Service {
    pub server: Server,
    log: PathBuf,
}

impl Service {
    pub fn start(url: &str, dir: &Path, flags: &[&str]) -> Self {
        let log = dir.join(format!("{:016x}.log", rand::random::<u64>()));
        let mut command = example("view_counter");
        command.args(["--store", url]).args(flags).current_dir(dir);
        Self { server: Server::spawn(command.stderr(File::create(&log).unwrap())), log }
    }

    /// Starts it, and waits until the journals in `dir` are gone.
    pub fn recover(url: &str, dir: &Path) -> Self {
        let service = Self::start(url, dir, OFTEN);
        wait_for("the replay", || files(dir, "journal").is_empty().then_some(()));
        service
    }

    pub fn client(&self) -> Client {
        self.server.client()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// The exit code, if the signal let it have one.
    pub fn end(&mut self, signal: &str) -> Option<i32> {
        self.server.process.signal(signal);
        self.server.process.wait().code()
    }

    #[track_caller]
    pub fn stop(mut self) {
        assert_eq!(self.end("TERM"), Some(0), "{}", self.log());
    }

    pub fn metric(&self, name: &str) -> f64 {
        let (text, prefix) = (self.client().get("/metrics").body, format!("hotcount_{name} "));
        let value = text.lines().find_map(|line| line.strip_prefix(&prefix));
        value.unwrap_or_else(|| panic!("no {name} in {text}")).parse().unwrap()
    }

    /// Waits until it gives these totals for each page, and in `/top`.
    #[track_caller]
    pub fn wait_to_show(&self, totals: &Totals) {
        let mut client = self.client();
        for (page, views) in totals {
            wait_for(&format!("{views} views of {page}"), || {
                let reply = client.get(&format!("/views{page}"));
                (reply.status == 200 && reply.ok()["views"] == *views).then_some(())
            });
        }
        wait_for("the totals in /top", || self.ranking("/top?").filter(|shown| shown == totals));
    }

    /// The views of each page in the histories by minute, hour and day.
    pub fn histories(&self) -> [Totals; 3] {
        ["hour", "day", "month"]
            .map(|span| wait_for("a history", || self.ranking(&format!("/trending?span={span}&"))))
    }

    fn ranking(&self, route: &str) -> Option<Totals> {
        let reply = self.client().get(&format!("{route}n=1000"));
        let top = Some(reply).filter(|reply| reply.status == 200)?.ok();
        let rows = top.as_array()?.iter();
        rows.map(|row| Some((row["page"].as_str()?.into(), row["views"].as_i64()?))).collect()
    }
}

/// The files in `dir` with this extension.
pub fn files(dir: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}
