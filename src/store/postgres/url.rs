//! From a URL to a pool. Any part of a mistyped URL may be its password, so none is ever shown.

use sqlx::postgres::PgConnectOptions;

use super::session::unavailable;
use crate::store::sql::pool;
use crate::store::{Connection, Error, ErrorKind};

/// The parameters that sqlx knows. It would log any other with its value.
const PARAMETERS: &str = "application_name dbname host hostaddr options password port ssl-ca \
    ssl-cert ssl-key ssl-mode ssl-root-cert sslcert sslkey sslmode sslrootcert \
    statement-cache-capacity user";

pub async fn connect(url: &str) -> Result<Connection, Error> {
    // PgBouncer refuses `extra_float_digits`.
    let options = parse(url)?.extra_float_digits(None);
    pool::open("PostgreSQL", options, refused).await.map(super::from_sqlx_0_9_pool)
}

fn parse(url: &str) -> Result<PgConnectOptions, Error> {
    let invalid = || {
        let message = "the PostgreSQL URL is not valid; write it as \
            postgres://user:password@host:port/database?sslmode=verify-full, and percent-encode \
            any @ / ? # or & in its parts";
        Error::new(ErrorKind::Invalid, message)
    };
    let (_, rest) = url.split_once("://").ok_or_else(invalid)?;
    // An @ past the host means that a password was cut in two, and its start taken for the host.
    if rest.find(['/', '?', '#']).is_some_and(|end| rest[end..].contains('@')) {
        return Err(invalid());
    }
    let (base, query) = url.split_once('?').unwrap_or((url, ""));
    let (known, unknown): (Vec<_>, Vec<_>) =
        query.split('&').filter(|pair| !pair.is_empty()).partition(|pair| {
            let name = pair.split(['=', '[', '%']).next().unwrap_or_default();
            let exact = name == "options" || pair[name.len()..].starts_with('=');
            exact && PARAMETERS.split(' ').any(|known| known == name)
        });
    if !unknown.is_empty() {
        tracing::warn!(count = unknown.len(), "ignoring unknown parameters in the PostgreSQL URL");
    }
    format!("{base}?{}", known.join("&")).parse().map_err(|_| invalid())
}

/// The server's own words would quote the user and database names.
fn refused(error: &sqlx::Error) -> Error {
    let Some(code) = error.as_database_error().and_then(|error| error.code()) else {
        return unavailable(error);
    };
    let (kind, cause) = match &*code {
        "28P01" => (ErrorKind::Invalid, "password authentication failed"),
        "28000" => (ErrorKind::Invalid, "the user is unknown, or pg_hba.conf does not admit it"),
        "3D000" => (ErrorKind::Invalid, "the database does not exist"),
        "53300" => (ErrorKind::Unavailable, "it has too many connections"),
        "57P03" => (ErrorKind::Unavailable, "it is starting up or shutting down"),
        _ => (ErrorKind::Unavailable, "its log has the reason"),
    };
    Error::new(kind, format_args!("PostgreSQL refused the connection: {cause} (SQLSTATE {code})"))
}
