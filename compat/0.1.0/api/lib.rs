//! The public API of 0.1.0. Nothing here runs: it only has to compile.
#![allow(dead_code, deprecated, clippy::type_complexity)]

mod traits;

/// Compiling the calls against the release proves that they ask for no more than it offered.
macro_rules! calls_against {
    ($module:ident, $version:ident) => {
        mod $module {
            use $version as version;
            mod memory {
                include!("memory.rs");
            }
            mod stored {
                include!("stored.rs");
            }
        }
    };
}

calls_against!(released, release);
calls_against!(today, hotcount);
