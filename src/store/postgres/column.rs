//! Checks a column of the user's against the catalogue.

use super::literal::text;
use super::session::{self, Pool, field, nullable};
use crate::store::contract::{KeyType, Limits};
use crate::store::sql::{ColumnFault, KeyColumn, KeyIndex, UserColumn};
use crate::store::{Column, Error};

struct Attribute {
    schema: String,
    /// Its type, or the type under its domain.
    base_type: String,
    unique: bool,
    generated: bool,
    readable: bool,
    writable: bool,
}

pub async fn inspect(pool: &Pool, column: &Column, key_type: KeyType) -> Result<UserColumn, Error> {
    let invalid = |cause: ColumnFault<'_>| cause.error(column);
    let value = attribute(pool, column, &column.value).await?;
    let key = attribute(pool, column, &column.key).await?;
    let (min, max) = match &*value.base_type {
        "smallint" => (i16::MIN.into(), i16::MAX.into()),
        "integer" => (i32::MIN.into(), i32::MAX.into()),
        "bigint" => (i64::MIN, i64::MAX),
        other => return Err(invalid(ColumnFault::ValueType(other))),
    };
    let key_column = match &*key.base_type {
        "text" | "character varying" => Some(KeyColumn::Text),
        "character" => Some(KeyColumn::Padded),
        "smallint" | "integer" | "bigint" => Some(KeyColumn::Integer),
        "bytea" => Some(KeyColumn::Bytes),
        "uuid" => Some(KeyColumn::Uuid),
        _ => None,
    };
    match key_column.filter(|key_column| key_column.takes(key_type)) {
        None => Err(invalid(ColumnFault::KeyType(&key.base_type, key_type))),
        _ if !key.unique => Err(invalid(ColumnFault::NotUnique)),
        _ if value.generated => Err(invalid(ColumnFault::Generated)),
        _ if !(key.readable && value.readable && value.writable) => {
            Err(invalid(ColumnFault::Forbidden))
        }
        Some(key_column) => Ok(UserColumn {
            schema: value.schema,
            table: column.table.clone(),
            key: column.key.clone(),
            value: column.value.clone(),
            key_column,
            index: KeyIndex::default(),
            limits: Limits { min, max, writable: true },
        }),
    }
}

async fn attribute(pool: &Pool, column: &Column, name: &str) -> Result<Attribute, Error> {
    // Names are compared as text, because the type `name` would cut a long one short.
    let in_schema = column.schema.as_ref().map_or_else(
        || "pg_table_is_visible(c.oid)".into(),
        |schema| format!("n.nspname::text = {}::text", text(schema)),
    );
    let query = format!(
        "SELECT n.nspname::text,
           (WITH RECURSIVE chain(id, base) AS (
              SELECT oid, typbasetype FROM pg_type WHERE oid = a.atttypid
              UNION ALL SELECT oid, typbasetype FROM pg_type, chain WHERE oid = chain.base)
            SELECT format_type(id, NULL) FROM chain WHERE base = 0),
           EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisunique AND indisvalid
                   AND indnkeyatts = 1 AND indkey[0] = a.attnum AND indpred IS NULL)::text,
           (a.attgenerated <> '' OR a.attidentity = 'a')::text,
           has_column_privilege(c.oid, a.attnum, 'SELECT')::text,
           has_column_privilege(c.oid, a.attnum, 'UPDATE')::text
         FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
         LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
           AND a.attname::text = {}::text
         WHERE c.relname = {}::text AND c.relkind IN ('r', 'p') AND {in_schema}",
        text(name),
        text(&column.table)
    );
    let rows = session::run(pool, query).await?;
    let row = rows.first().ok_or_else(|| ColumnFault::NoTable.error(column))?;
    Ok(Attribute {
        schema: field(row, 0)?,
        base_type: nullable(row, 1)?
            .ok_or_else(|| ColumnFault::NoColumn(name).error(column))?
            .into(),
        unique: field(row, 2)?,
        generated: field(row, 3)?,
        readable: field(row, 4)?,
        writable: field(row, 5)?,
    })
}
