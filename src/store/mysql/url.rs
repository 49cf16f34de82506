//! From a URL to a pool. Any part of a mistyped URL may be its password, so none is ever shown.

use sqlx::mysql::MySqlConnectOptions;

use super::errors::{number, unavailable};
use crate::store::sql::pool;
use crate::store::{Connection, Error, ErrorKind};

/// The parameters that sqlx knows. It skips any other in silence, even a mistyped `ssl-mode`.
const PARAMETERS: &str = "charset collation socket ssl-ca ssl-cert ssl-key ssl-mode sslca sslcert \
    sslkey sslmode statement-cache-capacity time-zone timezone tls-sni-servername";

pub async fn connect(url: &str) -> Result<Connection, Error> {
    pool::open("MySQL", parse(url)?, refused).await.map(super::from_sqlx_0_9_pool)
}

fn parse(url: &str) -> Result<MySqlConnectOptions, Error> {
    let invalid = || {
        let message = "the MySQL URL is not valid; write it as \
            mysql://user:password@host:port/database?ssl-mode=verify_identity, and percent-encode \
            any @ / ? # or & in its parts";
        Error::new(ErrorKind::Invalid, message)
    };
    let (_, rest) = url.split_once("://").ok_or_else(invalid)?;
    // An @ past the host means that a password was cut in two, and its start taken for the host.
    if rest.find(['/', '?', '#']).is_some_and(|end| rest[end..].contains('@')) {
        return Err(invalid());
    }
    let (_, query) = url.split_once('?').unwrap_or_default();
    let names = query.split('&').filter_map(|pair| pair.split('=').next());
    let known = |name: &&str| name.is_empty() || PARAMETERS.split(' ').any(|known| known == *name);
    let count = names.filter(|name| !known(name)).count();
    if count > 0 {
        tracing::warn!(count, "ignoring unknown parameters in the MySQL URL");
    }
    url.parse().map_err(|_| invalid())
}

/// The server's own words would quote the user and database names.
fn refused(error: &sqlx::Error) -> Error {
    let Some(number) = number(error) else { return unavailable(error) };
    let (kind, cause) = match number {
        1045 | 1698 => (ErrorKind::Invalid, "the user or password is wrong, or the user needs TLS"),
        1044 => (ErrorKind::Invalid, "the user has no access to the database"),
        1049 | 1102 => (ErrorKind::Invalid, "the database does not exist"),
        1130 => (ErrorKind::Invalid, "no user may connect from this host"),
        3159 => (ErrorKind::Invalid, "it needs TLS"),
        1115 | 1253 | 1273 | 1298 => {
            (ErrorKind::Invalid, "it lacks the character set, collation or time zone")
        }
        1040 | 1203 | 1226 => (ErrorKind::Unavailable, "it has too many connections"),
        _ => (ErrorKind::Unavailable, "its manual explains the number"),
    };
    Error::new(kind, format_args!("MySQL refused the connection: {cause} (error {number})"))
}
