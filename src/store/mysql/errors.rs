//! What the server's errors mean.

use sqlx::mysql::MySqlDatabaseError;

use crate::store::contract::Refusal;
use crate::store::sql::Fault;
use crate::store::{Error, ErrorKind};

pub fn unavailable(error: &sqlx::Error) -> Error {
    Error::new(ErrorKind::Unavailable, format_args!("MySQL: {error}"))
}

fn from_server(error: &sqlx::Error) -> Option<&MySqlDatabaseError> {
    error.as_database_error()?.try_downcast_ref()
}

/// The server's number for the error, or `None` if the connection itself failed.
pub fn number(error: &sqlx::Error) -> Option<u16> {
    from_server(error).map(MySqlDatabaseError::number)
}

/// Whether the connection is of no more use: it has failed, or it cannot write. After a failover
/// only a new one finds the new primary.
pub fn spoils_connection(error: &sqlx::Error) -> bool {
    matches!(number(error), None | Some(1290 | 1792 | 1836))
}

/// Whether a statement ran out of time: on MySQL, then on MariaDB.
pub fn timed_out(error: &sqlx::Error) -> bool {
    matches!(number(error), Some(3024 | 1969))
}

/// Whether a privilege on a table or a column is lacking.
pub fn forbidden(error: &sqlx::Error) -> bool {
    matches!(number(error), Some(1142 | 1143))
}

/// `Locked` and `Refused` prove that the script stopped there, and committed nothing.
pub fn fault(error: &sqlx::Error) -> Fault {
    let Some(cause) = from_server(error) else { return unavailable(error).into() };
    match (cause.number(), cause.code().and_then(|state| state.get(..2))) {
        // A wait that timed out, a deadlock, and NOWAIT.
        (1205 | 1213 | 3572, _) => Fault::Locked,
        (1264 | 1690, _) => Fault::Refused(Refusal::Overflow),
        // Bad data, constraints and triggers. The numbers are those of a trigger's many rows,
        // cut data, missing default, bad value and two signals, and of MySQL's CHECK.
        (_, Some("20" | "21" | "22" | "23" | "44" | "45"))
        | (1172 | 1265 | 1364 | 1366 | 1643 | 1644 | 3819, _) => {
            tracing::debug!(%error, "MySQL refused a row");
            Fault::Refused(Refusal::Unstorable)
        }
        _ => unavailable(error).into(),
    }
}
