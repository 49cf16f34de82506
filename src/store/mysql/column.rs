//! Checks a column of the user's against the catalogue.

use sqlx::mysql::MySqlRow;

use super::errors::{failed, forbidden};
use super::literal::bytes;
use super::session::{self, Isolation, Pool, Session, WAIT, field, nullable, tagged};
use super::statements::Source;
use crate::store::contract::{KeyType, Limits};
use crate::store::sql::{ColumnFault, KeyColumn, KeyIndex, Table, UserColumn};
use crate::store::{Column, Error};

struct Attribute {
    name: String,
    base_type: String,
    unsigned: bool,
    generated: bool,
    collation: Option<(String, String)>,
}

/// Returns the names as the catalogue spells them, since the server may ignore their case.
pub async fn inspect(pool: &Pool, column: &Column, key_type: KeyType) -> Result<UserColumn, Error> {
    let invalid = |cause: ColumnFault<'_>| cause.error(column);
    // The catalogue cannot hold such a name, and fails on comparing one with its own.
    let impossible =
        |name: &String| name.chars().count() > 64 || name.chars().any(|c| c > '\u{ffff}');
    if column.schema.iter().chain([&column.table]).any(impossible) {
        return Err(invalid(ColumnFault::NoTable));
    }
    let rows = session::read(pool, catalogue(column)).await?;
    let table = tagged(&rows, "table").next().ok_or_else(|| invalid(ColumnFault::NoTable))?;
    let engine = nullable(table, 3)?.unwrap_or_default();
    if engine != "InnoDB" {
        return Err(invalid(ColumnFault::Engine(engine)));
    }
    let attribute =
        |name| attribute(&rows, name)?.ok_or_else(|| invalid(ColumnFault::NoColumn(name)));
    let (value, key) = (attribute(&column.value)?, attribute(&column.key)?);

    let limits = limits(&value).ok_or_else(|| invalid(ColumnFault::ValueType(&value.base_type)))?;
    let key_column = key_column(&key).filter(|key_column| key_column.takes(key_type));
    let key_column =
        key_column.ok_or_else(|| invalid(ColumnFault::KeyType(&key.base_type, key_type)))?;
    let on_key = |row: &&MySqlRow| nullable(row, 2).is_ok_and(|name| name == Some(&key.name));
    let index =
        tagged(&rows, "index").find(on_key).ok_or_else(|| invalid(ColumnFault::NotUnique))?;
    if value.generated {
        return Err(invalid(ColumnFault::Generated));
    }
    let found = UserColumn {
        schema: field(table, 1)?,
        table: field(table, 2)?,
        key: key.name,
        value: value.name,
        key_column,
        index: KeyIndex { name: field(index, 1)?, collation: key.collation },
        limits,
    };

    // Trying is the one test of privileges that takes in every kind of role and grant.
    let table = Table { name: String::new(), key_type, column: Some(found.clone()) };
    let mut session = Session::begin(pool, Isolation::Latest, WAIT).await?;
    session.queue(Source::new(&table).dry_run());
    match session.commit().await {
        Ok(_) => Ok(found),
        Err(error) if forbidden(&error) => Err(invalid(ColumnFault::Forbidden)),
        Err(error) => Err(failed(error)),
    }
}

fn catalogue(column: &Column) -> Vec<String> {
    let text = |name: &String| bytes(name).replacen("_binary", "_utf8mb4", 1);
    let schema = column.schema.as_ref().map_or_else(|| "DATABASE()".into(), text);
    let table = text(&column.table);
    let here = format!("TABLE_SCHEMA = {schema} AND TABLE_NAME = {table}");
    vec![
        // The connection's own database goes unnamed, so that a copy under another name opens.
        format!(
            "SELECT 'table', \
               IF(CAST(TABLE_SCHEMA AS BINARY) = CAST(DATABASE() AS BINARY), '', TABLE_SCHEMA), \
               TABLE_NAME, ENGINE \
             FROM information_schema.TABLES WHERE {here} AND TABLE_TYPE <> 'VIEW'"
        ),
        format!(
            "SELECT 'column', COLUMN_NAME, DATA_TYPE, COLUMN_TYPE, GENERATION_EXPRESSION, \
               CHARACTER_SET_NAME, COLLATION_NAME \
             FROM information_schema.COLUMNS WHERE {here}"
        ),
        // MariaDB reads the first comment, and MySQL the second.
        format!(
            "SELECT 'index', INDEX_NAME, MIN(COLUMN_NAME) FROM information_schema.STATISTICS \
             WHERE {here} AND NON_UNIQUE = 0 AND INDEX_TYPE = 'BTREE' \
               /*M! AND IGNORED = 'NO' */ /*!80000 AND IS_VISIBLE = 'YES' */ \
             GROUP BY INDEX_NAME HAVING COUNT(*) = 1 AND COUNT(SUB_PART) = 0"
        ),
    ]
}

fn attribute(rows: &[MySqlRow], wanted: &str) -> Result<Option<Attribute>, Error> {
    for row in tagged(rows, "column") {
        let name: String = field(row, 1)?;
        if name.to_lowercase() == wanted.to_lowercase() {
            let owned = |column| nullable(row, column).map(|text| text.map(String::from));
            return Ok(Some(Attribute {
                name,
                base_type: field(row, 2)?,
                unsigned: field::<String>(row, 3)?.contains("unsigned"),
                generated: !nullable(row, 4)?.unwrap_or_default().is_empty(),
                collation: owned(5)?.zip(owned(6)?),
            }));
        }
    }
    Ok(None)
}

/// What the column can hold, if it is an integer.
fn limits(column: &Attribute) -> Option<Limits> {
    let spare_bits = match &*column.base_type {
        "tinyint" => 56,
        "smallint" => 48,
        "mediumint" => 40,
        "int" => 32,
        "bigint" => 0,
        _ => return None,
    };
    let (min, max) = match column.unsigned {
        true => (0, (u64::MAX >> spare_bits).try_into().unwrap_or(i64::MAX)),
        false => (i64::MIN >> spare_bits, i64::MAX >> spare_bits),
    };
    Some(Limits { min, max, writable: true })
}

fn key_column(column: &Attribute) -> Option<KeyColumn> {
    match &*column.base_type {
        "char" => Some(KeyColumn::Padded),
        "uuid" => Some(KeyColumn::Uuid),
        name if name == "varchar" || name.ends_with("text") => Some(KeyColumn::Text),
        name if name.ends_with("binary") || name.ends_with("blob") => Some(KeyColumn::Bytes),
        _ => limits(column).map(|_| KeyColumn::Integer),
    }
}
