//! Checks a column of the user's against the catalogue.

use sqlx::SqlitePool;

use super::errors::failed;
use crate::store::contract::{KeyType, Limits};
use crate::store::sql::{ColumnFault, KeyColumn, KeyIndex, UserColumn};
use crate::store::{Column, Error};

/// Returns the names as the catalogue spells them, since SQLite ignores their case.
pub async fn inspect(
    pool: &SqlitePool,
    column: &Column,
    key_type: KeyType,
) -> Result<UserColumn, Error> {
    let invalid = |cause: ColumnFault<'_>| cause.error(column);
    // `pragma_table_list` does not notice another connection's changes until a table is read.
    let mut connection = pool.acquire().await.map_err(failed)?;
    let refresh = sqlx::query("SELECT count(*) FROM sqlite_schema");
    refresh.execute(&mut *connection).await.map_err(failed)?;
    let find_table = "SELECT schema, name FROM pragma_table_list \
        WHERE type = 'table' AND schema = ? COLLATE NOCASE AND name = ? COLLATE NOCASE";
    let query = sqlx::query_as(find_table).bind(column.schema.as_deref().unwrap_or("main"));
    let found = query.bind(&column.table).fetch_optional(&mut *connection).await.map_err(failed)?;
    let (schema, table): (String, String) = found.ok_or_else(|| invalid(ColumnFault::NoTable))?;

    let describe = "SELECT c.name, c.type, c.hidden <> 0,
          (c.pk = 1 AND (SELECT max(pk) FROM pragma_table_xinfo(?1, ?2)) = 1)
          OR EXISTS (SELECT 1 FROM pragma_index_list(?1, ?2) i WHERE i.\"unique\" AND NOT i.partial
            AND (SELECT count(*) = 1 AND min(cid) = c.cid FROM pragma_index_info(i.name, ?2)))
        FROM pragma_table_xinfo(?1, ?2) c WHERE c.name = ?3 COLLATE NOCASE";
    let mut found: [(String, String, bool, bool); 2] = Default::default();
    for (name, slot) in [&column.value, &column.key].into_iter().zip(&mut found) {
        let query = sqlx::query_as(describe).bind(&table).bind(&schema).bind(name);
        let row = query.fetch_optional(&mut *connection).await.map_err(failed)?;
        *slot = row.ok_or_else(|| invalid(ColumnFault::NoColumn(name)))?;
    }
    let [(value, value_type, generated, _), (key, declared, _, unique)] = found;

    if affinity(&value_type) != Some(KeyColumn::Integer) {
        return Err(invalid(ColumnFault::ValueType(&value_type)));
    }
    let key_column = match key_type {
        KeyType::Text => KeyColumn::Text,
        KeyType::Integer => KeyColumn::Integer,
        KeyType::Bytes => KeyColumn::Bytes,
    };
    match affinity(&declared) {
        Some(found) if !found.takes(key_type) => {
            Err(invalid(ColumnFault::KeyType(&declared, key_type)))
        }
        // These turn every integer into a float.
        None if ["REAL", "FLOA", "DOUB"]
            .iter()
            .any(|w| declared.to_ascii_uppercase().contains(w)) =>
        {
            Err(invalid(ColumnFault::KeyType(&declared, key_type)))
        }
        _ if !unique => Err(invalid(ColumnFault::NotUnique)),
        _ if generated => Err(invalid(ColumnFault::Generated)),
        _ => Ok(UserColumn {
            schema,
            table,
            key,
            value,
            key_column,
            index: KeyIndex::default(),
            limits: Limits::WIDEST,
        }),
    }
}

/// What a declared type holds, by SQLite's rules. One like `UUID`, or none, may hold any key.
fn affinity(declared: &str) -> Option<KeyColumn> {
    let rules = [
        ("INT", KeyColumn::Integer),
        ("CHAR", KeyColumn::Text),
        ("CLOB", KeyColumn::Text),
        ("TEXT", KeyColumn::Text),
        ("BLOB", KeyColumn::Bytes),
    ];
    let declared = declared.to_ascii_uppercase();
    rules.into_iter().find(|(word, _)| declared.contains(word)).map(|(_, found)| found)
}
