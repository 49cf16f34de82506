//! A borrowed connection that runs scripts, and what its errors mean.

use std::str::FromStr;

use sqlx::pool::PoolConnection;
use sqlx::postgres::{PgDatabaseError, PgRow, PgSeverity};
use sqlx::{AssertSqlSafe, Executor, PgPool, Postgres, Row};

use crate::store::contract::Refusal;
use crate::store::sql::{Fault, format};
use crate::store::{Error, ErrorKind};

pub struct Session {
    connection: PoolConnection<Postgres>,
    /// It may be inside a transaction or a reply, so the pool must not lend it again.
    dirty: bool,
    /// The connection itself has failed.
    broken: bool,
}

impl Session {
    pub async fn acquire(pool: &PgPool) -> Result<Self, Error> {
        let connection = pool.acquire().await.map_err(|error| unavailable(&error))?;
        Ok(Self { connection, dirty: false, broken: false })
    }

    /// Runs a script that leaves a transaction open.
    pub async fn run(&mut self, script: String) -> Result<Vec<PgRow>, sqlx::Error> {
        self.dirty = true;
        let result = self.connection.fetch_all(sqlx::raw_sql(AssertSqlSafe(script))).await;
        self.broken |= result.as_ref().is_err_and(|error| statement_error(error).is_none());
        result
    }

    /// Runs a script that leaves none open.
    pub async fn finish(&mut self, script: String) -> Result<Vec<PgRow>, sqlx::Error> {
        let rows = self.run(script).await?;
        self.dirty = false;
        Ok(rows)
    }

    pub async fn roll_back(&mut self) {
        if self.dirty && !self.broken {
            // If this fails too, closing the connection rolls back.
            let _ = self.finish("ROLLBACK".into()).await;
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.dirty {
            self.connection.close_on_drop();
        }
    }
}

/// Runs a script that leaves no transaction open.
pub async fn run(pool: &PgPool, script: String) -> Result<Vec<PgRow>, Error> {
    let mut session = Session::acquire(pool).await?;
    let result = session.finish(script).await;
    session.roll_back().await;
    result.map_err(|error| unavailable(&error))
}

/// A column of a row. The simple protocol sends every type as text.
pub fn nullable(row: &PgRow, column: usize) -> Result<Option<&str>, Error> {
    row.try_get_unchecked(column).map_err(|error| unavailable(&error))
}

pub fn field<T: FromStr>(row: &PgRow, column: usize) -> Result<T, Error> {
    nullable(row, column)?.and_then(|text| text.parse().ok()).ok_or_else(|| format::damaged("row"))
}

pub fn unavailable(error: &sqlx::Error) -> Error {
    Error::new(ErrorKind::Unavailable, format_args!("PostgreSQL: {error}"))
}

/// The error, if it proves that the server stopped the script there and aborted its transaction.
/// A pooler's report of a lost server, or a server going down, proves nothing.
pub fn statement_error(error: &sqlx::Error) -> Option<&PgDatabaseError> {
    let error: &PgDatabaseError = error.as_database_error()?.try_downcast_ref()?;
    let in_doubt = matches!(error.code().get(..2), Some("08" | "58" | "XX"));
    (error.severity() == PgSeverity::Error && (!in_doubt || raised(error))).then_some(error)
}

/// A trigger can raise any code at all.
fn raised(error: &PgDatabaseError) -> bool {
    error.routine() == Some("exec_stmt_raise")
}

pub fn fault(error: &sqlx::Error) -> Fault {
    let Some(cause) = statement_error(error) else { return unavailable(error).into() };
    // Bad data, constraints, and the failures of triggers and their functions.
    const ONE_ROW: [&str; 10] = ["09", "21", "22", "23", "27", "2F", "38", "39", "44", "P0"];
    let row_security = cause.routine() == Some("ExecWithCheckOptions");
    match cause.code() {
        "55P03" | "40P01" | "40001" => Fault::Locked,
        "22003" => Fault::Refused(Refusal::Overflow),
        code if raised(cause) || row_security || ONE_ROW.iter().any(|c| code.starts_with(c)) => {
            tracing::debug!(%error, "PostgreSQL refused a row");
            Fault::Refused(Refusal::Unstorable)
        }
        _ => unavailable(error).into(),
    }
}
