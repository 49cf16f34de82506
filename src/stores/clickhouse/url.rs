//! From a URL to a client.
//!
//! The driver's default client takes no private CA, and panics on a machine with no root
//! certificates, so this builds its own.

use std::sync::Arc;
use std::time::Duration;

use clickhouse::Client;
use hyper_rustls::{ConfigBuilderExt, HttpsConnectorBuilder};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use rustls::{ClientConfig, RootCertStore};
use rustls_pki_types::{CertificateDer, pem::PemObject};

use super::server::Server;
use super::store::ClickHouse;
use super::table::Table;
use crate::stores::url::{Address, Database, Level, Tls, Url, decoded};
use crate::stores::{Connection, Error, ErrorKind};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Older servers close an idle connection after 3 s, so the client drops it sooner.
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);

struct Target {
    secure: bool,
    origin: String,
    user: String,
    password: String,
    database: String,
    root_certificate: Option<Vec<u8>>,
}

pub async fn connect(url: &Url<'_>) -> Result<Connection, Error> {
    let server = Server::new(client(parse(url)?)?);
    let silent = |_| Error::new(ErrorKind::Unavailable, "ClickHouse did not answer in time");
    tokio::time::timeout(CONNECT_TIMEOUT, server.client()).await.map_err(silent)??;
    Ok(Connection::to(Arc::new(ClickHouse::new(Table::on(server)))))
}

fn parse(url: &Url<'_>) -> Result<Target, Error> {
    let malformed = || Database::ClickHouse.malformed();
    let Address { login, hosts, path, mut parameters } = url.address()?;
    parameters.refuse("sslcert sslkey", "", "is not supported: the store sends no certificate")?;
    let tls = Tls::take(&mut parameters, Level::Identity)?;
    let https = parameters.take("protocol").is_some_and(|protocol| protocol.is_any_of("https"));
    let secure = tls.is_on(https || url.scheme == "clickhouses")?;

    let server =
        url::Url::parse(&format!("clickhouse://{login}{hosts}")).map_err(|_| malformed())?;
    let host = server.host_str().filter(|host| !host.contains(',')).ok_or_else(malformed)?;
    let (scheme, port) = if secure { ("https", 8443) } else { ("http", 8123) };
    let database = Some(path.trim_matches('/')).filter(|path| !path.contains('/'));
    let mut part = |keys, usual: &str| {
        let usual = decoded(usual).ok_or_else(malformed)?;
        parameters.take_agreeing(keys, Some(&usual)).map(|given| given.unwrap_or(usual))
    };
    let user = part("user username", server.username())?;
    let password = part("password", server.password().unwrap_or_default())?;
    let database = part("database", database.ok_or_else(malformed)?)?;
    parameters.finish()?;
    Ok(Target {
        secure,
        origin: format!("{scheme}://{host}:{}", server.port().unwrap_or(port)),
        user: if user.is_empty() { "default".into() } else { user },
        password,
        database,
        root_certificate: tls.root_at(Level::Identity)?,
    })
}

fn client(target: Target) -> Result<Client, Error> {
    let mut tcp = HttpConnector::new();
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    tcp.enforce_http(!target.secure);
    let mut pool = legacy::Client::builder(TokioExecutor::new());
    pool.pool_idle_timeout(IDLE_TIMEOUT);
    let client = if target.secure {
        let tls = HttpsConnectorBuilder::new().with_tls_config(tls(target.root_certificate)?);
        Client::with_http_client(pool.build(tls.https_only().enable_http1().wrap_connector(tcp)))
    } else {
        Client::with_http_client(pool.build(tcp))
    };
    let client =
        client.with_url(target.origin).with_user(target.user).with_password(target.password);
    Ok(if target.database.is_empty() { client } else { client.with_database(target.database) })
}

fn tls(root_certificate: Option<Vec<u8>>) -> Result<ClientConfig, Error> {
    // The provider is named, since rustls cannot choose when another crate turns on a second provider.
    #[allow(deprecated, reason = "ring is the provider that all of the drivers share")]
    let provider = rustls::crypto::ring::default_provider();
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions");
    let builder = match root_certificate {
        Some(pem) => builder.with_root_certificates(roots_in(&pem).ok_or_else(|| {
            Error::invalid("the file that sslrootcert names has no certificates")
        })?),
        None => builder.with_native_roots().map_err(|_| {
            Error::invalid("this machine has no root certificates; give sslrootcert")
        })?,
    };
    Ok(builder.with_no_client_auth())
}

fn roots_in(pem: &[u8]) -> Option<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(pem) {
        roots.add(certificate.ok()?).ok()?;
    }
    (!roots.is_empty()).then_some(roots)
}
