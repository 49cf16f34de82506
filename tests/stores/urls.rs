//! URLs that are refused before anything is contacted.

use hotcount::store::{self, ErrorKind};

use crate::support::fails;

#[tokio::test]
async fn an_unknown_scheme_or_a_missing_feature_is_named() {
    fails(store::connect("oracle://127.0.0.1/db").await, ErrorKind::Invalid, "`oracle`");
    fails(store::connect("views.db").await, ErrorKind::Invalid, "sqlite://");
    #[cfg(not(feature = "postgres"))]
    fails(store::connect("postgres://").await, ErrorKind::Unsupported, "`postgres`");
    #[cfg(not(feature = "mysql"))]
    fails(store::connect("mariadb://").await, ErrorKind::Unsupported, "`mysql`");
    #[cfg(not(feature = "sqlite"))]
    fails(store::connect("sqlite::memory:").await, ErrorKind::Unsupported, "`sqlite`");
}

#[tokio::test]
async fn a_malformed_url_does_not_show_its_password() {
    for url in [
        "oracle://me:hunter2@127.0.0.1/db",
        "me:hunter2@127.0.0.1/db",
        "hunter2@127.0.0.1://db",
        "host=127.0.0.1 password=hunter2",
        "postgres:me:hunter2@127.0.0.1/db",
        "postgres://me:hunter2/db",
        "postgres://me:hunter2@127.0.0.1:port/db",
        "postgres://me:1/hunter2@127.0.0.1/db",
        "postgres://me:1?hunter2@127.0.0.1/db",
        "postgres://me:1#hunter2@127.0.0.1/db",
        "postgres://me@127.0.0.1/db?sslmode=require?password=hunter2",
        "mysql:me:hunter2@127.0.0.1/db",
        "mysql://me:hunter2/db",
        "mysql://me:hunter2@127.0.0.1:port/db",
        "mysql://me:1/hunter2@127.0.0.1/db",
        "mariadb://me:1?hunter2@127.0.0.1/db",
        "mariadb://me:1#hunter2@127.0.0.1/db",
        "mysql://me@127.0.0.1/db?ssl-mode=required?password=hunter2",
        "sqlite::memory:?mode=hunter2",
    ] {
        let error = store::connect(url).await.unwrap_err();
        assert_ne!(error.kind(), ErrorKind::Unavailable, "{url}");
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{error:?}");
    }
}
