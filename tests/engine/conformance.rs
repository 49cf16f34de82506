//! The conformance suite on each store.

mod memory {
    use hotcount::store::conformance::Subject;

    fn subject() -> Subject {
        let store = hotcount::store::memory::MemoryStore::new();
        Subject::new(move || std::future::ready(Ok(store.connection())))
    }

    hotcount::store_conformance!(subject());
}

#[cfg(feature = "sqlite")]
mod sqlite {
    use hotcount::store::conformance::Subject;

    fn subject() -> Subject {
        let directory = tempfile::tempdir().unwrap();
        Subject::new(move || {
            let url = format!("sqlite://{}", directory.path().join("counts.db").display());
            async move { hotcount::store::connect(&url).await }
        })
    }

    hotcount::store_conformance!(subject());
}

#[cfg(any(feature = "postgres", feature = "mysql"))]
fn server(variable: &str) -> hotcount::store::conformance::Subject {
    let url = std::env::var(variable)
        .unwrap_or_else(|_| panic!("set {variable} to a URL; `scripts/servers start` gives one"));
    hotcount::store::conformance::Subject::new(move || {
        let url = url.clone();
        async move { hotcount::store::connect(&url).await }
    })
}

#[cfg(feature = "postgres")]
mod postgres {
    hotcount::store_conformance!(
        #[ignore = "needs PostgreSQL"]
        super::server("HOTCOUNT_TEST_POSTGRES")
    );
}

#[cfg(feature = "postgres")]
mod pgbouncer {
    hotcount::store_conformance!(
        #[ignore = "needs PostgreSQL"]
        super::server("HOTCOUNT_TEST_PGBOUNCER")
    );
}

#[cfg(feature = "mysql")]
mod mysql {
    hotcount::store_conformance!(
        #[ignore = "needs MySQL"]
        super::server("HOTCOUNT_TEST_MYSQL")
    );
}

#[cfg(feature = "mysql")]
mod mariadb {
    hotcount::store_conformance!(
        #[ignore = "needs MariaDB"]
        super::server("HOTCOUNT_TEST_MARIADB")
    );
}
