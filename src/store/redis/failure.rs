//! From the driver's errors to hotcount's, with what each says about a script having run.

use std::fmt::Display;

use redis::RedisError;

use crate::store::{Error, ErrorKind};

/// What a server answers in place of running a script.
const BEFORE_RUNNING: [&str; 8] =
    ["BUSY", "LOADING", "MASTERDOWN", "MISCONF", "NOAUTH", "NOREPLICAS", "OOM", "READONLY"];

pub struct Failure {
    pub error: Error,
    pub may_have_run: bool,
}

impl Failure {
    pub fn unsent(error: Error) -> Self {
        Self { error, may_have_run: false }
    }

    /// The Cluster client's last error says nothing of the tries that it made before.
    pub fn on_cluster(error: &RedisError) -> Self {
        Self { may_have_run: true, ..Self::of_request(error) }
    }

    pub fn on_single_server(error: &RedisError) -> Self {
        if error.code() == Some("MOVED") {
            let message = "this Redis server is part of a Cluster, and needs a Cluster client";
            return Self::unsent(Error::new(ErrorKind::Invalid, message));
        }
        Self::of_request(error)
    }

    fn of_request(error: &RedisError) -> Self {
        let Some(code) = error.code() else {
            let error = Error::new(ErrorKind::Unavailable, format_args!("Redis failed: {error}"));
            return Self { error, may_have_run: true };
        };
        let error = refusal(&format!("{code} {}", error.detail().unwrap_or_default()));
        Self { error, may_have_run: !BEFORE_RUNNING.contains(&code) }
    }
}

/// A server's error, which begins with its code.
pub fn refusal(text: &str) -> Error {
    let (kind, advice) = match text.split(' ').next().unwrap_or_default() {
        "WRONGTYPE" => (ErrorKind::Invalid, "; something else writes under hotcount's prefix"),
        "NOPERM" | "NOAUTH" => (ErrorKind::Invalid, ""),
        "READONLY" => (ErrorKind::Unavailable, "; hotcount needs the primary"),
        _ => (ErrorKind::Unavailable, ""),
    };
    Error::new(kind, format_args!("Redis refused: {text}{advice}"))
}

/// A server's own words are left out here, since they can quote the login.
pub fn not_connected(error: &RedisError) -> Error {
    let failed = |kind, cause: &dyn Display| {
        Error::new(kind, format_args!("cannot connect to Redis: {cause}"))
    };
    match (error.kind(), error.code()) {
        (redis::ErrorKind::AuthenticationFailed, _) | (_, Some("NOAUTH" | "WRONGPASS")) => {
            failed(ErrorKind::Invalid, &"password authentication failed")
        }
        (redis::ErrorKind::Io, _) => failed(ErrorKind::Unavailable, error),
        (redis::ErrorKind::InvalidClientConfig, _) => {
            failed(ErrorKind::Invalid, &"the client's settings or certificates are not valid")
        }
        (_, Some("ERR")) => {
            let cause = "it refused the login or the database number, or has too many clients";
            failed(ErrorKind::Unavailable, &cause)
        }
        (_, code) => failed(ErrorKind::Unavailable, &code.unwrap_or(error.category())),
    }
}

pub fn damaged(what: &str) -> Error {
    Error::new(ErrorKind::Invalid, format_args!("Redis holds a damaged {what}"))
}
