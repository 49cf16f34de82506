//! From a URL to a client. Any part of a mistyped URL may be its password, so none is ever shown.

use std::time::Duration;

use mongodb::Client;
use mongodb::bson::doc;
use mongodb::error::{Error as DriverError, ErrorKind as Cause};
use mongodb::options::ClientOptions;

use super::failure::explain;
use super::stalled::APP_NAME;
use crate::store::{Connection, Error, ErrorKind};

/// Within the engine's default timeout, so that an outage is known to have applied nothing.
const FIND_PRIMARY: Duration = Duration::from_secs(5);

pub async fn connect(url: &str) -> Result<Connection, Error> {
    let (_, rest) = url.split_once("://").ok_or_else(invalid)?;
    // An @ past the hosts means that a password was cut in two, and its start taken for a host.
    if rest.find(['/', '?', '#']).is_some_and(|end| rest[end..].contains('@')) {
        return Err(invalid());
    }
    let mut options = ClientOptions::parse(url).await.map_err(|error| unusable(&error))?;
    let name = options.default_database.clone().ok_or_else(invalid)?;
    options.server_selection_timeout.get_or_insert(FIND_PRIMARY);
    options.app_name.get_or_insert_with(|| APP_NAME.into());
    let database = Client::with_options(options).map_err(|error| unusable(&error))?.database(&name);
    database.run_command(doc! { "ping": 1 }).await.map_err(|error| explain(&error))?;
    Ok(super::from_mongodb_3_database(database))
}

fn unusable(error: &DriverError) -> Error {
    match *error.kind {
        Cause::DnsResolve { .. } | Cause::InvalidTlsConfig { .. } | Cause::Io(_) => explain(error),
        _ => invalid(),
    }
}

fn invalid() -> Error {
    let message = "the MongoDB URL is not valid; write it as \
        mongodb://user:password@host:port,host:port/database?replicaSet=name, with a database and \
        only options that the driver knows, and percent-encode any @ : / ? # or % in its parts";
    Error::new(ErrorKind::Invalid, message)
}
