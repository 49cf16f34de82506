//! Starts the view counter on a port of its own.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Command, Stdio};

use crate::client::Client;
use crate::process::{Process, example};

/// In memory, so that it needs no feature and leaves no file.
pub fn command() -> Command {
    let mut command = example("view_counter");
    command.args(["--store", "memory"]);
    command
}

pub struct Server {
    pub process: Process,
    pub address: SocketAddr,
}

impl Server {
    pub fn start(flags: &[&str]) -> Self {
        Self::spawn(command().args(flags))
    }

    pub fn spawn(command: &mut Command) -> Self {
        command.args(["--listen", "127.0.0.1:0"]).stdout(Stdio::piped());
        // Owned from here on, so that a failure below still ends the process.
        let mut process = Process(command.spawn().unwrap());
        let mut line = String::new();
        BufReader::new(process.0.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let address = line.trim().strip_prefix("listening on http://");
        let address = address.unwrap_or_else(|| panic!("no address in {line:?}")).parse().unwrap();
        Self { process, address }
    }

    pub fn client(&self) -> Client {
        Client::connect(self.address)
    }
}
