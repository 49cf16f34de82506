//! What SQLite's result codes mean.

use crate::stores::contract::Refusal;
use crate::stores::sql::Fault;
use crate::stores::{Error, ErrorKind};

const ERROR: u32 = 1;
const PERM: u32 = 3;
pub const BUSY: u32 = 5;
const READONLY: u32 = 8;
const CORRUPT: u32 = 11;
pub const CANTOPEN: u32 = 14;
const TOOBIG: u32 = 18;
pub const CONSTRAINT: u32 = 19;
const MISMATCH: u32 = 20;
const AUTH: u32 = 23;
const NOTADB: u32 = 26;

/// The extended code of a `NOT NULL` constraint.
const NOT_NULL: &str = "1299";

/// The primary result code.
pub fn code(error: &sqlx::Error) -> Option<u32> {
    Some(error.as_database_error()?.code()?.parse::<u32>().ok()? & 0xff)
}

pub fn failed(error: sqlx::Error) -> Error {
    // `ERROR` is a statement that does not compile, as after a table or a column is renamed.
    let lasting = matches!(error, sqlx::Error::PoolClosed)
        || matches!(
            code(&error),
            Some(ERROR | PERM | READONLY | CORRUPT | CANTOPEN | AUTH | NOTADB)
        );
    let kind = if lasting { ErrorKind::Invalid } else { ErrorKind::Unavailable };
    Error::new(kind, format_args!("SQLite: {error}")).caused_by(error)
}

pub fn fault(error: sqlx::Error) -> Fault {
    let extended = error.as_database_error().and_then(|cause| cause.code());
    let is_null = extended.as_deref() == Some(NOT_NULL);
    match code(&error) {
        // hotcount writes no NULL, so a NULL that is refused comes from a trigger or a default.
        _ if is_null => Fault::Unexplained(failed(error)),
        Some(TOOBIG | CONSTRAINT | MISMATCH) => {
            Fault::Refused(Refusal::Unstorable, failed(error).to_string())
        }
        // A statement that does not compile, or a function in a trigger that fails on one row.
        Some(ERROR) => Fault::Unexplained(failed(error)),
        _ => failed(error).into(),
    }
}

/// Whether the error came from a connection that cannot write.
pub fn is_read_only(error: &Error) -> bool {
    let source = std::error::Error::source(error).and_then(|source| source.downcast_ref());
    source.and_then(code) == Some(READONLY)
}
