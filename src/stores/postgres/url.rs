//! From a URL to a pool.

use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::{ConnectOptions, Connection as _, Executor, PgConnection};

use super::database::Postgres;
use super::errors::{failed, not_connected};
use crate::stores::sql::{self, Row, pool};
use crate::stores::url::{Address, Level, Parameter, Parameters, Tls, Url};
use crate::stores::{Connection, Error, ErrorKind};

/// The parameters that sqlx takes as they are. It would log any other with its value.
const PASSED_ON: &str =
    "application_name dbname host hostaddr options password port statement-cache-capacity user";

/// Whether the session can write, and the schema in which it finds or would create hotcount's tables.
const ABOUT_SESSION: &str = "SELECT (current_setting('transaction_read_only') = 'off')::text, \
    coalesce((SELECT n.nspname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace \
      WHERE c.oid = to_regclass('hotcount_counters')), current_schema())::text";

struct Target<'a> {
    options: PgConnectOptions,
    /// The URL asks for a server that takes writes.
    needs_primary: bool,
    schemas: Vec<Parameter<'a>>,
}

pub async fn connect(url: &Url<'_>) -> Result<Connection, Error> {
    let target = parse(url)?;
    pool::try_once("PostgreSQL", async {
        let mut first = target.options.connect().await.map_err(not_connected)?;
        let checked = target.check(&mut first).await;
        _ = first.close().await;
        checked
    })
    .await?;
    let mut pool = pool::options();
    if target.needs_primary {
        pool = pool.after_connect(|connection: &mut PgConnection, _| {
            Box::pin(async move {
                let row = connection.fetch_one(sqlx::raw_sql(ABOUT_SESSION)).await?;
                check_writable(&row).map_err(|error| sqlx::Error::Configuration(error.into()))
            })
        });
    }
    Ok(sql::connection(Postgres::new(pool.connect_lazy_with(target.options))))
}

fn parse<'a>(url: &Url<'a>) -> Result<Target<'a>, Error> {
    let Address { login, hosts, path, mut parameters } = url.address()?;
    let passed_on =
        |name: &str| name.starts_with("options[") || PASSED_ON.split(' ').any(|n| n == name);
    let (mut hosts, mut query) = (hosts, parameters.for_driver(passed_on));
    // libpq takes a login with no host, as in `user@/db?host=/run/postgresql`, and sqlx does not. So
    // a placeholder goes there, which the default host and then the URL's own parameters override.
    if hosts.is_empty() && !login.is_empty() {
        let default = PgConnectOptions::new_without_pgpass();
        let is_given = form_urlencoded::parse(query.as_bytes()).any(|(name, _)| name == "host");
        query = if is_given { query } else { format!("host={}&{query}", default.get_host()) };
        hosts = "localhost";
    }
    let several =
        url.database.invalid("it names several hosts; give one that leads to the primary");
    let options: PgConnectOptions = match format!("postgres://{login}{hosts}{path}?{query}").parse()
    {
        _ if hosts.contains(',') => return Err(several),
        parsed => parsed.map_err(|_| url.database.malformed())?,
    };
    if options.get_host().contains(',') {
        return Err(several);
    }
    // PgBouncer refuses `extra_float_digits`. Statements are not logged, because their text holds
    // the user's keys.
    let options = options.extra_float_digits(None).disable_statement_logging();
    let bare_ssl = if url.jdbc { Level::Identity } else { Level::Encrypted };
    let options = with_tls(options, &Tls::take(&mut parameters, bare_ssl)?)?;

    refuse_unsupported(&mut parameters)?;
    let needs_primary = match parameters.take("targetservertype targetsessionattrs") {
        Some(wanted) if wanted.is_any_of("master primary readwrite") => true,
        Some(wanted) if !wanted.is_any_of("any preferprimary prefersecondary preferstandby") => {
            return Err(wanted.refused("must allow the primary, since hotcount writes"));
        }
        _ => false,
    };
    let schemas = parameters.take_all("currentschema schema schemasearchpath searchpath");
    parameters.finish()?;
    Ok(Target { options, needs_primary, schemas })
}

fn refuse_unsupported(parameters: &mut Parameters<'_>) -> Result<(), Error> {
    let why = "needs channel binding, which sqlx lacks; remove it, and use sslmode=verify-full";
    parameters.refuse("channelbinding", "disable prefer", why)?;
    parameters.refuse("gssencmode", "allow disable prefer", "needs GSSAPI, which sqlx lacks")?;
    parameters.refuse("sslcertmode", "allow", "is not supported by sqlx")?;
    parameters.refuse("requireauth requirepeer", "", "is not supported by sqlx")
}

fn with_tls(options: PgConnectOptions, tls: &Tls<'_>) -> Result<PgConnectOptions, Error> {
    // The default comes from `PGSSLMODE`.
    let level = tls.level(match options.get_ssl_mode() {
        PgSslMode::Disable | PgSslMode::Allow => Level::Off,
        PgSslMode::Prefer => Level::Preferred,
        PgSslMode::Require => Level::Encrypted,
        PgSslMode::VerifyCa => Level::Issuer,
        PgSslMode::VerifyFull => Level::Identity,
    });
    let mut options = options.ssl_mode(match level {
        Level::Off => PgSslMode::Disable,
        Level::Preferred => PgSslMode::Prefer,
        Level::Encrypted => PgSslMode::Require,
        Level::Issuer => PgSslMode::VerifyCa,
        Level::Identity => PgSslMode::VerifyFull,
    });
    if let Some(root) = tls.root_at(level)? {
        options = options.ssl_root_cert_from_pem(root);
    }
    let in_environment =
        ["PGSSLCERT", "PGSSLKEY"].iter().any(|name| std::env::var_os(name).is_some());
    let [certificate, key] = tls.identity_at(level, in_environment)?;
    options = certificate.into_iter().fold(options, PgConnectOptions::ssl_client_cert_from_pem);
    options = key.into_iter().fold(options, PgConnectOptions::ssl_client_key_from_pem);
    Ok(options)
}

impl Target<'_> {
    async fn check(&self, connection: &mut PgConnection) -> Result<(), Error> {
        if !self.needs_primary && self.schemas.is_empty() {
            return Ok(());
        }
        let row = connection.fetch_one(sqlx::raw_sql(ABOUT_SESSION)).await.map_err(failed)?;
        let reached = row.nullable(1)?.unwrap_or_default();
        // A schema parameter is checked and not followed, since counts may already be stored in the
        // schema that the connection reaches.
        for schema in &self.schemas {
            let value = schema.value()?;
            let mut path = value.split(',').map(|name| name.trim().trim_matches('"'));
            if path.find(|name| !["", "$user"].contains(name)).is_some_and(|first| first != reached)
            {
                return Err(schema.refused(format_args!(
                    "does not name the schema that this connection reaches, {reached:?}; remove it \
                     to count there, or choose another with options=-csearch_path%3DNAME"
                )));
            }
        }
        if self.needs_primary { check_writable(&row) } else { Ok(()) }
    }
}

fn check_writable(about_session: &sqlx::postgres::PgRow) -> Result<(), Error> {
    let message =
        "the PostgreSQL server is read-only, and target_session_attrs asks for the primary";
    match about_session.field(0)? {
        true => Ok(()),
        false => Err(Error::new(ErrorKind::Unavailable, message)),
    }
}
