//! From a URL to a client. Any part of a mistyped URL may be its password, so none is ever shown.
//!
//! The driver's default client takes no private CA, and panics on a machine with no root
//! certificates, so this builds its own.

use std::sync::Arc;
use std::time::Duration;

use clickhouse::Client;
use hyper_rustls::{ConfigBuilderExt, HttpsConnectorBuilder};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use percent_encoding::percent_decode_str;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::{ClientConfig, RootCertStore};
use url::Url;

use super::server::Server;
use super::table::Table;
use crate::store::{Connection, Error, ErrorKind};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Under the 3 s after which older servers close an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);

struct Target {
    secure: bool,
    origin: String,
    user: String,
    password: String,
    database: String,
    root_certificate: Option<String>,
}

pub async fn connect(url: &str) -> Result<Connection, Error> {
    let target = parse(url).ok_or_else(|| {
        invalid(
            "the ClickHouse URL is not valid; write it as clickhouse://user:password@host:8123/db \
             or clickhouses://user:password@host:8443/db?sslrootcert=ca.crt, with no other \
             parameter, and percent-encode any @ / ? # or & in its parts",
        )
    })?;
    let server = Server::new(client(target)?);
    let silent = |_| Error::new(ErrorKind::Unavailable, "ClickHouse did not answer in time");
    tokio::time::timeout(CONNECT_TIMEOUT, server.client()).await.map_err(silent)??;
    Ok(Connection(Arc::new(Table::on(server))))
}

fn invalid(message: &str) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

fn parse(text: &str) -> Option<Target> {
    let url = Url::parse(text).ok().filter(|url| url.fragment().is_none())?;
    // An @ past the host means that a password was cut in two, and its start taken for the host.
    if url[url::Position::BeforePath..].contains('@') {
        return None;
    }
    let decoded = |part| percent_decode_str(part).decode_utf8().ok().map(String::from);
    let secure = url.scheme() == "clickhouses";
    let (scheme, port) = if secure { ("https", 8443) } else { ("http", 8123) };
    let root_certificate = match url.query().unwrap_or_default() {
        "" => None,
        query if !secure || query.contains('&') => return None,
        query => Some(decoded(query.strip_prefix("sslrootcert=")?)?),
    };
    let database = url.path().strip_prefix('/').unwrap_or_default();
    Some(Target {
        secure,
        origin: format!("{scheme}://{}:{}", url.host_str()?, url.port().unwrap_or(port)),
        user: decoded(Some(url.username()).filter(|user| !user.is_empty()).unwrap_or("default"))?,
        password: decoded(url.password().unwrap_or_default())?,
        database: decoded(Some(database).filter(|database| !database.contains('/'))?)?,
        root_certificate,
    })
}

fn client(target: Target) -> Result<Client, Error> {
    let mut tcp = HttpConnector::new();
    tcp.set_nodelay(true);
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

fn tls(root_certificate: Option<String>) -> Result<ClientConfig, Error> {
    // Named, since rustls cannot choose when another crate turns on a second provider.
    #[allow(deprecated, reason = "ring is the provider that all of the drivers share")]
    let provider = rustls::crypto::ring::default_provider();
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions");
    let builder = match root_certificate {
        Some(path) => builder.with_root_certificates(roots_in(&path).ok_or_else(|| {
            invalid("sslrootcert does not name a readable file of PEM certificates")
        })?),
        None => builder
            .with_native_roots()
            .map_err(|_| invalid("this machine has no root certificates; give sslrootcert"))?,
    };
    Ok(builder.with_no_client_auth())
}

fn roots_in(path: &str) -> Option<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_file_iter(path).ok()? {
        roots.add(certificate.ok()?).ok()?;
    }
    (!roots.is_empty()).then_some(roots)
}
