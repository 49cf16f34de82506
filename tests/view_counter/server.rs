//! Starts the example's binary, and makes sure that it ends.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use crate::client::Client;

/// Only there to turn a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The example, which `cargo test` builds beside the tests.
pub fn command() -> Command {
    let test = env::current_exe().unwrap();
    let examples = test.ancestors().nth(2).unwrap().join("examples");
    let binary = examples.join(format!("view_counter{}", env::consts::EXE_SUFFIX));
    assert!(
        binary.exists(),
        "run `cargo build --example view_counter`: `--test` builds no example"
    );
    Command::new(binary)
}

pub fn wait_for<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

/// Killed when dropped.
pub struct Server {
    child: Child,
    pub address: SocketAddr,
}

impl Server {
    pub fn start(flags: &[&str]) -> Self {
        let mut command = command();
        command.args(["--listen", "127.0.0.1:0"]).args(flags).stdout(Stdio::piped());
        // Owned from here on, so that a failure below still ends the process.
        let mut server = Self { child: command.spawn().unwrap(), address: ([0; 4], 0).into() };
        let mut line = String::new();
        BufReader::new(server.child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let address = line.trim().strip_prefix("listening on http://");
        server.address =
            address.unwrap_or_else(|| panic!("no address in {line:?}")).parse().unwrap();
        server
    }

    pub fn client(&self) -> Client {
        Client::connect(self.address)
    }

    /// Sends a signal by name, such as `TERM`.
    #[cfg(unix)]
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    #[cfg_attr(not(unix), expect(dead_code))]
    pub fn wait(&mut self) -> ExitStatus {
        wait_for("the server to exit", || self.child.try_wait().unwrap())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
