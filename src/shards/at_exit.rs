//! Runs a function when the process exits normally, which is the only notice that a `static` gets.

use std::ffi::c_int;

// SAFETY: this is the C standard's signature, and the C library is always linked. The call only
// stores the pointer, and a panic in an `extern "C"` function aborts instead of unwinding into C.
unsafe extern "C" {
    safe fn atexit(callback: extern "C" fn()) -> c_int;
}

/// It does nothing if the C library has no room for another callback.
pub(crate) fn at_exit(callback: extern "C" fn()) {
    _ = atexit(callback);
}
