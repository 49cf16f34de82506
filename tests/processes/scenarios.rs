//! Makes tests of the scenarios that need nothing but a database.

/// Makes a test of each `module::scenario`, under the scenario's name and on a database of its own.
macro_rules! scenarios {
    ($(#[$attribute:meta])* on $database:expr =>) => {};
    ($(#[$attribute:meta])* on $database:expr => $module:ident::$scenario:ident, $($rest:tt)*) => {
        #[test]
        $(#[$attribute])*
        fn $scenario() {
            $crate::$module::$scenario(&$database);
        }
        scenarios! { $(#[$attribute])* on $database => $($rest)* }
    };
}
