//! From the driver's errors to ours.

use mongodb::error::{Error as DriverError, ErrorKind as Cause, WriteFailure};

use crate::store::{Error, ErrorKind};

const UNAUTHORIZED: i32 = 13;
const LOCK_TIMEOUT: i32 = 24;
const WRITE_CONFLICT: i32 = 112;
const SNAPSHOT_UNAVAILABLE: i32 = 246;
const TRANSACTION_TOO_LARGE_FOR_CACHE: i32 = 388;
pub const DUPLICATE_KEY: i32 = 11000;

/// Why a request or a transaction failed.
#[derive(Debug)]
pub enum Fault {
    /// The transaction was rolled back, and may succeed at once if tried again or with fewer keys.
    Conflict,
    Failed(Error),
}

impl Fault {
    /// From an entry of a reply's `writeErrors`.
    pub fn of_write(code: i32, message: &str) -> Self {
        if is_conflict(code) {
            return Self::Conflict;
        }
        let message = format!("MongoDB refused a write: {message} (code {code})");
        Self::Failed(Error::new(ErrorKind::Unavailable, message))
    }
}

/// A duplicate key is a lost race to insert, and never the sign of a replay.
fn is_conflict(code: i32) -> bool {
    matches!(
        code,
        LOCK_TIMEOUT
            | WRITE_CONFLICT
            | SNAPSHOT_UNAVAILABLE
            | TRANSACTION_TOO_LARGE_FOR_CACHE
            | DUPLICATE_KEY
    )
}

pub fn code(error: &DriverError) -> Option<i32> {
    match &*error.kind {
        Cause::Command(refusal) => Some(refusal.code),
        Cause::Write(WriteFailure::WriteError(refusal)) => Some(refusal.code),
        _ => None,
    }
}

impl From<DriverError> for Fault {
    fn from(error: DriverError) -> Self {
        if code(&error).is_some_and(is_conflict) {
            Self::Conflict
        } else {
            Self::Failed(explain(&error))
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Conflict => Self::new(
                ErrorKind::Unavailable,
                "a document in MongoDB is locked by another transaction",
            ),
            Fault::Failed(error) => error,
        }
    }
}

/// Leaves out hosts, users and paths, since a mistyped URL may have put its password there.
pub fn explain(error: &DriverError) -> Error {
    let (kind, cause) = match &*error.kind {
        Cause::Authentication { .. } => (
            ErrorKind::Invalid,
            "authentication failed; check the user, the password and authSource".into(),
        ),
        Cause::InvalidTlsConfig { .. } => {
            (ErrorKind::Invalid, "a TLS certificate or key file cannot be read".into())
        }
        Cause::Command(refusal) if refusal.code == UNAUTHORIZED => (
            ErrorKind::Invalid,
            "not authorized; log in as a user with the role readWrite on the database".into(),
        ),
        Cause::ServerSelection { message, .. } if message.contains("certificate") => {
            (ErrorKind::Unavailable, "its TLS certificate is not trusted; check tlsCAFile".into())
        }
        Cause::ServerSelection { .. } => (
            ErrorKind::Unavailable,
            "no primary answered in time; check the hosts, tls, and the replica set's name and \
             state"
                .into(),
        ),
        Cause::DnsResolve { .. } => (ErrorKind::Unavailable, "a DNS look-up failed".into()),
        Cause::ConnectionPoolCleared { .. } => {
            (ErrorKind::Unavailable, "the connection was lost".into())
        }
        cause => (ErrorKind::Unavailable, cause.to_string()),
    };
    Error::new(kind, format_args!("MongoDB: {cause}"))
}
