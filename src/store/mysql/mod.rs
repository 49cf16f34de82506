//! Feature `mysql`.

use super::{Connection, Error, ErrorKind};

pub(super) async fn connect(_url: &str) -> Result<Connection, Error> {
    Err(Error::new(ErrorKind::Unsupported, "this store is not built yet"))
}
