//! From a URL to a pool.

use sqlx::mysql::{MySqlConnectOptions, MySqlSslMode};
use sqlx::{ConnectOptions, Connection as _};

use super::database::MySql;
use super::errors::not_connected;
use crate::stores::sql::{self, pool};
use crate::stores::url::{Address, Level, Parameters, Tls, Url, decoded};
use crate::stores::{Connection, Error};

/// The parameters that sqlx takes as they are. It skips any other in silence.
const PASSED_ON: &str =
    "charset collation socket statement-cache-capacity time-zone timezone tls-sni-servername";

pub async fn connect(url: &Url<'_>) -> Result<Connection, Error> {
    let options = parse(url)?;
    pool::try_once("MySQL", async {
        _ = options.connect().await.map_err(not_connected)?.close().await;
        Ok(())
    })
    .await?;
    Ok(sql::connection(MySql::new(pool::options().connect_lazy_with(options))))
}

fn parse(url: &Url<'_>) -> Result<MySqlConnectOptions, Error> {
    let Address { login, hosts, path, mut parameters } = url.address()?;
    if hosts.contains(',') {
        return Err(url
            .database
            .invalid("it names several hosts; give one that leads to the primary"));
    }
    // A URL for a Unix socket may have no host, which sqlx does not take after a login.
    let hosts = if hosts.is_empty() { "localhost" } else { hosts };
    let query = parameters.for_driver(|name| PASSED_ON.split(' ').any(|known| known == name));
    let malformed = || url.database.malformed();
    let plain = url::Url::parse(&format!("mysql://{login}{hosts}{path}?{query}"));
    let plain = plain.map_err(|_| malformed())?;
    // Statements are not logged, because their text holds the user's keys.
    let mut options =
        MySqlConnectOptions::from_url(&plain).map_err(|_| malformed())?.disable_statement_logging();

    if let Some(socket) = parameters.take("socketpath unixsocket") {
        options = options.socket(socket.value()?);
    }
    // JDBC gives the login as parameters.
    let [user, password] = [Some(plain.username()), plain.password()].map(|part| decoded(part?));
    if let Some(user) = parameters.take_agreeing("user username", user.as_deref())? {
        options = options.username(&user);
    }
    if let Some(password) = parameters.take_agreeing("password", password.as_deref())? {
        options = options.password(&password);
    }
    options = with_database(options, &mut parameters)?;
    options = with_tls(options, &Tls::take(&mut parameters, Level::Encrypted)?)?;
    parameters.finish()?;
    Ok(options)
}

fn with_database(
    mut options: MySqlConnectOptions,
    parameters: &mut Parameters<'_>,
) -> Result<MySqlConnectOptions, Error> {
    // Prisma's template ends in `schema=public`, which means nothing on MySQL.
    let schemas = parameters.take_all("schema").into_iter().filter(|s| s.text != "public");
    for database in schemas.chain(parameters.take_all("database db dbname")) {
        let name = database.agreeing_with(options.get_database())?;
        options = options.database(&name);
    }
    Ok(options)
}

fn with_tls(options: MySqlConnectOptions, tls: &Tls<'_>) -> Result<MySqlConnectOptions, Error> {
    let level = tls.level(Level::Preferred);
    let mut options = options.ssl_mode(match level {
        Level::Off => MySqlSslMode::Disabled,
        Level::Preferred => MySqlSslMode::Preferred,
        Level::Encrypted => MySqlSslMode::Required,
        Level::Issuer => MySqlSslMode::VerifyCa,
        Level::Identity => MySqlSslMode::VerifyIdentity,
    });
    if let Some(root) = tls.root_at(level)? {
        options = options.ssl_ca_from_pem(root);
    }
    if let [Some(certificate), Some(key)] = tls.identity_at(level, false)? {
        options = options.ssl_client_cert_from_pem(certificate).ssl_client_key_from_pem(key);
    }
    Ok(options)
}
