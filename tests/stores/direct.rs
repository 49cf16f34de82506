//! Batches on integer keys, sent straight to a SQL store.

use hotcount::store::contract::{KeyType, Kind, Name, Work};
use hotcount::store::{self, Column, Key};

use crate::common::direct::Writer;

pub fn adds(keys: impl IntoIterator<Item = i64>) -> Work {
    Work::Adds(keys.into_iter().map(|key| (Key::Integer(key), 1)).collect())
}

/// Counts into the column, or else into hotcount's own table.
pub async fn writer_at(url: &str, column: Option<Column>) -> Writer {
    let name = if column.is_some() { "column" } else { "own" }.into();
    let name =
        Name { name, kind: Kind::Counters, key_type: KeyType::INTEGER, column, period: None };
    Writer::new(&store::connect(url).await.unwrap(), name, rand::random()).await
}
