//! The errors for a format or a name that the database records otherwise.

use std::fmt::Display;

use super::{Error, ErrorKind};

pub fn newer_format(found: impl Display, known: impl Display) -> Error {
    let message = format!(
        "the database is in hotcount's format version {found}, and this release reads version \
         {known}; upgrade hotcount"
    );
    Error::new(ErrorKind::NewerFormat, message)
}

/// Fails with `Mismatch` unless the two descriptions of the name agree.
pub fn check_name(name: &str, wanted: &str, recorded: &str) -> Result<(), Error> {
    if wanted == recorded {
        return Ok(());
    }
    let message = format!("cannot open {name:?} as {wanted}: it is recorded as {recorded}");
    Err(Error::new(ErrorKind::Mismatch, message))
}
