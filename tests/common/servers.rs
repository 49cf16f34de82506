//! The servers of `scripts/servers`: the shared ones, and one of a test's own to kill.

use std::path::Path;
use std::process::{Command, Output};

use tempfile::TempDir;

pub fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("set {name}; `scripts/servers start` prints it"))
}

/// Stopped when dropped.
pub struct OwnServer {
    dir: TempDir,
    name: &'static str,
    exports: String,
}

impl OwnServer {
    pub fn start(name: &'static str) -> Self {
        let mut server = Self { dir: tempfile::tempdir().unwrap(), name, exports: String::new() };
        server.exports = server.run("start");
        server
    }

    /// Its own value of a variable such as `HOTCOUNT_TEST_POSTGRES`.
    pub fn variable(&self, name: &str) -> String {
        let prefix = format!("export {name}=");
        let value = self.exports.lines().find_map(|line| line.strip_prefix(&prefix));
        value.expect(name).trim_matches('\'').to_owned()
    }

    pub fn crash(&self) {
        self.run("crash");
    }

    pub fn restart(&self) {
        self.run("restart");
    }

    /// Runs one of the actions that the server's file in `scripts/servers.d` lists.
    pub fn run(&self, action: &str) -> String {
        let output = self.script(action, &[self.name]).unwrap();
        assert!(output.status.success(), "{action}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn script(&self, action: &str, servers: &[&str]) -> std::io::Result<Output> {
        // The benchmarks use this file too, from a package further down the tree.
        let folders = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
        let script =
            folders.map(|folder| folder.join("scripts/servers")).find(|path| path.exists());
        let script = script.ok_or(std::io::ErrorKind::NotFound)?;
        Command::new(script).arg(action).arg(self.dir.path()).args(servers).output()
    }
}

impl Drop for OwnServer {
    fn drop(&mut self) {
        let _ = self.script("stop", &[]);
    }
}
