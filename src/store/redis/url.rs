//! From a URL to a client. Any part of a mistyped URL may be its password, so none is ever shown.

use std::collections::HashMap;

use redis::cluster::ClusterClient;
use redis::{ClientTlsConfig, ConnectionInfo, IntoConnectionInfo, TlsCertificates, Value};

use super::failure::not_connected;
use super::layout::Layout;
use super::link::{CONNECT_TIMEOUT, Client, connect_single};
use super::store;
use crate::store::{Connection, Error, ErrorKind};

const PARAMETERS: [&str; 5] = ["prefix", "protocol", "sslcert", "sslkey", "sslrootcert"];

/// Scripts have flags since this version.
const OLDEST_VERSION: u32 = 7;

/// Enough to follow redirections and to sit out a brief migration. The engine does the rest.
const CLUSTER_RETRIES: u32 = 8;
const CLUSTER_RETRY_MILLIS: (u64, u64) = (5, 200);

struct Target {
    seeds: Vec<ConnectionInfo>,
    certificates: Option<TlsCertificates>,
    layout: Layout,
}

pub async fn connect(url: &str) -> Result<Connection, Error> {
    let target = parse(url)?;
    let mut failure = malformed();
    for seed in &target.seeds {
        match client_through(seed, &target).await {
            Ok(client) => return Ok(store::connection(client, target.layout)),
            Err(error) if error.kind() == ErrorKind::Unavailable => failure = error,
            Err(error) => return Err(error),
        }
    }
    Err(failure)
}

fn invalid(message: &str) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

fn malformed() -> Error {
    invalid(
        "the Redis URL is not valid; write it as redis://user:password@host:port/0, and \
        percent-encode any @ / ? # or & in its parts",
    )
}

fn parse(url: &str) -> Result<Target, Error> {
    let (scheme, rest) = url.split_once("://").ok_or_else(malformed)?;
    let (authority, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    // An @ past the host means that a password was cut in two, and its start taken for the host.
    if tail.contains(['@', '#']) {
        return Err(malformed());
    }
    let (login, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
    let urls = hosts.split(',').map(|host| format!("{scheme}://{login}{host}{tail}"));
    let urls: Option<Vec<_>> = urls.map(|url| redis::parse_redis_url(&url)).collect();
    let urls = urls.ok_or_else(malformed)?;

    let parameters: HashMap<_, _> = urls[0].query_pairs().into_owned().collect();
    if !parameters.keys().all(|name| PARAMETERS.contains(&name.as_str())) {
        let known = PARAMETERS.join(", ");
        return Err(invalid(&format!("the Redis URL has an unknown parameter; it takes {known}")));
    }
    let certificates = certificates(&parameters)?;
    if certificates.is_some() && !matches!(scheme, "rediss" | "valkeys") {
        return Err(invalid("the Redis URL names certificates, so it must begin with rediss://"));
    }
    let seed = |url| {
        let info = IntoConnectionInfo::into_connection_info(url).map_err(|_| malformed())?;
        let tcp = info.tcp_settings().clone().set_nodelay(true);
        Ok(info.set_tcp_settings(tcp))
    };
    Ok(Target {
        seeds: urls.into_iter().map(seed).collect::<Result<_, Error>>()?,
        certificates,
        layout: Layout::new(parameters.get("prefix").map_or("hotcount", String::as_str))?,
    })
}

fn certificates(parameters: &HashMap<String, String>) -> Result<Option<TlsCertificates>, Error> {
    let file = |name: &str| {
        let read = parameters.get(name).map(std::fs::read).transpose();
        read.map_err(|error| invalid(&format!("cannot read the Redis URL's {name}: {error}")))
    };
    let client_tls = match (file("sslcert")?, file("sslkey")?) {
        (Some(client_cert), Some(client_key)) => Some(ClientTlsConfig { client_cert, client_key }),
        (None, None) => None,
        _ => return Err(invalid("the Redis URL needs both sslcert and sslkey, or neither")),
    };
    let root_cert = file("sslrootcert")?;
    let any = client_tls.is_some() || root_cert.is_some();
    Ok(any.then_some(TlsCertificates { client_tls, root_cert }))
}

/// Asks one server what it is.
async fn client_through(seed: &ConnectionInfo, target: &Target) -> Result<Client, Error> {
    let client = match target.certificates.clone() {
        Some(certificates) => redis::Client::build_with_tls(seed.clone(), certificates),
        None => redis::Client::open(seed.clone()),
    };
    let client = client.map_err(|_| invalid("the Redis URL's certificates are not valid PEM"))?;
    let (mut connection, hello) = (connect_single(&client).await?, redis::cmd("HELLO"));
    let reply = tokio::time::timeout(CONNECT_TIMEOUT, hello.query_async(&mut connection)).await;
    let about: HashMap<String, Value> = reply
        .map_err(|_| Error::new(ErrorKind::Unavailable, "Redis did not answer in time"))?
        .map_err(|error| not_connected(&error))?;
    let text = |field| about.get(field).and_then(|v| redis::from_redis_value_ref::<String>(v).ok());
    let major = text("version").and_then(|version| version.split('.').next()?.parse().ok());
    let unsupported = |message| Err(Error::new(ErrorKind::Unsupported, message));
    match text("mode").as_deref() {
        _ if major.is_some_and(|major: u32| major < OLDEST_VERSION) => {
            unsupported("hotcount needs Redis 7.0 or later, or Valkey")
        }
        Some("sentinel") => unsupported("this is a Sentinel; give an address of the primary"),
        Some("cluster") => cluster_client(target),
        _ if target.seeds.len() > 1 => {
            Err(invalid("the Redis URL names several hosts, but they are not a Cluster"))
        }
        _ => Ok(Client::Single(Box::new(client))),
    }
}

fn cluster_client(target: &Target) -> Result<Client, Error> {
    let mut builder = ClusterClient::builder(target.seeds.clone())
        .tcp_settings(target.seeds[0].tcp_settings().clone())
        .overall_response_timeout(None)
        .retries(CLUSTER_RETRIES)
        .min_retry_wait(CLUSTER_RETRY_MILLIS.0)
        .max_retry_wait(CLUSTER_RETRY_MILLIS.1);
    if let Some(certificates) = target.certificates.clone() {
        builder = builder.certs(certificates);
    }
    let client = builder.build().map_err(|error| not_connected(&error))?;
    Ok(Client::Cluster(Box::new(client)))
}
