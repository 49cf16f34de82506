//! Tells one database from another by its URL, without the password.
//!
//! A journal records the fingerprint, so what goes into it is a part of that stored format.

use std::env;

use super::{Database, Url};
use crate::stores::Error;
use crate::stores::logic::fingerprint::Fingerprint;

/// The variables with which PostgreSQL's driver fills in what a URL leaves out.
const POSTGRES_VARIABLES: [&str; 6] =
    ["PGHOST", "PGHOSTADDR", "PGPORT", "PGDATABASE", "PGUSER", "PGOPTIONS"];

/// `None` for a database in memory, which no later process can reach.
pub fn fingerprint(url: &Url<'_>) -> Result<Option<u128>, Error> {
    let start = Fingerprint::EMPTY.and(format_args!("{}\0", url.database.name()));
    if url.database == Database::Sqlite {
        let (path, query) = url.rest.split_once('?').unwrap_or((url.rest, ""));
        let path = path.strip_prefix("//").unwrap_or(path);
        if path.ends_with(":memory:") || query.split('&').any(|pair| pair == "mode=memory") {
            return Ok(None);
        }
        let path = std::path::absolute(path).map_err(|_| url.database.malformed())?;
        return Ok(Some(start.and(format_args!("{}", path.display())).value()));
    }
    let address = url.address()?;
    let hosts = address.hosts.to_ascii_lowercase().replace("localhost", "127.0.0.1");
    let path = address.path.trim_matches('/');
    let mut fingerprint = start.and(format_args!("{hosts}\0{path}\0"));
    for parameter in address.parameters.that_choose_data() {
        fingerprint = fingerprint.and(format_args!("{parameter}\0"));
    }
    // On PostgreSQL alone, the user chooses the schema.
    if url.database == Database::Postgres {
        let user = address.login.split([':', '@']).next().unwrap_or_default();
        let variables = POSTGRES_VARIABLES.map(|name| env::var(name).unwrap_or_default());
        fingerprint = fingerprint.and(format_args!("{user}\0{}", variables.join("\0")));
    }
    Ok(Some(fingerprint.value()))
}
