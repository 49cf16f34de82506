//! Checks on a store's errors.

use hotcount::store::{Error, ErrorKind};

pub fn kind<T>(result: Result<T, Error>) -> Result<T, ErrorKind> {
    result.map_err(|error| error.kind())
}

/// All that a log could show of the error and its sources.
pub fn everything_in(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(|error| format!("{error} {error:?}")).collect::<Vec<_>>().join(" ")
}

/// Expects an error of this kind, with these words, that does not show `hunter2`, the password in
/// the tests' URLs. Returns [`everything_in`] it.
#[track_caller]
pub fn fails<T>(result: Result<T, Error>, kind: ErrorKind, words: &str) -> String {
    let Err(error) = result else { panic!("expected an error with {words:?}") };
    assert!(error.kind() == kind && error.to_string().contains(words), "{words:?}: {error:?}");
    let shown = everything_in(&error);
    assert!(!shown.contains("hunter2"), "{shown}");
    shown
}
