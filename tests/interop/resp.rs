//! Just enough of Redis's protocol for commands that answer with one value.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::Duration;

/// A number is an `Integer` whether Redis sends it as one or as a string.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    Ok,
    Nil,
    Integer(i64),
    Overflow,
}

pub struct Connection(BufReader<TcpStream>);

impl Connection {
    pub fn from_env() -> Self {
        let url = std::env::var("HOTCOUNT_TEST_REDIS").unwrap_or_default();
        let address =
            url.strip_prefix("redis://").expect("set HOTCOUNT_TEST_REDIS to redis://host:port");
        let stream = TcpStream::connect(address)
            .unwrap_or_else(|error| panic!("no Redis at {address}: {error}"));
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        Self(BufReader::new(stream))
    }

    /// Sends a command whose words are separated by spaces.
    pub fn call(&mut self, command: &str) -> Reply {
        let words = Vec::from_iter(command.split(' ').map(|w| format!("${}\r\n{w}\r\n", w.len())));
        let request = format!("*{}\r\n{}", words.len(), words.concat());
        self.0.get_mut().write_all(request.as_bytes()).unwrap();
        match self.line().split_at(1) {
            ("+", "OK") => Reply::Ok,
            ("$", "-1") => Reply::Nil,
            ("$", _) => Reply::Integer(self.line().parse().unwrap()),
            (":", number) => Reply::Integer(number.parse().unwrap()),
            ("-", error) if error.contains("overflow") => Reply::Overflow,
            (kind, rest) => panic!("{command}: Redis answered {kind}{rest}"),
        }
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        assert!(self.0.read_line(&mut line).unwrap() > 0, "Redis hung up");
        line.trim_end().to_owned()
    }
}
