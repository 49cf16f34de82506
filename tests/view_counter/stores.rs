//! Choosing a store. What happens to the counts in one is in `tests/processes`.

use std::fs;

use crate::process::example;
use crate::server::Server;

/// The exit code and the output of a start that fails, and leaves no file.
fn refusal(flags: &[&str]) -> (Option<i32>, String) {
    let dir = tempfile::tempdir().unwrap();
    let output = example("view_counter").args(flags).current_dir(&dir).output().unwrap();
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 0);
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[cfg(feature = "sqlite")]
#[test]
fn the_default_is_a_file_in_the_working_directory() {
    let dir = tempfile::tempdir().unwrap();
    let _server = Server::spawn(example("view_counter").current_dir(&dir));
    assert!(dir.path().join("views.db").exists());
}

#[cfg(not(feature = "sqlite"))]
#[test]
fn the_default_names_its_missing_feature() {
    let (code, output) = refusal(&[]);
    assert!(
        code == Some(1) && output.contains("feature") && output.contains("`sqlite`"),
        "{output}"
    );
}

#[test]
fn each_scheme_is_in_the_help_and_names_its_missing_feature() {
    let (_, help) = refusal(&["--help"]);
    for (feature, is_on, schemes) in [
        ("sqlite", cfg!(feature = "sqlite"), &["sqlite"][..]),
        ("postgres", cfg!(feature = "postgres"), &["postgres", "postgresql"]),
        ("mysql", cfg!(feature = "mysql"), &["mysql", "mariadb"]),
        ("redis", cfg!(feature = "redis"), &["redis", "rediss", "valkey", "valkeys"]),
        ("mongodb", cfg!(feature = "mongodb"), &["mongodb", "mongodb+srv"]),
        ("clickhouse", cfg!(feature = "clickhouse"), &["clickhouse", "clickhouses"]),
    ] {
        for scheme in schemes {
            assert!(help.contains(&format!(" {scheme}://")), "{help}");
            if !is_on {
                let (code, output) = refusal(&["--store", &format!("{scheme}://127.0.0.1/db")]);
                assert!(code == Some(1) && output.contains(&format!("`{feature}`")), "{output}");
            }
        }
    }
}

#[test]
fn the_demo_stays_out_of_databases() {
    let (code, output) = refusal(&["--demo", "--store", "sqlite://views.db"]);
    assert!(code == Some(2) && output.contains("made-up views"), "{output}");

    let dir = tempfile::tempdir().unwrap();
    let _server = Server::spawn(example("view_counter").arg("--demo").current_dir(&dir));
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 0);
}

#[test]
fn no_refusal_shows_the_password() {
    let bad_port = "postgres://me:hunter2@127.0.0.1:port/db";
    for (flags, expected) in [
        (&["--store", bad_port][..], 1),
        (&["--store", "postgress://me:hunter2@127.0.0.1/db"], 1),
        (&["--store", "me:hunter2@127.0.0.1/db"], 1),
        (&["--store", bad_port, "--demo"], 2),
        (&["--listen", bad_port], 2),
        (&[bad_port], 2),
    ] {
        let (code, output) = refusal(flags);
        assert_eq!(code, Some(expected), "{output}");
        assert!(output.starts_with("error: ") && !output.contains("hunter2"), "{output}");
    }
}
