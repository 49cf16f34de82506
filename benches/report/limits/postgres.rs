//! The contestants on PostgreSQL: hotcount, and a conditional upsert for each request.

use std::rc::Rc;

use hotcount::EngineBuilder;
use sqlx::{Executor, PgConnection, SqlSafeStr, query};

use super::contestant::{Audit, Caller, Contestant, Decision, Keys, Replicas, Rule, Setup, Tally};
use super::entry::Entry;
use super::ours::{Hotcount, Store};
use super::{POSTGRES, UPSERT};
use crate::Fallible;
use crate::database::postgres::server::Server;
use crate::output::Role;

/// The table has no column for the period, which spares it work that a real one would do.
const ADMIT: &str = "INSERT INTO quota VALUES ($1, 1) \
                     ON CONFLICT (key) DO UPDATE SET n = quota.n + 1 WHERE quota.n < $2";

/// Adds its contestants, and returns their method.
pub fn enter(entries: &mut Vec<Entry>, url: &str, role: Role) -> Fallible<String> {
    let (server, store) = (Rc::new(Server::new(url)?), POSTGRES);
    let (ours, plain) = (Hotcount(Rc::clone(&server)), Upsert(Rc::clone(&server)));
    entries.extend([
        Entry { name: "hotcount on PostgreSQL", role, store, contests: Box::new(ours) },
        Entry { name: UPSERT, role: Role::Plain, store, contests: Box::new(plain) },
    ]);
    Ok(format!(
        "{}, in a schema that is emptied after each turn. The upsert is one prepared statement, on a \
         connection for each caller.",
        server.describe()
    ))
}

impl Store for Rc<Server> {
    async fn replica(&self) -> EngineBuilder {
        self.builder()
    }

    async fn remove(&self, _: &str) {
        self.clear().await;
    }
}

struct Upsert(Rc<Server>);

struct Quota {
    server: Rc<Server>,
    limit: i64,
}

impl Contestant for Upsert {
    type Replicas = Quota;

    fn setups(&self) -> Vec<Setup> {
        [4, 8, 16, 32, 64].map(Setup::separate).into()
    }

    async fn start(&self, rule: Rule, _: Setup) -> Quota {
        let create = r#"CREATE TABLE quota (key text COLLATE "C" PRIMARY KEY, n bigint NOT NULL)"#;
        self.0.execute(create).await;
        Quota { server: Rc::clone(&self.0), limit: rule.limit.cast_signed() }
    }

    async fn finish(&self, _: Quota, _: &Keys, tally: Tally) -> Audit {
        let stored = self.0.number("SELECT SUM(n)::bigint FROM quota").await.cast_unsigned();
        self.0.clear().await;
        Audit { stored, expected: tally.admitted, batches: None }
    }
}

impl Replicas for Quota {
    type Caller = Session;

    async fn caller(&self, _: usize) -> Session {
        let mut connection = self.server.connect().await;
        connection.prepare(ADMIT.into_sql_str()).await.expect("a valid statement");
        Session { connection, limit: self.limit }
    }
}

struct Session {
    connection: PgConnection,
    limit: i64,
}

impl Caller for Session {
    async fn decide(&mut self, key: &str) -> Decision {
        let upsert = query(ADMIT).bind(key).bind(self.limit).execute(&mut self.connection);
        match upsert.await.expect("an upsert").rows_affected() {
            0 => Decision::Refused,
            _ => Decision::Admitted(None),
        }
    }
}
