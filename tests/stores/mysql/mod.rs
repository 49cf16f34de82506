//! What is particular to MySQL and MariaDB.

mod columns;
mod connections;
#[cfg(feature = "unstable-store")]
mod locks;
#[cfg(feature = "unstable-store")]
mod packets;

use crate::support::Db;

fn is_mariadb(db: &Db) -> bool {
    db.url.starts_with("mariadb")
}

/// Creates a user with these privileges, and returns its URL. `hunter2` is its password.
async fn user(db: &Db, grants: &[(&str, &str)]) -> String {
    let user = format!("{}@'127.0.0.1'", db.name());
    db.run(&format!("CREATE USER {user} IDENTIFIED BY 'hunter2'")).await;
    for (privileges, table) in grants {
        db.run(&format!("GRANT {privileges} ON {table} TO {user}")).await;
    }
    let (scheme, rest) = db.url.split_once("://").unwrap();
    format!("{scheme}://{}:hunter2@{}", db.name(), rest.split_once('@').unwrap().1)
}
