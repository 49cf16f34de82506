//! A keep-alive HTTP/1.1 client that sends paths exactly as given.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use serde_json::Value;

use crate::server::PATIENCE;

pub struct Client(BufReader<TcpStream>);

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    /// By lower-case name.
    pub headers: HashMap<String, String>,
    pub body: String,
}

impl Client {
    pub fn connect(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(stream))
    }

    pub fn get(&mut self, target: &str) -> Reply {
        self.request("GET", target)
    }

    pub fn post(&mut self, target: &str) -> Reply {
        self.request("POST", target)
    }

    pub fn request(&mut self, method: &str, target: &str) -> Reply {
        self.send(&format!("{method} {target} HTTP/1.1\r\nHost: localhost\r\n\r\n"));
        self.receive()
    }

    pub fn send(&mut self, text: &str) {
        self.0.get_mut().write_all(text.as_bytes()).unwrap();
    }

    pub fn receive(&mut self) -> Reply {
        let mut lines = self.0.by_ref().lines().map(Result::unwrap);
        let first = lines.next().expect("the server hung up");
        let status = first.split(' ').nth(1).unwrap().parse().unwrap();
        let headers: HashMap<_, _> = lines
            .map_while(|line| line.split_once(": ").map(|(k, v)| (k.to_lowercase(), v.to_owned())))
            .collect();
        let mut body = vec![0; headers["content-length"].parse().unwrap()];
        self.0.read_exact(&mut body).unwrap();
        Reply { status, headers, body: String::from_utf8(body).unwrap() }
    }
}

impl Reply {
    /// The JSON of a 200.
    #[track_caller]
    pub fn ok(&self) -> Value {
        self.json(200)
    }

    #[track_caller]
    pub fn assert_error(&self, status: u16, cause: &str) {
        let json = self.json(status);
        assert!(json["error"].as_str().unwrap().contains(cause), "no {cause:?} in {json}");
    }

    #[track_caller]
    fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{self:?}");
        assert_eq!(self.headers["content-type"], "application/json");
        serde_json::from_str(&self.body).unwrap()
    }
}
